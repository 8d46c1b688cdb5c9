"""Replay which columns the top nodes of a tree drew, from their random streams."""

import numpy as np

from weald.engine.jit import kernel
from weald.engine.streams import (
    COLUMN_STREAM,
    LEFT_STREAM,
    RIGHT_STREAM,
    ROOT_STREAM,
    draw_column,
    random_bits,
    tree_key,
)


@kernel
def count_candidates(
    seed: int,
    tree: int,
    max_features: int,
    columns_per_tree: bool,
    root_column: int,
    winners: np.ndarray,
    was_searched: np.ndarray,
    counts_out: np.ndarray,
) -> None:
    """Add to `(levels, 2, columns)` counts of splits and candidates. A leaf's winner is -1."""
    n_columns = counts_out.shape[2]
    pool, pool_size = np.arange(n_columns), max_features if columns_per_tree else n_columns
    for draw in range(max_features * columns_per_tree):
        draw_column(tree_key(seed, tree, COLUMN_STREAM), draw, pool, n_columns)
    keys, depths = np.empty(len(winners), np.int64), np.zeros(len(winners), np.int64)
    keys[0], child, drawn_from = tree_key(seed, tree, ROOT_STREAM), 1, np.empty_like(pool)
    for node in range(len(winners)):
        if depths[node] >= len(counts_out):
            return
        winner, splits, candidates = (
            winners[node],
            counts_out[depths[node], 0],
            counts_out[depths[node], 1],
        )
        if winner >= 0:
            splits[winner] += 1
            keys[child] = random_bits(keys[node], LEFT_STREAM)
            keys[child + 1] = random_bits(keys[node], RIGHT_STREAM)
            depths[child] = depths[child + 1] = depths[node] + 1
            child += 2
        if node == 0 and winner == root_column >= 0:
            candidates[winner] += 1
        elif was_searched[node]:
            drawn, has_winner = 0, winner < 0
            while drawn < pool_size and (drawn < max_features or not has_winner):
                drawn_from[drawn] = draw_column(keys[node], drawn, pool, pool_size)
                candidates[pool[drawn]] += 1
                has_winner |= pool[drawn] == winner
                drawn += 1
            for draw in range(drawn - 1, -1, -1):
                pool[draw], pool[drawn_from[draw]] = pool[drawn_from[draw]], pool[draw]
