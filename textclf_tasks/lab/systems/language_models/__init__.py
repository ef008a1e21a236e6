"""Prompted language models: loaded here, behind a server, or held by the caller."""
