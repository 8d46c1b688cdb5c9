"""The strata that reference points were drawn in, and how much of the assessed map each holds."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from weald.assessment.reference import Reference
from weald.errors import WealdError
from weald.tasks.columns import MAP_CLASS, STRATUM_HA

UNSAMPLED = "the area outside the sampled map"
SAME_AREA = 0.99
SURE = 3  # Standard errors.


class Strata(NamedTuple):
    """The reference points' strata: this map's classes, or those that they were drawn in."""

    names: list[str]
    weights: np.ndarray
    """Each stratum's share of the map."""
    of_points: np.ndarray
    """Each used point's stratum, as a place in `names`."""
    weight_variances: np.ndarray | float = 0.0
    """The variances of the `weights`, which are estimates where a stratum reaches off the map."""
    unsampled: float = 0.0
    """The share of the map that the sampled one lacks. It is the last stratum, with no points."""
    are_own: bool = True
    """Whether the strata are this map's classes."""
    misplaced: int = 0
    """The number of points that were drawn in another stratum, whose weight is not known."""

    @property
    def point_weights(self) -> np.ndarray:
        """The share of the map that each used point stands for."""
        return self.weights[self.of_points] / np.bincount(self.of_points)[self.of_points]


def as_drawn(
    reference: Reference, hectares: float, used: np.ndarray, on_map: np.ndarray
) -> Strata | None:
    """The strata that `weald sample` noted, or None unless each has one size in all of its rows."""
    if STRATUM_HA not in reference.table or not hectares:
        return None
    sizes = reference.numbers(STRATUM_HA) / hectares
    drawn = reference.labels(MAP_CLASS) if MAP_CLASS in reference.table else sizes.astype(str)
    names, first, strata = np.unique(drawn, return_index=True, return_inverse=True)
    is_sound = (sizes > 0).all() and np.allclose(sizes, sizes[first][strata], rtol=1e-3, atol=0)
    if "" in names or not is_sound:
        return None
    # The points that miss this map tell how much of their stratum does.
    is_located = ~np.isnan(reference.points.coordinates(reference.points.crs)[0])
    sizes, points = sizes[first], np.bincount(strata, is_located).clip(1)
    inside = np.bincount(strata, on_map) / points
    variances = sizes**2 * inside * (1 - inside) / (points - 1).clip(1)
    shared = sizes @ inside
    most = min(sizes.sum(), shared + SURE * np.sqrt(variances.sum()))
    unsampled = 0.0 if most > SAME_AREA else float(1 - shared)
    scale = (1 - unsampled) / shared
    weights, variances = np.append(sizes * inside * scale, unsampled), variances * scale**2
    named = [*names.tolist(), UNSAMPLED]
    return Strata(named, weights, strata[used], np.append(variances, 0), unsampled, False)


def unknown_strata(reference: Reference) -> WealdError:
    return WealdError(
        f"The points of {reference.origin.source} were drawn by the classes of another map "
        f"({MAP_CLASS}), and cannot be weighed without a CRS and each class's {STRATUM_HA} in "
        "every row. Restore those, or draw points from this map with `weald sample`. If the points "
        f"are a simple random sample, remove {MAP_CLASS}."
    )


def places_of(reference: Reference, used: np.ndarray) -> np.ndarray:
    """A number for each used point, which points at the very same place share."""
    x, y = reference.points.coordinates(reference.points.crs)
    return pd.factorize((x + 1j * y)[used])[0]
