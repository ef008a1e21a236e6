"""A reader for each kind of file that people bring."""
