"""From the table of scores to a page, tables, figures and exports."""
