"""The strata of the reference points: this map's classes, or those that they were drawn in."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from weald.assessment.reference import Legend, Reference
from weald.mapping.census import MappedClass
from weald.tasks.columns import MAP_CLASS, STRATUM_HA

UNSAMPLED = "the area outside the sampled map"

_SAME_AREA = 0.99


class Strata(NamedTuple):
    names: list[str]
    weights: np.ndarray
    """Each stratum's share of the map."""
    is_whole: np.ndarray
    """Whether each stratum is a single cell."""
    of_points: np.ndarray
    """Each used point's stratum, as a place in `names`."""
    are_own: bool = True
    """Whether the strata are this map's classes."""
    misplaced: int = 0
    """The number of points that were drawn in another stratum, whose weight is not known."""


def find_strata(
    reference: Reference,
    legend: Legend,
    classes: Sequence[MappedClass],
    mapped: np.ndarray,
    used: np.ndarray,
    on_map: np.ndarray,
) -> Strata:
    """Find the points' strata. `mapped` has each used point's class; the masks cover all points."""
    names = [each.name for each in classes]
    shares, cells = np.array([(each.share, each.cells) for each in classes]).T
    own = Strata(names, shares, cells == 1, mapped)
    if MAP_CLASS not in reference.table:
        return own
    labels = reference.labels(MAP_CLASS)
    matches = legend.match(labels)
    drawn = np.array([matches.get(label, "") for label in labels])
    moved = np.count_nonzero((drawn[used] != np.take(names, mapped)) & (drawn[used] != ""))
    hectares = np.array([each.hectares or 0 for each in classes])
    if STRATUM_HA in reference.table and hectares.any() and "" not in drawn:
        sizes = reference.numbers(STRATUM_HA)
        is_of_a_part = (sizes[used] < _SAME_AREA * hectares[mapped]).any()
        if (moved or is_of_a_part) and (found := _as_drawn(drawn, sizes / hectares.sum(), on_map)):
            return found._replace(of_points=found.of_points[used])
    return own._replace(misplaced=int(moved))


def _as_drawn(drawn: np.ndarray, sizes: np.ndarray, on_map: np.ndarray) -> Strata | None:
    """The sampled map's strata, or None if one's points differ on its size, a share of this map."""
    names, first, strata = np.unique(drawn, return_index=True, return_inverse=True)
    if not ((sizes > 0).all() and np.allclose(sizes, sizes[first][strata], rtol=1e-3, atol=0)):
        return None
    # The points that miss this map tell how much of their stratum does.
    areas = sizes[first] * np.bincount(strata, on_map) / np.bincount(strata)
    covered = 1.0 if sizes[first].sum() > _SAME_AREA else sizes[first].sum()
    weights = np.append(areas / areas.sum() * covered, 1 - covered)
    return Strata(
        [*names.tolist(), UNSAMPLED], weights, np.zeros(len(weights), bool), strata, False
    )
