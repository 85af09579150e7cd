"""Pixel encodings, the field of view and the camera's geometry."""
