"""Making, auditing and tuning a task of your own."""
