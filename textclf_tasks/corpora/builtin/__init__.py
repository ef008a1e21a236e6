"""The built-in datasets: where each comes from, and how it is parsed."""
