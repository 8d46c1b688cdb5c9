"""Quantiles of the training responses under Meinshausen's (2006) weights.

Each tree shares one unit of weight among all the training rows in the leaf that a row reaches.
Training rows are numbered in order of response, so walking a bitmap of those that got weight
gives the distribution with no sort.
"""

import numpy as np

from weald.engine.jit import kernel
from weald.engine.machine.spans import span_of, tail
from weald.engine.machine.vectors import lowest_bit
from weald.engine.prediction.members import Members

_ROUNDING = 1e-12


@kernel
def quantile_ranks(
    members: Members,
    weights: np.ndarray,
    units: np.ndarray,
    leaves: np.ndarray,
    own_units: np.ndarray,
    levels: np.ndarray,
    ranks_out: np.ndarray,
) -> None:
    """For each column of `leaves`, the training row at each ascending level, or -1 if none.

    A leaf of -1 leaves that tree out, as is each training row of the column's own unit.
    """
    n_words = len(weights) // 64 + 1
    shares = np.zeros(len(weights))
    words, summary = np.zeros(n_words, np.int64), np.zeros(n_words // 64 + 1, np.int64)
    bounds = np.empty((len(leaves), 2), np.int64)
    for query in range(leaves.shape[1]):
        for tree in range(len(leaves)):  # Apart from the rest, so that the cache misses overlap.
            place = members.offsets[tree] + max(0, leaves[tree, query])
            bounds[tree, 0] = members.starts[place]
            bounds[tree, 1] = members.starts[place + (leaves[tree, query] >= 0)]
        own_unit, total = own_units[query], 0.0
        for tree in range(len(leaves)):
            rows = tail(span_of(members.rows), tree * members.rows.shape[1])
            leaf_weight = 0.0
            for place in range(bounds[tree, 0], bounds[tree, 1]):
                leaf_weight += weights[rows[place]] * (
                    own_unit < 0 or units[rows[place]] != own_unit
                )
            if leaf_weight > 0.0:
                total, factor = total + 1.0, 1.0 / leaf_weight
                for place in range(bounds[tree, 0], bounds[tree, 1]):
                    row = rows[place]
                    shares[row] += weights[row] * factor * (own_unit < 0 or units[row] != own_unit)
                    words[row >> 6] |= 1 << (row & 63)
                    summary[row >> 12] |= 1 << ((row >> 6) & 63)
        reached, level, last = 0.0, 0, -1
        for group in range(len(summary)):
            while summary[group]:
                word = group * 64 + lowest_bit(summary[group])
                summary[group] &= np.int64(np.uint64(summary[group]) - np.uint64(1))
                bits, words[word] = np.uint64(words[word]), 0
                while bits:
                    row = word * 64 + lowest_bit(bits)
                    bits &= bits - np.uint64(1)
                    last = row if shares[row] > 0.0 else last
                    reached, shares[row] = reached + shares[row], 0.0
                    while level < len(levels) and reached > 0.0:
                        if reached < (levels[level] - _ROUNDING) * total:
                            break
                        ranks_out[query, level] = last
                        level += 1
        ranks_out[query, level:] = last
