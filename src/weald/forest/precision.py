"""Decide whether float32 is enough for a training matrix."""

from typing import Any

import numpy as np

from weald.engine.threads import parallel_map, slices

_CELLS_PER_BLOCK = 2**18


def in_least_precision(matrix: Any, threads: int) -> Any:
    """The matrix as float32, which is faster and other tools share, unless that loses values."""
    if matrix.dtype == np.float32:
        return matrix
    with np.errstate(over="ignore"):
        singles = matrix.astype(np.float32)
    if not isinstance(matrix, np.ndarray):
        return matrix if _sparse_loses_values(matrix, singles.data) else singles

    def loses_values(block: slice) -> bool:
        exact, rounded = matrix[:, block], singles[:, block]
        inexact = np.flatnonzero(((exact != rounded) & (exact == exact)).any(axis=0))
        return _merges_values(exact.T[inexact])

    width = max(1, _CELLS_PER_BLOCK // len(matrix))
    blocks = slices(matrix.shape[1], width)
    return matrix if any(parallel_map(loses_values, blocks, threads)) else singles


def _sparse_loses_values(matrix: Any, singles: np.ndarray) -> bool:
    """The same verdict as on the dense form, from the few columns in which any values meet."""
    if np.array_equal(singles, matrix.data, equal_nan=True):
        return False
    keys = matrix.indices.astype(np.int64) << 32 | singles.view(np.uint32)
    order = np.argsort(keys)
    meet = (np.diff(keys[order]) == 0) & (np.abs(np.diff(matrix.data[order])) > 0)
    is_extreme = np.isinf(singles) | (singles == 0)
    suspects = np.union1d(matrix.indices[order[1:][meet]], matrix.indices[is_extreme])
    columns = matrix[:, suspects].tocsc()
    return any(_merges_values(columns[:, [at]].toarray().T) for at in range(len(suspects)))


def _merges_values(columns: np.ndarray) -> bool:
    """Whether float32 would merge values in any of `(columns, rows)`, which get sorted."""
    if (np.abs(columns) > np.finfo(np.float32).max).any():
        return True
    columns.sort()
    singles = columns.astype(np.float32)
    meet = (singles[:, 1:] == singles[:, :-1]) & (columns[:, 1:] != columns[:, :-1])
    return any(_is_beyond_chance(columns[at], meet[at]) for at in np.flatnonzero(meet.any(axis=1)))


def _is_beyond_chance(values: np.ndarray, meets_next: np.ndarray) -> bool:
    """Chance meetings are rare, and occur among fractions that spread as widely as they are large.

    Timestamps, date codes and coordinates are not such values.
    """
    merged, values = values[1:][meets_next], values[: np.searchsorted(values, np.nan)]
    kept = 1 + np.count_nonzero(values[1:] != values[:-1]) - len(merged)
    spread = values[len(values) * 99 // 100] - values[len(values) // 100]
    return bool(
        len(merged) > kept * max(0.01, kept / 2**22)
        or abs(values[len(values) // 2]) > 8 * spread
        or np.abs(merged).max() >= 2**23
    )
