"""The run record: its identity, and storing, loading and checking it."""
