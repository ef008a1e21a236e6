"""Run records, turned into a leaderboard, plots and a page."""
