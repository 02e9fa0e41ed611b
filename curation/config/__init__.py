"""What users ask for: settings, recipes, the catalog, and the messages for wrong values."""
