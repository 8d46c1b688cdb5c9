"""The area of applicability (Meyer and Pebesma 2021): where rows resemble the training data.

Variables are standardised and weighted by importance, a category as its one-hot columns. A row's
dissimilarity is its distance to the nearest training row, over the mean distance between training
rows. It is applicable up to the largest dissimilarity, outliers aside, that cross-validation met.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from weald.errors import WealdError
from weald.model.nearest import Points, RowIndex, index_rows, nearest_distances
from weald.schema.encoding import Schema

_PREFIX = "applicability_"
_PAIRS = 200_000
_MOST_TESTED_ROWS = 5_000
_FAR = 1e15  # Its squares and their sums are still finite in float32.


@dataclass(frozen=True, eq=False)
class _Space:
    """The scaling of the variables that makes the distance between two rows the method's."""

    columns: np.ndarray
    centres: np.ndarray
    scales: np.ndarray
    costs: tuple[np.ndarray | None, ...]
    """Each category's squared step in its one-hot column, a blank's first. A number has None."""

    def place(self, matrix: np.ndarray) -> np.ndarray:
        points = np.empty((len(matrix), len(self.columns)), dtype=np.float32)
        for index, column in enumerate(self.columns):
            values = (matrix[:, column] - self.centres[index]) * self.scales[index]
            # A blank goes to the centre: a number's mean, or a category that only blanks have.
            values[np.isnan(values)] = 0
            points[:, index] = values.clip(-_FAR, _FAR)
        return points

    def with_costs(self, points: np.ndarray) -> Points:
        tables = {index: table for index, table in enumerate(self.costs) if table is not None}
        costs, places = (
            np.empty((len(points), len(tables)), np.float32),
            np.full(len(self.costs), -1),
        )
        for place, (index, table) in enumerate(tables.items()):
            costs[:, place] = table.take(points[:, index].astype(np.intp), mode="clip")
            places[index] = place
        return Points(points, costs, places)


@dataclass(frozen=True, eq=False)
class Applicability:
    """Scores rows by their likeness to the training rows, which it holds."""

    space: _Space
    points: np.ndarray
    mean_distance: float
    threshold: float

    @cached_property
    def _index(self) -> RowIndex:
        return index_rows(self.space.with_costs(self.points))

    def score(
        self, matrix: np.ndarray, new_category: np.ndarray | None = None, threads: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each encoded row's dissimilarity, and whether the model applies to it."""
        points = self.space.with_costs(self.space.place(matrix))
        distances = nearest_distances(self._index, points, threads)
        dissimilarity = distances / np.float32(self.mean_distance)
        applicable = dissimilarity <= np.float32(self.threshold)
        return dissimilarity, applicable if new_category is None else applicable & ~new_category

    def to_arrays(self) -> dict[str, np.ndarray]:
        tables = [table for table in self.space.costs if table is not None]
        arrays = vars(self.space) | {
            "costs": np.concatenate([np.empty(0, np.float32), *tables]),
            "points": self.points,
            "figures": np.array([self.mean_distance, self.threshold]),
        }
        return {_PREFIX + name: array for name, array in arrays.items()}

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, np.ndarray], schema: Schema
    ) -> "Applicability | None":
        """Read and check what `to_arrays` gave, or return None if `arrays` holds none of it."""
        if not any(name.startswith(_PREFIX) for name in arrays):
            return None
        own = {name.removeprefix(_PREFIX): array for name, array in arrays.items()}
        damaged = WealdError("The model's applicability data is damaged.")
        try:
            columns = own["columns"].astype(np.intp, casting="safe")
            levels = [schema.categories[column] for column in columns]
            sizes = np.array([0 if each is None else 1 + len(each) for each in levels], int)
            tables = np.split(own["costs"].astype(np.float32), np.cumsum(sizes)[:-1])
            if [table.shape for table in tables] != [(size,) for size in sizes]:
                raise ValueError("the costs are not those of the categories")
            space = _Space(
                columns,
                own["centres"].astype(np.float64),
                own["scales"].astype(np.float64),
                tuple(table if len(table) else None for table in tables),
            )
            mean_distance, threshold = map(float, own["figures"])
            result = cls(space, own["points"].astype(np.float32), mean_distance, threshold)
        except (LookupError, TypeError, ValueError) as error:
            raise damaged from error
        if not result._is_sound():
            raise damaged
        return result

    def _is_sound(self) -> bool:
        space, tables = self.space, (each for each in self.space.costs if each is not None)
        by_column = space.columns, space.centres, space.scales
        return bool(
            self.points.ndim == 2
            and self.points.size
            and all(array.shape == self.points.shape[1:] for array in by_column)
            and (space.columns >= 0).all()
            and np.isfinite([space.centres, space.scales]).all()
            and all(((table >= 0) & (table < _FAR)).all() for table in tables)
            and (np.abs(self.points) <= _FAR).all()
            and 1 / _FAR < self.mean_distance < _FAR
            and 0 <= self.threshold < _FAR
        )


def fit_applicability(
    matrix: np.ndarray,
    schema: Schema,
    importance: np.ndarray,
    folds: np.ndarray,
    seed: int = 0,
    threads: int = 1,
) -> Applicability:
    """Fit the area to training rows, by the validation's `folds`. Negative folds are untested."""
    rng = np.random.default_rng(seed)
    space = _weighted_space(matrix, schema, importance)
    points = space.with_costs(space.place(matrix))
    index = index_rows(points)
    mean_distance = _mean_distance(points, rng) or 1.0

    tested = rng.permutation(np.flatnonzero(folds >= 0))[:_MOST_TESTED_ROWS]
    distances = np.empty(len(tested), dtype=np.float32)
    for fold in np.unique(folds[tested]):
        mine = folds[tested] == fold
        distances[mine] = nearest_distances(
            index, points.rows(tested[mine]), threads, folds == fold
        )
    threshold = _upper_whisker(distances[np.isfinite(distances)] / np.float32(mean_distance))
    # Sorted and without repeats, the rows say no more about the data than they must.
    return Applicability(space, _distinct_rows(points.values), mean_distance, threshold)


def _weighted_space(matrix: np.ndarray, schema: Schema, importance: np.ndarray) -> _Space:
    weights = np.fmax(importance, 0)
    weights = weights / weights.max() if weights.any() else np.ones(len(weights))
    columns = np.flatnonzero(weights)
    centres, scales = np.empty((2, len(columns)))
    costs: list[np.ndarray | None] = [None] * len(columns)
    for index, column in enumerate(columns):
        weight = weights[column]
        if (categories := schema.categories[column]) is not None:
            centres[index], scales[index] = -1, 1
            costs[index] = _one_hot_costs(matrix[:, column], len(categories), weight)
            continue
        values = matrix[:, column].astype(float)
        values = values[np.isfinite(values)]
        varies = len(values) > 1 and np.ptp(values) > 0
        centres[index] = values.mean() if len(values) else 0
        scales[index] = weight / values.std(ddof=1) if varies else 0
    return _Space(columns, centres, scales, tuple(costs))


def _one_hot_costs(places: np.ndarray, n_categories: int, weight: float) -> np.ndarray:
    """Each one-hot column's squared step: its weight over its deviation, or 0 if it is constant."""
    codes, total = np.nan_to_num(places + 1).astype(np.intp), float(len(places))
    counts = np.bincount(codes, minlength=1 + n_categories)
    variances = counts * (total - counts) / (total * max(1, total - 1))
    return (weight**2 / np.where(variances > 0, variances, np.inf)).astype(np.float32)


def _mean_distance(points: Points, rng: np.random.Generator) -> float:
    """The mean distance between two rows: of all pairs if they are few, else of a sample."""
    count = len(points.values)
    if count * (count - 1) // 2 <= _PAIRS:
        first, second = np.triu_indices(count, 1)
    else:
        first = np.resize(rng.permutation(count), _PAIRS)
        second = (first + rng.integers(1, count, _PAIRS)) % count
    squared = np.zeros(len(first))
    for column, place in zip(points.values.T, points.cost_places, strict=True):
        steps = column[first] - column[second]
        if place < 0:
            squared += steps**2
        else:
            squared += (steps != 0) * (points.costs[first, place] + points.costs[second, place])
    return float(np.sqrt(squared).mean()) if len(first) else 0.0


def _upper_whisker(values: np.ndarray) -> float:
    if not len(values):
        return 0.0
    lower, upper = np.quantile(values, [0.25, 0.75])
    return float(values[values <= upper + 1.5 * (upper - lower)].max())


def _distinct_rows(points: np.ndarray) -> np.ndarray:
    whole_rows = points.view(np.dtype((np.void, points.shape[1] * points.itemsize)))
    return np.unique(whole_rows).view(np.float32).reshape(-1, points.shape[1])
