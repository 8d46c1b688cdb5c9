"""The kinds of layer: rasters, distances and overlays. Each is imported when it is first opened."""

from dataclasses import replace
from typing import Any

from weald.errors import WealdError
from weald.variables.layers.layer import Layer, Recipe, markers_met

__all__ = ["Layer", "Recipe", "markers_met", "open_layer"]


def open_layer(recipe: Recipe, data: Any = None) -> Layer:
    """Open a recipe's layer from its source, or from `data`: an xarray object or a data frame."""
    if data is None and recipe.address is not None:
        raise WealdError(
            f"The layer '{recipe.name}' was read from {recipe.address} in training, and a model "
            f"fetches nothing unasked. Give it again, as --raster {recipe.name}=URL."
        )
    if data is None and recipe.source is None:
        raise WealdError(
            f"The layer '{recipe.name}' was not read from a file in training. "
            f"Give it again, as {recipe.name}=PATH."
        )
    if data is not None:
        recipe = replace(recipe, source=None)
    source = recipe.location if data is None else data
    if recipe.kind == "raster":
        from weald.variables.layers.raster import RasterLayer

        return RasterLayer(recipe, source)
    if recipe.kind == "distance":
        from weald.variables.layers.distance import DistanceLayer

        return DistanceLayer(recipe, source)
    from weald.variables.layers.overlay import OverlayLayer

    return OverlayLayer(recipe, source)
