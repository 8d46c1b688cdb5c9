"""The places of the rows: which must stay together in a spatial test, and their regions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from weald.variables.geometry.earth import ground_positions

UNPLACED = -1

# Groups drawn without regard to place have a share of 1, and the two halves of a square 0.63.
_SCATTERED_SHARE = 0.75
_MOST_CLUSTERED_ROWS = 2_000
_STARTS = 5
_STEPS = 20
_SMALLEST_REGION = 0.05  # As a share of the mean region's rows.


@dataclass(frozen=True, eq=False)
class Places:
    positions: np.ndarray
    """Each row's position on the ground, in metres; NaN where it has no place."""
    placed: np.ndarray
    numbers: np.ndarray
    """The number of each row's place. A row with no place has a number of its own."""
    units: np.ndarray
    """Each row's unit, numbered in order of appearance. A place or a group links a unit's rows."""

    @classmethod
    def of(cls, locations: np.ndarray, crs: Any = None, groups: Any = None) -> Self:
        positions = ground_positions(locations[:, 0], locations[:, 1], crs)
        placed = np.isfinite(positions).all(axis=1)
        keys = pd.factorize(locations[:, 0] + 1j * locations[:, 1])[0]
        numbers = pd.factorize(np.where(placed, keys, -1 - np.arange(len(keys))))[0]
        return cls(positions, placed, numbers, linked(numbers, groups))

    @cached_property
    def count(self) -> int:
        return len(np.unique(self.numbers[self.placed]))

    @cached_property
    def unit_count(self) -> int:
        """The number of units that have a place."""
        return len(np.unique(self.units[self.placed]))

    @cached_property
    def are_scattered(self) -> bool:
        """Whether the rows of a unit lie nearly as far apart as any rows, as a season's do."""
        if self.count < 2 or self.unit_count == self.count:
            return False
        points, units = self.positions[self.placed], pd.factorize(self.units[self.placed])[0]
        sizes = np.bincount(units)[units]
        squares = ((points - centres(points, units)[units]) ** 2).sum(axis=1)
        within = np.mean(squares * sizes / np.maximum(sizes - 1, 1))
        return bool(within > _SCATTERED_SHARE * points.var(axis=0, ddof=1).sum())

    def regions(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Each row's region among at most `count`, by k-means. Units stay whole."""
        units, names = pd.factorize(self.units[self.placed])
        points = centres(self.positions[self.placed], units)
        points -= points.mean(axis=0)
        sample = points[rng.permutation(units)[:_MOST_CLUSTERED_ROWS]]
        means = _k_means(sample, count, rng)
        # A few strays, such as wrong coordinates, must not be a region. They join the nearest.
        nearest = _nearest(sample, means)
        strays = np.bincount(nearest)[nearest] < _SMALLEST_REGION * len(sample) / count
        if strays.any() and len(np.unique(sample[~strays], axis=0)) >= count:
            means = _k_means(sample[~strays], count, rng)
        by_unit = np.full(self.units.max() + 1, UNPLACED)
        by_unit[names] = _nearest(points, means)
        return by_unit[self.units]

    def reach(self, folds: np.ndarray, rows: np.ndarray) -> float:
        """The median distance from the numbered `rows` to the nearest row of another fold."""
        rows, distances = rows[self.placed[rows]], []
        for fold in np.unique(folds[rows]):
            others = search_tree(self.positions[self.placed & (folds != fold)])
            distances.append(others.query(self.positions[rows[folds[rows] == fold]])[0])
        return float(np.median(np.concatenate(distances)))


def search_tree(points: np.ndarray) -> cKDTree:
    return cKDTree(points, leafsize=32, balanced_tree=False)


def centres(points: np.ndarray, parts: np.ndarray) -> np.ndarray:
    sums = np.array([np.bincount(parts, weights=axis) for axis in points.T])
    return (sums / np.bincount(parts)).T


def linked(places: np.ndarray, groups: Any) -> np.ndarray:
    """Number the rows so that those which share a place or a group share a number."""
    if groups is None:
        return places
    numbers = pd.factorize(np.asarray(groups), use_na_sentinel=False)[0] + places.max() + 1
    size = numbers.max() + 1
    links = sparse.coo_array((np.ones(len(places), bool), (places, numbers)), (size, size))
    return pd.factorize(connected_components(links, directed=False)[1][places])[0]


def _nearest(points: np.ndarray, means: np.ndarray) -> np.ndarray:
    """The number of each point's nearest mean, among the means that have points."""
    return np.unique(search_tree(means).query(points)[1], return_inverse=True)[1]


def _k_means(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Cluster centres, from the best of several k-means++ starts. Few points may give fewer."""

    def attempt() -> np.ndarray:
        means = points[[rng.integers(len(points))]]
        squares = ((points - means[0]) ** 2).sum(axis=1)
        while len(means) < count and squares.any():
            means = np.vstack([means, points[rng.choice(len(points), p=squares / squares.sum())]])
            squares = np.minimum(squares, ((points - means[-1]) ** 2).sum(axis=1))
        for _ in range(_STEPS):
            before, means = means, centres(points, _nearest(points, means))
            if np.array_equal(before, means):
                break
        return means

    attempts = [attempt() for _ in range(_STARTS)]
    return min(attempts, key=lambda means: np.sum(search_tree(means).query(points)[0] ** 2))
