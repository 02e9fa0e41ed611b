"""People's word over the checks: the decisions file, and what it means for some sources."""
