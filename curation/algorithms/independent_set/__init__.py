"""The largest set of identities without a conflict. `separate` is the way in."""
