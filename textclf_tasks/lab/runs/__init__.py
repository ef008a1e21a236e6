"""A run, its record, the store that finds it, and the upgrade of older formats."""
