"""Folds whose test rows lie as far from training as the places to be predicted do.

This is k-fold nearest neighbour distance matching (kNNDM; Linnenbrink, Milà, Ludwig and Meyer
2024). The data is cut into ever more clusters, each cut is merged into folds, and the folds are
kept whose test-to-training distances are nearest, by Wasserstein's measure, to the distances from
the prediction area to the data.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy

from weald.engine.threads import parallel_map
from weald.errors import WealdError
from weald.training.space.hull import sample_hull
from weald.training.space.places import UNPLACED, Places, centres, search_tree
from weald.variables.geometry.earth import ground_positions

_PROBES = 1_000
_MOST_SITES = 2_000
_MOST_SEARCH_ROWS = 10_000
_CUTS = 30
_LARGEST_FOLD = 0.5
_LEVELS = (np.arange(200) + 0.5) / 200


class NoSpatialFoldsError(WealdError):
    """Spatial folds cannot be made: the places are too few, or the groups are no areas."""


@dataclass(frozen=True, eq=False)
class SpatialFolds:
    """Each row's fold, and the evidence for it. Distances are evenly spaced quantiles."""

    folds: np.ndarray
    clusters: int | None
    """The number of clusters, or None if random folds match, as they do for evenly spread data."""
    prediction_distances: np.ndarray
    test_distances: np.ndarray
    random_distances: np.ndarray


def spatial_folds(
    locations: np.ndarray,
    *,
    crs: Any = None,
    area: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    count: int = 5,
    seed: int | None = 0,
    threads: int = 1,
) -> SpatialFolds:
    """Choose `count` folds for (x, y) `locations`, to match predictions at the points of `area`.

    Groups and places stay whole. A row with no location follows its group, or else is `UNPLACED`.
    """
    rng, places = np.random.default_rng(seed), Places.of(locations, crs, groups)
    points, placed, units = places.positions, places.placed, places.units
    if places.are_scattered:
        raise NoSpatialFoldsError(
            "The groups are spread over the whole area, so folds of whole groups would not be "
            "spatial. Leave the groups out, or use GroupKFold."
        )
    placed_units, unit_names = pd.factorize(units[placed])
    if len(unit_names) < count:
        raise NoSpatialFoldsError(f"{count} spatial folds need as many separate places or groups.")
    if area is None or not len(area):
        area = sample_hull(locations[placed], crs, _PROBES, rng)
    targets = ground_positions(area[:, 0], area[:, 1], crs)
    targets = targets[np.isfinite(targets).all(axis=1)]

    search = _Search(points[placed], placed_units, targets, count, rng, threads)
    best = search.best()
    unit_folds = np.full(units.max() + 1, UNPLACED)
    unit_folds[unit_names] = best.folds
    return SpatialFolds(
        unit_folds[units], best.clusters, search.wanted, best.distances, search.random.distances
    )


@dataclass(frozen=True, eq=False)
class _Candidate:
    folds: np.ndarray  # The fold of each unit.
    clusters: int | None
    distances: np.ndarray
    mismatch: float


class _Search:
    """Looks for the best folds of units: the rows that share a group or a place."""

    def __init__(
        self,
        points: np.ndarray,
        units: np.ndarray,
        targets: np.ndarray,
        count: int,
        rng: np.random.Generator,
        threads: int,
    ) -> None:
        self.points, self.units, self.count, self.threads = points, units, count, threads
        self.sizes = np.bincount(units)
        self.centres = centres(points, units)
        self.along = _along_main_axis(self.centres)
        self.shuffled = rng.permutation(len(points))
        self.probes = self.shuffled[:_PROBES]
        self.wanted = np.quantile(search_tree(points).query(targets)[0], _LEVELS)
        self.random = self._measure(rng.permutation(len(self.sizes)) % count, None)

    def best(self) -> _Candidate:
        if self.random.distances.mean() >= self.wanted.mean():
            return self.random  # Clustering could only lengthen the distances.
        sites, side = _sites(self.centres)
        finalists = [self.random, *self._best_cut(sites)]
        # Clusters finer than the sites are squares of an ever finer grid.
        while side and finalists[-1].distances.mean() > self.wanted.mean():
            side /= 2
            squares = _squares(self.centres, side)
            folds = self._merge(squares)
            if folds is None:
                break
            finalists.append(self._measure(folds, int(squares.max()) + 1))
            if finalists[-1].mismatch >= finalists[-2].mismatch:
                break
        return min(finalists, key=lambda candidate: candidate.mismatch)

    def _best_cut(self, sites: np.ndarray) -> list[_Candidate]:
        """Compare the cuts on a sample of rows that misses no site, then measure the winner."""
        row_per_site = np.empty(sites.max() + 1, dtype=np.intp)
        row_per_site[sites[self.units]] = np.arange(len(self.points))
        sample = np.union1d(self.shuffled[:_MOST_SEARCH_ROWS], row_per_site)

        def try_cut(clusters: np.ndarray) -> _Candidate | None:
            folds = self._merge(clusters[sites])
            return None if folds is None else self._measure(folds, int(clusters.max()) + 1, sample)

        cuts = list(_ward_cuts(centres(self.centres, sites), self.count))
        candidates = list(filter(None, parallel_map(try_cut, cuts, self.threads)))
        if not candidates:
            return []
        winner = min(candidates, key=lambda candidate: candidate.mismatch)
        return [self._measure(winner.folds, winner.clusters)]

    def _merge(self, clusters: np.ndarray) -> np.ndarray | None:
        """Each unit's fold, from dealing out the clusters along the main axis; None if lopsided."""
        sizes = np.bincount(clusters, weights=self.sizes)
        order = np.argsort(centres(self.along[:, None], clusters)[:, 0], kind="stable")
        is_large = sizes[order] > sizes.sum() / self.count
        large, small = order[is_large], order[~is_large]
        folds = np.empty(len(sizes), dtype=np.min_scalar_type(self.count))
        folds[large] = np.arange(len(large))
        folds[small] = len(large) + np.arange(len(small)) % (self.count - len(large))
        filled = np.bincount(folds, weights=sizes, minlength=self.count)
        # Half the rows in one fold cannot be avoided with two folds, or one very large group.
        limit = max(_LARGEST_FOLD, 1.5 / self.count, self.sizes.max() / sizes.sum())
        return folds[clusters] if filled.all() and filled.max() / sizes.sum() <= limit else None

    def _measure(
        self, folds: np.ndarray, clusters: int | None, rows: np.ndarray | slice = slice(None)
    ) -> _Candidate:
        """Measure how far the probe rows lie from the nearest of `rows` in another fold."""
        points, point_folds = self.points[rows], folds[self.units[rows]]
        probes, probe_folds = self.points[self.probes], folds[self.units[self.probes]]

        def distances_to(fold: int) -> np.ndarray:
            others, found = probe_folds != fold, np.full(len(probes), np.inf)
            found[others] = search_tree(points[point_folds == fold]).query(probes[others])[0]
            return found

        threads = self.threads if len(points) == len(self.points) > _MOST_SEARCH_ROWS else 1
        nearest = np.min(parallel_map(distances_to, range(self.count), threads), axis=0)
        distances = np.quantile(nearest, _LEVELS)
        return _Candidate(folds, clusters, distances, np.abs(distances - self.wanted).mean())


def _ward_cuts(points: np.ndarray, fewest: int) -> Iterator[np.ndarray]:
    """Cluster numbers for the points, from `fewest` clusters to one for each point."""
    if len(points) < fewest:
        return
    linkage = hierarchy.ward(points)
    linkage[:, 2] = np.arange(len(linkage))  # Tied heights would hide some cuts.
    for clusters in np.unique(np.geomspace(fewest, len(points), _CUTS).round()):
        yield hierarchy.fcluster(linkage, len(points) - clusters - 0.5, "distance") - 1


def _sites(points: np.ndarray) -> tuple[np.ndarray, float]:
    """Gather points into few enough sites to cluster. Also gives the side of their squares."""
    if len(points) <= _MOST_SITES:
        return np.unique(points, axis=0, return_inverse=True)[1].ravel(), 0.0
    extent = np.ptp(points, axis=0).max() or 1.0
    coarse, fine = 2.0, 20.0  # The extent is halved this many times.
    for _ in range(6):
        middle = (coarse + fine) / 2
        if _squares(points, extent / 2**middle).max() < _MOST_SITES:
            coarse = middle
        else:
            fine = middle
    return _squares(points, extent / 2**coarse), extent / 2**coarse


def _squares(points: np.ndarray, side: float) -> np.ndarray:
    """Number the occupied cells of a grid, and give each point's."""
    keys = np.zeros(len(points), dtype=np.int64)
    for axis in points.T:
        keys = (keys << 21) + ((axis - axis.min()) / side).astype(np.int64)
    return pd.factorize(keys)[0]


def _along_main_axis(points: np.ndarray) -> np.ndarray:
    centred = points - points.mean(axis=0)
    axis = np.linalg.eigh(np.einsum("ij,ik->jk", centred, centred))[1][:, -1]
    return (centred * axis).sum(axis=1)
