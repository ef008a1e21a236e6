"""Score matrices, turned into predictions, metrics and their standard errors."""
