"""Our scorer for transformers' models, which computes each distinct token once."""
