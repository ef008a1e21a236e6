"""Score matrices, turned into predictions, metrics, intervals and paired tests."""
