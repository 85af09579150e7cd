"""Bags, videos and stills: reading, writing and replay."""
