"""Index arithmetic for groups of unequal length, kept end to end in flat arrays."""

import numpy as np


def expand(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each element's group, and its place in it: [2, 1] gives [0, 0, 1] and [0, 1, 0]."""
    groups = np.repeat(np.arange(len(counts)), counts)
    return groups, np.arange(len(groups)) - (np.cumsum(counts) - counts)[groups]


def offsets_of(groups: np.ndarray, count: int) -> np.ndarray:
    """The start of each of `count` groups once the elements are sorted, and the end of the last."""
    return np.concatenate([[0], np.cumsum(np.bincount(groups, minlength=count))])


def run_starts(*keys: np.ndarray) -> np.ndarray:
    """The first index of each stretch over which no key changes."""
    starts = np.zeros(len(keys[0]), bool)
    starts[:1] = True
    for key in keys:
        starts[1:] |= key[1:] != key[:-1]
    return np.flatnonzero(starts)


def grouped(rows: np.ndarray, columns: np.ndarray) -> list[np.ndarray]:
    """The indices of each distinct (row, column) pair, row by row."""
    keys = pair_keys(rows, columns)
    keys = keys.astype(np.min_scalar_type(keys.max()))  # NumPy sorts short integers by radix.
    order = np.argsort(keys, kind="stable")
    return np.split(order, run_starts(keys[order])[1:])


def pair_keys(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Number the pairs row by row within the box around them."""
    return (rows - rows.min()) * (np.ptp(columns) + 1) + (columns - columns.min())


def totals(
    owners: np.ndarray, values: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sum the weights of each distinct (owner, value) pair. The pairs come in ascending order."""
    order = np.lexsort((values, owners))
    owners, values = owners[order], values[order]
    first = run_starts(owners, values)
    return owners[first], values[first], np.add.reduceat(weights[order], first)


def heaviest(owners: np.ndarray, values: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Each owner's value of greatest total weight, the lowest on a tie, or NaN if it has none."""
    owners, values, weights = totals(owners, values, weights)
    order = np.lexsort((-weights.astype(np.float32), owners))  # Rounding noise breaks no tie.
    winners = order[run_starts(owners[order])]
    found = np.full(count, np.nan)
    found[owners[winners]] = values[winners]
    return found
