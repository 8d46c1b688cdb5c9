"""Geometry on flat arrays: containment, nearest edges, and the cells under a shape."""
