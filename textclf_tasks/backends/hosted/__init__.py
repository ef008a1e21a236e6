"""Asks a server, for `--model textclf_api` and for every hosted model of a sweep."""
