"""Permutation importance that sees rare classes, with its standard error.

It is the fall in R². Classes count as columns of 0 and 1 and weigh equally, which makes that the
Brier skill score. docs/methods.md gives the reasons.
"""

from typing import NamedTuple

import numpy as np

from weald.engine.prediction.keys import keys_of
from weald.forest.forest import Forest
from weald.importance import shuffling
from weald.importance.moves import shuffle_columns
from weald.importance.tallies import square_tally
from weald.importance.unseen_rows import UnseenRows, deviations

_SHUFFLES_OVER_TREES, _MOST_REPEATS = 100, 5
# A row moves the figure when it is tested, and about as far again as a donor or a training row.
_ROLES_OF_A_ROW = 2


class Relevance(NamedTuple):
    """By variable. The error is NaN where all the rows are of one group."""

    importance: np.ndarray
    error: np.ndarray


def measure_relevance(forest: Forest, rows: UnseenRows, threads: int) -> Relevance:
    """Score each tree on its out-of-bag rows, or the whole forest on held-out ones."""
    measure = _of_trees if rows.left_out else _of_forest
    rises, sizes, among_trees = measure(forest, rows, threads)
    centre = np.average(rows.truths, axis=0, weights=rows.weights)
    blind_loss = (rows.weights[:, None] * (rows.truths - centre) ** 2).sum() or 1.0
    rises /= (sizes.sum() or 1.0) * blind_loss
    among_rows = np.linalg.norm(deviations(rises, sizes), axis=1)
    return Relevance(
        rises.sum(axis=1), np.hypot(_ROLES_OF_A_ROW * among_rows, among_trees / blind_loss)
    )


def _of_trees(
    forest: Forest, rows: UnseenRows, threads: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rises in loss and the weights by block, and the error that the choice of trees adds."""
    ensemble, n_variables, truths = forest.ensemble, rows.matrix.shape[1], rows.truths
    # Where a rare class's few rows carry much of the weight, each needs more shuffles.
    unevenness = len(rows) * (rows.weights**2).sum()
    wanted = round(_SHUFFLES_OVER_TREES * np.sqrt(unevenness) / forest.n_trees)
    n_repeats = min(max(1, wanted), _MOST_REPEATS)
    by_tree, is_scored = np.zeros((forest.n_trees, n_variables)), np.zeros(forest.n_trees, bool)

    def add_tree(tree: int, rises: np.ndarray, sizes: np.ndarray) -> None:
        own, random = rows.of_tree(tree), shuffling.random_stream(forest, 1 + tree)
        is_scored[tree], total = len(own) > 0, n_repeats * rows.weights[own].sum()
        for batch in shuffling.tree_batches(own, n_variables, random):
            weights, blocks = rows.weights[batch] / total, rows.blocks[batch]
            donors = _donors(rows.stands_for[batch], n_repeats, random)
            tally = square_tally(truths[batch], weights, blocks, rises, by_tree[tree])
            keys = keys_of(ensemble, rows.matrix[batch])
            shuffle_columns(ensemble.packed, (tree, tree + 1), keys, donors[None], tally)
            sizes += n_repeats * np.bincount(blocks, weights, len(sizes))

    rises, sizes = rows.add_up(add_tree, range(forest.n_trees), threads)
    scored = by_tree[is_scored]
    steps = scored - scored.sum(axis=0) / max(1, len(scored))
    return rises, sizes, np.hypot.reduce(steps, initial=0) / max(1, len(scored) - 1)


def _of_forest(
    forest: Forest, rows: UnseenRows, threads: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    everyone, truths = np.arange(len(rows)), rows.truths
    donors = _donors(rows.stands_for, _MOST_REPEATS, shuffling.random_stream(forest, 1))

    def add_rows(batch: slice, rises: np.ndarray, sizes: np.ndarray) -> None:
        values = shuffling.shuffled_values(forest, rows.matrix, everyone[batch], donors[:, batch])
        before, after = (((each - truths[batch]) ** 2).sum(axis=-1) for each in values)
        weights, blocks = rows.weights[batch], rows.blocks[batch]
        np.add.at(rises.T, blocks, (weights * (after - before).mean(axis=1)).T)
        sizes += np.bincount(blocks, weights, len(sizes))

    batches = shuffling.forest_batches(forest, len(rows), _MOST_REPEATS)
    return *rows.add_up(add_rows, batches, threads), np.zeros(rows.matrix.shape[1])


def _donors(stands_for: np.ndarray, n_repeats: int, random: np.random.Generator) -> np.ndarray:
    """`(repeats, rows)`: shuffles in which each class gives values as often as in the table."""
    ends, count = np.cumsum(stands_for), len(stands_for)
    pool = np.searchsorted(ends, (np.arange(count) + 0.5) * (ends[-1] / count))
    return np.stack([random.permutation(pool) for _ in range(n_repeats)])
