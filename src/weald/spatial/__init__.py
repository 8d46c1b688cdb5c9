"""Turn locations into variables; grids, tiled mapping and spatial folds."""
