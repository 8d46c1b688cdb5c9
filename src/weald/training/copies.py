"""Find the rows that are copies of one another, as oversampling or a careless join makes them.

Rows also repeat by chance, where variables have few values. New rows will do that too, so a test
that kept such rows together would be unfair to the model. Repeats by chance come with near misses,
which are rows that differ in a few common values, and copies do not.
"""

import numpy as np
import pandas as pd

from weald.engine.threads import slices

_CELLS_AT_ONCE = 2**22
_FEWEST_KINDS = 30  # A table of fewer different rows is a list of cases, each of which recurs.
_FEWEST_REPEATED = 3
_PROBES, _NEAR_MISSES = 31, 20
_SLACK = 5  # Copies are at least this many times as common as chance would make them.
_STOCK = 20  # A row that repeats this many times as often as most do is a case such as all zeros.


def with_copies(
    groups: np.ndarray | None, matrix: np.ndarray, target: np.ndarray
) -> tuple[np.ndarray | None, list[str]]:
    """The groups, joined so that none parts a row from its copies, and a note on any copies."""
    if (copies := find_copies(matrix, target)) is None:
        return groups, []
    count = f"{len(copies) - copies.max() - 1:,} of {len(copies):,} rows"
    note = f"Kept with the rows that they copy, in tests and in each tree's sample: {count}."
    if groups is None:
        return copies, [note]
    from weald.training.space.places import linked

    joined = linked(copies, groups)
    # Where copies chain most groups into one, no test would be left, so the user's groups stand.
    if np.bincount(joined).max() > max(len(joined) / 2, np.bincount(groups).max()):
        return groups, [
            f"Copies recur in most groups, so tests do not keep them together: {count}."
        ]
    return joined, [note]


def find_copies(matrix: np.ndarray, target: np.ndarray) -> np.ndarray | None:
    """Number the rows so that copies share a number. None if chance explains those that repeat."""
    if matrix.shape[1] == 1:  # Nothing tells its copies from a category or a rounded number.
        return None
    for columns in (matrix[:, :2], matrix):  # Two columns often show that no row repeats.
        kinds = pd.factorize(_row_hashes(columns, target))[0]
        sizes = np.bincount(kinds)
        repeated = np.flatnonzero(sizes > 1)
        if len(kinds) - len(sizes) < _FEWEST_REPEATED:
            return None
    if len(sizes) < _FEWEST_KINDS or len(repeated) < _FEWEST_REPEATED:
        return None
    examples = np.empty(len(sizes), np.intp)
    examples[kinds] = np.arange(len(kinds))
    rng, width = np.random.default_rng(0), matrix.shape[1] + target.shape[1]
    probes = rng.permutation(repeated)[:_PROBES]
    sample = np.union1d(probes, rng.permutation(len(sizes))[: _CELLS_AT_ONCE // width])
    values = _comparable(matrix, target, examples[sample])
    twins = _twins_by_chance(values, sizes[sample], np.searchsorted(sample, probes))
    is_copied = (sizes > 1) & (sizes < _STOCK * np.median(sizes[repeated]))
    by_chance = len(kinds) * np.median(twins) * len(sizes) / len(sample)
    if (sizes * (sizes - 1))[is_copied].sum() <= _SLACK * by_chance:
        return None
    return pd.factorize(np.where(is_copied[kinds], kinds, -1 - np.arange(len(kinds))))[0]


def _comparable(matrix: np.ndarray, target: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
    """Some rows' variables and target, with the same bits for all blanks, and for 0 and -0."""
    values = np.hstack([matrix[rows], target[rows]], dtype=np.float64)
    values[np.isnan(values)] = np.inf
    values += 0.0
    return values


def _row_hashes(matrix: np.ndarray, target: np.ndarray) -> np.ndarray:
    width = matrix.shape[1] + target.shape[1]
    salts = np.random.default_rng(0).integers(2**63, size=width, dtype=np.uint64) * 2 + 1
    hashes = np.empty(len(matrix), np.uint64)
    for rows in slices(len(matrix), max(1, _CELLS_AT_ONCE // width)):
        values = _comparable(matrix, target, rows)
        hashes[rows] = pd.util.hash_array(values.ravel()).reshape(values.shape) @ salts
    return hashes


def _twins_by_chance(values: np.ndarray, sizes: np.ndarray, probes: np.ndarray) -> np.ndarray:
    """For each probe among some distinct rows, how many rows chance would make equal to it.

    Each of the nearest rows counts by the chance that it would match the probe, if the values in
    which it differs were drawn again from their columns.
    """
    alike = np.array([sizes @ (values == values[probe]) - sizes[probe] for probe in probes])
    # A value that no other row has could still recur, as far as its column's other values do.
    alike = np.where(alike > 0, alike, alike.mean(axis=0) + 1e-9)
    twins = []
    for probe, counts in zip(probes, alike, strict=True):
        shares = counts / (sizes.sum() - sizes[probe])
        chances = np.exp((values != values[probe]) @ np.log(shares))
        chances[probe] = 0
        twins.append(np.sort(sizes * chances)[-_NEAR_MISSES:].sum())
    return np.array(twins)
