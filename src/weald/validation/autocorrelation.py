"""Moran's I, which measures whether neighbouring places have like errors."""

import numpy as np
from scipy import sparse
from scipy.spatial import cKDTree
from scipy.special import ndtr

from weald.model.records import Autocorrelation

NEIGHBOURS = 8


def morans_i(
    positions: np.ndarray, places: np.ndarray, errors: np.ndarray, threads: int = 1
) -> Autocorrelation | None:
    """Moran's I of each place's mean error, against its nearest places, which weigh the same.

    `places` numbers each row's place. Returns None if they are too few, or all errors are equal.
    """
    _, first, places = np.unique(places, return_index=True, return_inverse=True)
    means, count = np.bincount(places, errors) / np.bincount(places), len(first)
    if count <= 2 * NEIGHBOURS or not np.ptp(means):
        return None
    tree = cKDTree(positions[first], balanced_tree=False)
    nearest = tree.query(tree.data, range(2, NEIGHBOURS + 2), workers=threads)[1]
    starts = np.arange(count + 1) * NEIGHBOURS
    weights = sparse.csr_array(
        (np.full(nearest.size, 1 / NEIGHBOURS), nearest.ravel(), starts), (count, count)
    )
    centred = means - means.mean()
    index = np.sum(centred * (weights @ centred)) / np.sum(centred**2)

    # Cliff and Ord's variance of the index for independent normal errors.
    both_ways, expected = weights + weights.T, -1 / (count - 1)
    pairs, totals = np.sum(both_ways.data**2) / 2, np.sum(both_ways.sum(axis=1) ** 2)
    variance = (pairs - totals / count + 3) / (count**2 - 1) - expected**2
    return Autocorrelation(
        morans_i=index,
        expected=expected,
        p_value=2 * ndtr(-abs(index - expected) / np.sqrt(variance)),
        places=count,
        neighbours=NEIGHBOURS,
    )
