"""Exact similarity search. `gallery` is the way in."""
