"""A study, its grid of cells, and the runner that fills a folder with their records."""
