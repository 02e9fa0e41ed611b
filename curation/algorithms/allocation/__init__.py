"""Sharing a budget out over identities. `allocate` is the way in."""
