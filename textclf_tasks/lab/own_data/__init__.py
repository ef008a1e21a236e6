"""Making, auditing and tuning a task of your own, and labelling new texts."""
