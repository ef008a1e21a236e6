"""Trained models, scored on the same items as language models."""
