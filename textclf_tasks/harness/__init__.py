"""Plugs the tasks into lm-eval. This file loads at every Python start: keep it empty."""
