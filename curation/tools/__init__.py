"""The commands that make no run, one file each."""
