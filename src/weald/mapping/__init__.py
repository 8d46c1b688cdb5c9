"""Compute a map in tiles, write it, and count what it holds."""
