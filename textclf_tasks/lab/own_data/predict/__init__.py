"""Applies the system of a saved run to a file with no labels."""
