"""Hashing, and writing without loss."""
