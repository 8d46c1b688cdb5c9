"""Open and apply masks, which confine a map to some of its cells."""

from contextlib import suppress
from typing import Any

import numpy as np

from weald.errors import WealdError
from weald.sources import existing_source, is_path, is_zip
from weald.variables.geometry.grids import Tile
from weald.variables.layers import Layer, Recipe, open_layer


def masked(tile: Tile, mask: Layer) -> Tile:
    """Keep the cells whose centres lie in a polygon, or on a raster's value other than 0."""
    values, missing = mask.on_tile(tile)[0]
    kept = np.abs(values) > 0  # This is false for NaN, which marks the outside of polygons.
    return tile.narrowed(kept if missing is None else kept & ~missing)


def open_mask(source: Any, crs: str | None = None, force_crs: str | None = None) -> Layer:
    """Open a file of polygons, a raster, a GeoDataFrame or GeoSeries, or an xarray object."""
    path, part = existing_source(source) if is_path(source) else (None, None)

    def opened(kind: str) -> Layer:
        where = str(path) if path else None
        recipe = Recipe(
            kind, "mask", where, part, crs=crs, force_crs=force_crs, categorical=("mask",)
        )
        return open_layer(recipe, None if path else source)

    if path is None:
        return opened("raster" if hasattr(source, "dims") else "overlay")
    if path.suffix.lower() in (".tif", ".tiff"):
        return opened("raster")
    if path.is_dir() or is_zip(path):  # One of polygons may hold a raster too.
        with suppress(WealdError):
            return opened("overlay")
    try:
        return opened("raster")
    except WealdError:
        return opened("overlay")
