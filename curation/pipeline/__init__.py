"""Joins sources, models, the store and the steps. `curate.py` has the order."""
