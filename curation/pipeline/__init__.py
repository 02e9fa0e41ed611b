"""Only what a run does. `curate` shows it from top to bottom."""
