"""A run's images as trainers take them."""
