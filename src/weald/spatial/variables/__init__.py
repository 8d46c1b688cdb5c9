"""The kinds of layer: rasters, distances and overlays."""
