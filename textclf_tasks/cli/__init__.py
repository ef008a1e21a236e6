"""The `textclf` command: arguments and printing only."""
