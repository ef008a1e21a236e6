"""The baselines that need torch. Nothing outside this folder imports it, except by name."""
