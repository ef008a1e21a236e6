"""The run record, and the sweep that fills a folder with them."""
