"""Which images of each identity show its person."""
