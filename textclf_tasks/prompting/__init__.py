"""Templates and shot samplers, turned into requests for a model."""
