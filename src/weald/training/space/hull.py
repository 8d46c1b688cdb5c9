"""The convex hull of some locations, which stands in for a prediction area."""

from typing import Any

import numpy as np
from scipy.spatial import ConvexHull

from weald.data.crs import full_turn, to_wkt


def is_geographic(crs: Any) -> bool:
    return full_turn(to_wkt(crs)) == 360


def unwrapped(locations: np.ndarray, crs: Any) -> np.ndarray:
    """The locations, with longitudes counted on past 180 if they straddle the antimeridian."""
    if not is_geographic(crs):
        return locations
    eastward = np.column_stack([locations[:, 0] % 360, locations[:, 1]])
    spans = [np.nanmax(xy[:, 0]) - np.nanmin(xy[:, 0]) for xy in (eastward, locations)]
    return eastward if spans[0] < spans[1] / 2 else locations


def sample_hull(
    locations: np.ndarray, crs: Any, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Points spread at random over the convex hull of `locations`, which may be a mere line."""
    locations = unwrapped(np.asarray(locations, dtype=float), crs)
    origin = locations.mean(axis=0)
    centred = locations - origin
    if np.linalg.matrix_rank(np.cov(centred.T), rtol=1e-12) < 2:
        first, last = centred[np.lexsort(centred.T)[[0, -1]]]
        return origin + first + rng.random((count, 1)) * (last - first)
    corners = centred[ConvexHull(centred).vertices]
    sides = np.stack([corners, np.roll(corners, 1, axis=0)], axis=1)
    areas = np.abs(np.linalg.det(sides))
    # Each side makes a triangle with the origin, whose own weight is the third of each draw.
    chosen = sides[rng.choice(len(sides), size=count, p=areas / areas.sum())]
    return origin + np.einsum("ij,ijk->ik", rng.dirichlet([1, 1, 1], count)[:, :2], chosen)
