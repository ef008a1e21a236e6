"""Reads users' own data, with a reader for each kind of file."""
