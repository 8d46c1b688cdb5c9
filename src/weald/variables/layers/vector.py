"""Read the features behind a distance or an overlay."""

from typing import Any

import geopandas
import numpy as np

from weald.data.crs import to_wkt
from weald.data.features import Features, read_features
from weald.errors import WealdError
from weald.sources import describe_source
from weald.variables.geometry.shapes import cleaned
from weald.variables.layers.layer import Recipe


def read_vector_layer(recipe: Recipe, source: Any) -> tuple[Features, np.ndarray, str | None]:
    """Read a vector layer, and return its table, its cleaned geometries and their CRS."""
    if isinstance(source, geopandas.GeoSeries):
        source = source.to_frame("geometry")
    features = read_features(
        source, xy=recipe.xy, crs=recipe.crs, force_crs=recipe.force_crs, encoding=recipe.encoding
    )
    frame = features.frame
    if not isinstance(frame, geopandas.GeoDataFrame):
        raise WealdError(
            f"The layer '{recipe.name}' needs locations, and {describe_source(source)} has none. "
            f"Name its coordinate columns with --xy {recipe.name}=X,Y."
        )
    crs = to_wkt(frame.crs)
    return features, cleaned(np.asarray(frame.geometry.array, object), crs), crs
