"""From runs to one table of scores, with their intervals, tests and ranks."""
