"""Rewrites: other graphs that learn the same, faster. Parameters keep their names and order."""
