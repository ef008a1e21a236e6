"""Runs a grid on Ray. Only this folder imports it."""
