"""The overlay layer, which gives a field of the polygon that holds each place."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import shapely

from weald.data.columns import find_column
from weald.data.markers import Markers
from weald.errors import WealdError, warn
from weald.schema.columns import Kind, Origin
from weald.schema.inference import infer_column
from weald.schema.numbers import as_floats, as_numbers
from weald.variables.geometry.containment import PolygonIndex
from weald.variables.geometry.locations import Points
from weald.variables.geometry.ragged import heaviest
from weald.variables.geometry.shapes import Shapes, intersecting_pairs, longitude_shifts
from weald.variables.layers.layer import Layer, Recipe
from weald.variables.layers.vector import read_vector_layer


class OverlayLayer(Layer):
    """A field of polygons, blank outside them. With no field, as for a mask, each gives 1."""

    def __init__(self, recipe: Recipe, source: Any) -> None:
        super().__init__(recipe)
        features, self._geometries, self.crs = read_vector_layer(recipe, source)
        self._geometries[shapely.get_dimensions(self._geometries) < 2] = None
        self._index = PolygonIndex(self._geometries, self.crs)
        if not len(self._index):
            raise WealdError(f"{self.label} has no polygons. Give a layer of polygons.")
        self._values = self._field_values(features.frame)
        self._markers: dict[str, Markers] = {}
        self._is_coded = bool(recipe.field and features.spelling(recipe.field) in features.coded)
        self.holds = {"O": "text", "M": "dates"}.get(self._values.dtype.kind, "numbers")
        if self._values.dtype == object:
            self.recipe = replace(self.recipe, categorical=(*recipe.categorical, self.name))

    @property
    def class_names(self) -> dict[str, Mapping[int, str]]:
        return {self.name: {}} if self._is_coded else {}

    @property
    def numbers(self) -> np.ndarray | None:
        return self._values if self.holds == "numbers" and not self.categorical else None

    @property
    def markers(self) -> dict[str, Markers]:
        return self._markers

    def with_markers(self, markers: Mapping[str, Markers]) -> Self:
        if self.name not in markers or self.numbers is None:
            return self
        changed, own = copy.copy(self), replace(markers[self.name])
        changed._markers = {self.name: own}
        if (found := own.find(self._values, in_raster=False)) is not None:
            changed._values = np.where(found, np.nan, self._values)
        return changed

    @property
    def polygons(self) -> np.ndarray:
        return self._geometries[~shapely.is_missing(self._geometries)]

    def _field_values(self, frame: Any) -> np.ndarray:
        """The field's value for each polygon, and then a blank, which the index -1 picks."""
        if self.recipe.field is None:
            return np.append(np.ones(len(frame), np.float32), np.float32("nan"))
        name = find_column(frame.drop(columns=frame.geometry.name), self.recipe.field, self.label)
        column = frame[name] if self.categorical else self._typed(frame[name])
        if pd.api.types.is_datetime64_any_dtype(column):
            return np.append(column.to_numpy("datetime64[us]"), np.datetime64("NaT", "us"))
        if column.dtype.kind == "m" and not self.categorical:
            return np.append(as_floats(column), np.nan)
        if pd.api.types.is_numeric_dtype(column) and not (column.abs() > 2**53).any():
            return np.append(column.to_numpy(np.float64, na_value=np.nan), np.nan)
        return np.append(column.astype(object).to_numpy(na_value=None), np.array([None]))

    def _typed(self, column: pd.Series) -> pd.Series:
        """Parse a text column that is all decimals or all dates, in the way that training did."""
        origin, notation = Origin(self.label), self.recipe.notation
        if notation is not None:
            return as_numbers(column, origin, notation)
        found = infer_column(column, origin)
        if found.doubt:
            warn(found.doubt)
        if self.recipe.rules.text_stays_text or found.kind not in (Kind.NUMBER, Kind.DATE):
            return column
        self.recipe = replace(self.recipe, notation=found.notation)
        return found.values

    def at_points(self, points: Points, threads: int = 1) -> list[np.ndarray]:
        return [self._values[points.in_batches(self._index.holders, threads)]]

    def over_shapes(self, shapes: Shapes, threads: int = 1) -> list[np.ndarray]:
        """The value that holds the largest share of each shape."""
        if shapes.dimension:
            owners, polygons, shares = self._overlaps(shapes)
        else:
            points, owners = shapes.vertices()
            polygons = self._index.holders(points)
            shares = (polygons >= 0).astype(float)
        codes, distinct = pd.factorize(self._values)
        real = (shares > 0) & (codes[polygons] >= 0)
        winners = heaviest(owners[real], codes[polygons[real]], shares[real], len(shapes))
        return [np.append(distinct, self._values[-1:])[np.nan_to_num(winners, nan=-1).astype(int)]]

    def _overlaps(self, shapes: Shapes) -> list[np.ndarray]:
        measure = shapely.area if shapes.dimension == 2 else shapely.length
        found = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0))]
        pairs = intersecting_pairs(shapes.in_crs(self.crs), self._geometries, self.crs)
        for moved, owners, polygons in pairs:
            met, which = np.unique(polygons, return_inverse=True)
            copies = shapely.transform(self._geometries[met], np.copy)  # Preparing alters them.
            shapely.prepare(copies)
            ours, theirs = moved[owners], copies[which]
            cut = ~shapely.contains_properly(theirs, ours)
            ours[cut] = shapely.intersection(ours[cut], theirs[cut])
            found.append((owners, polygons, measure(ours)))
        return [np.concatenate(arrays) for arrays in zip(*found, strict=True)]

    def covers_any(self, points: Points) -> bool:
        x, y = points.coordinates(self.crs)
        x, y, bounds = x[np.isfinite(x)], y[np.isfinite(x)], self._index.bounds
        if not len(x) or y.min() > bounds[3] or y.max() < bounds[1]:
            return False
        return bool(longitude_shifts((x.min(), None, x.max()), bounds, self.crs))
