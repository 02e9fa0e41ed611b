"""Run a model on a device."""
