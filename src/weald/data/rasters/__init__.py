"""Read rasters window by window, and write maps."""
