"""Our two lm-eval models. The tasks run without them."""
