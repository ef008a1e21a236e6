"""The models and baselines of a study."""
