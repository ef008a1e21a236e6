"""The only code that imports lm-eval. This file loads at every Python start: keep it empty."""
