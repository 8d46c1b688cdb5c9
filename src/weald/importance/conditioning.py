"""The grids within which conditional importance shuffles a variable."""

from typing import Any

import numpy as np

from weald import limits
from weald.engine.trees import UnpackedTree
from weald.schema.encoding import Schema
from weald.schema.tables import dense

_LEAST_ASSOCIATION = 0.2
_BINS = 8
_SAMPLED_ROWS = 4000
_COLUMNS_PER_BAND = 64  # All pairs of bins at once would take gigabytes.
_MOST_CUTS = 63
# A full-depth tree would leave each row alone in its cell, with nothing to swap with.
_ROWS_PER_CELL = 4


def associated_columns(matrix: Any, schema: Schema) -> np.ndarray:
    """A mask of the associated pairs of variables, by the phi coefficient of their binned values.

    It is near the correlation for two normal variables, and also serves categories and curves.
    """
    from scipy import sparse

    n_columns, remedy = matrix.shape[1], "Use kind='oob', or select variables first."
    most = limits.MAX_CONDITIONED_COLUMNS
    limits.refuse_above(most, n_columns, "variables to condition on", remedy)
    sample = dense(matrix[:: -(-matrix.shape[0] // _SAMPLED_ROWS)])
    bins = list(map(_bin_numbers, sample.T, schema.levels))
    sizes = np.array([numbers.max() + 1 for numbers in bins])
    starts, n_rows = np.cumsum(sizes) - sizes, len(sample)
    places = (np.stack(bins, axis=1) + starts).ravel()
    scaled = (np.bincount(places) ** -0.5)[places].astype(np.float32)
    rows = np.repeat(np.arange(n_rows), n_columns)
    indicators = sparse.coo_array((scaled, (rows, places))).toarray()
    associated = np.empty((n_columns, n_columns), bool)
    for first in range(0, n_columns, _COLUMNS_PER_BAND):
        band = slice(first, first + _COLUMNS_PER_BAND)
        own = indicators[:, starts[first] : starts[first] + sizes[band].sum()]
        shared = np.add.reduceat((own.T @ indicators) ** 2, starts, axis=1)
        squared_phi = np.add.reduceat(shared, starts[band] - starts[first], axis=0) - 1
        freedom = np.outer(sizes[band] - 1, sizes - 1)
        by_chance = (freedom + 2 * np.sqrt(2 * freedom)) / n_rows
        associated[band] = squared_phi - by_chance > _LEAST_ASSOCIATION**2
    np.fill_diagonal(associated, False)
    return associated


def _bin_numbers(values: np.ndarray, n_levels: int) -> np.ndarray:
    """Bin values about evenly. The commonest categories get a bin each, and the rest share one."""
    _, numbers, counts = np.unique(values, return_inverse=True, return_counts=True)
    if n_levels:
        return np.minimum(np.argsort(np.argsort(-counts, kind="stable")), 2 * _BINS)[numbers]
    if len(counts) <= _BINS:
        return numbers
    middles = np.cumsum(counts) - counts / 2
    return np.unique(middles * _BINS // len(values), return_inverse=True)[1][numbers]


class TreeGrid:
    """The cells into which one tree's cuts on the associated variables part some rows."""

    def __init__(self, nodes: UnpackedTree, matrix: Any, associated: np.ndarray) -> None:
        self._nodes, self._values, self._associated = nodes, dense(matrix), associated
        self._sides: dict[int, np.ndarray] = {}

    def donors(self, variables: np.ndarray, orders: np.ndarray) -> np.ndarray:
        """Turn shuffles of all the rows, as `(repeats, rows)`, into shuffles within the cells."""
        is_given = self._associated[variables].any(axis=0)
        is_given[variables] = False
        cells = np.zeros(len(self._values), np.int64)
        for split in np.flatnonzero(is_given[self._nodes.columns])[:_MOST_CUTS].tolist():
            cells = cells << 1 | self._goes_right(split)
        cells, donors = _coarsened(cells), np.empty_like(orders)
        in_cell_order = np.argsort(cells[orders], axis=1, kind="stable")
        donors[:, np.argsort(cells, kind="stable")] = np.take_along_axis(orders, in_cell_order, 1)
        return donors

    def donors_by_variable(self, orders: np.ndarray) -> np.ndarray:
        """The donors for each variable that the tree splits on, as `(variables, repeats, rows)`."""
        donors = np.zeros((self._values.shape[1], *orders.shape), np.int64)
        for variable in np.unique(self._nodes.columns):
            donors[variable] = self.donors(np.array([variable]), orders)
        return donors

    def _goes_right(self, split: int) -> np.ndarray:
        if split not in self._sides:
            values = self._values[:, self._nodes.columns[split]]
            self._sides[split] = self._nodes.goes_right(np.array([split]), values)[0]
        return self._sides[split]


def _coarsened(cells: np.ndarray) -> np.ndarray:
    """Number the cells, dropping the deepest cuts (the low bits) until they hold enough rows."""
    distinct, numbers = np.unique(cells, return_inverse=True)
    differences = distinct[1:] ^ distinct[:-1]
    most_borders = len(cells) // _ROWS_PER_CELL
    if len(differences) > most_borders:
        differences = differences >> int(np.sort(differences)[-most_borders - 1]).bit_length()
    merged = np.append(0, np.cumsum(differences > 0))
    return merged.astype(np.min_scalar_type(merged[-1]))[numbers]
