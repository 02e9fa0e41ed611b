"""The algorithms: arrays in, verdicts out, no I/O."""
