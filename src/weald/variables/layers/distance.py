"""The distance layer, which gives the metres on the ground to the nearest feature."""

from typing import Any

import numpy as np
import shapely

from weald.data.crs import crs_name
from weald.engine.threads import parallel_map
from weald.errors import WealdError
from weald.variables.geometry.containment import PolygonIndex
from weald.variables.geometry.locations import Points
from weald.variables.geometry.nearest import CHORD_TOLERANCE, ChordIndex, chords_of
from weald.variables.geometry.ragged import offsets_of
from weald.variables.geometry.shapes import Shapes, edges_of, intersecting_pairs, simple_parts
from weald.variables.layers.layer import Layer, Recipe
from weald.variables.layers.vector import read_vector_layer

_SHAPES_PER_TASK = 4096
# Finer digits are round-off, and would pass for values that only a float64 forest keeps apart.
_METRES = np.float32


class DistanceLayer(Layer):
    """The distance to the nearest feature, which is 0 for a place that touches or lies in one."""

    def __init__(self, recipe: Recipe, source: Any) -> None:
        super().__init__(recipe)
        _, geometries, self.crs = read_vector_layer(recipe, source)
        self._parts, _ = simple_parts(geometries)
        if not len(self._parts):
            raise WealdError(f"{self.label} has no features to measure to. Give another layer.")
        chords = chords_of(edges_of(self._parts), self.crs)
        if not len(chords.owners):
            raise WealdError(
                f"The coordinates of {self.label} are no place on Earth in {crs_name(self.crs)}. "
                f"Give its true CRS with --crs {self.name}=CRS."
            )
        self._chords = ChordIndex(chords, self.crs)
        self._polygons = PolygonIndex(self._parts, self.crs)
        self._lines = self._parts[shapely.get_dimensions(self._parts) == 1]

    def at_points(self, points: Points, threads: int = 1) -> list[np.ndarray]:
        if self.crs is None:  # The points may have the CRS that a NetCDF file implies.
            points = Points(*points.coordinates(None), None)
        return [points.in_batches(self._from_points, threads)]

    def _from_points(self, points: Points) -> np.ndarray:
        outside = self._polygons.holders(points) < 0
        ground = points.ground if outside.all() else points.ground[outside]
        lengths = np.zeros(len(points), _METRES)
        lengths[outside] = self._chords.distances(ground, ground, np.arange(len(ground) + 1))
        # A point on a line may be a little off the chord that stands for it.
        close = np.flatnonzero((lengths > 0) & (lengths < 2 * CHORD_TOLERANCE))
        if len(close) and len(self._lines):
            x, y = points.part(close).coordinates(self.crs)
            for _, touching, _ in intersecting_pairs(shapely.points(x, y), self._lines, self.crs):
                lengths[close[touching]] = 0
        return lengths

    def over_shapes(self, shapes: Shapes, threads: int = 1) -> list[np.ndarray]:
        apart = np.ones(len(shapes), bool)
        for _, touching, _ in intersecting_pairs(shapes.in_crs(self.crs), self._parts, self.crs):
            apart[touching] = False
        lengths = np.zeros(len(shapes), _METRES)

        def measure(rows: np.ndarray) -> None:
            edges = edges_of(shapes.geometries[rows])
            starts, ends, owners = chords_of(edges, self.crs and shapes.crs)
            lengths[rows] = self._chords.distances(starts, ends, offsets_of(owners, len(rows)))

        rows = np.flatnonzero(apart)
        parallel_map(measure, np.array_split(rows, len(rows) // _SHAPES_PER_TASK + 1), threads)
        return [lengths]
