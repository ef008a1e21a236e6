"""Pretrained encoders that classify with no shots, or a few."""
