"""Fits in float64 on rows that stay in host memory, and go to the device a slab at a time."""
