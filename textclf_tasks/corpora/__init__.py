"""Pinned sources, turned into labelled examples with stable ids, splits and folds."""
