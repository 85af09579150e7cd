"""Ways to make more of thin data."""
