"""String diagrams, and the sweep that is their meaning."""
