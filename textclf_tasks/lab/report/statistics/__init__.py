"""Intervals, paired tests and per-class figures, as functions of arrays."""
