"""Sections 2 to 6 of the paper: spaces, diagrams, Learn, Para, NNet and the two functors."""
