"""The test of whether a variable's splits beat noise, on rows that the trees did not see.

A shuffle cannot tell. It sends rows to where no data lie, so correlated noise seems to matter.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from weald.engine.prediction.predicting import leaves
from weald.engine.trees import Layout, Structure, Tree, node_totals, unpack
from weald.forest.forest import Forest
from weald.importance.unseen_gains import add_unseen_gains
from weald.importance.unseen_rows import UnseenRows, deviations

# A row that is tested also trains the trees that test its neighbours, which doubles the variance.
_ROWS_SERVE_TWICE = 2
_MOST_PARTS = 32  # More classes or outputs than this are merged, as every node holds them all.


class Evidence(NamedTuple):
    """Each variable's gain on unseen rows, as a share of the target's variance; and its noise."""

    gain: np.ndarray
    variance: np.ndarray
    freedom: np.ndarray

    @property
    def scores(self) -> np.ndarray:
        """Student's t. It is NaN for a variable whose splits no unseen rows could judge."""
        return self.gain / np.sqrt(np.where(self.variance > 0, self.variance, np.nan))

    @property
    def p_values(self) -> np.ndarray:
        """The one-sided p-values of the `scores`, which err on the safe side."""
        from scipy.special import stdtr

        return np.nan_to_num(stdtr(self.freedom, -self.scores), nan=1.0)


def weigh_evidence(
    forest: Forest, rows: UnseenRows, threads: int, n_trees: int | None = None
) -> Evidence:
    """Measure the gains of the first `n_trees` trees, or of all, on the unseen rows."""
    gather = _gains_of_rounds if forest.settings.is_boosted else _gains_of_trees
    gains, sizes = gather(forest, rows, threads, n_trees)
    gains /= max(1, sizes.sum())
    squares = deviations(gains, sizes) ** 2
    variance = squares.sum(axis=1)
    # Where a few blocks make up the variance, it is as uncertain as if there were no others.
    counted = 3 * variance**2 / np.maximum((squares**2).sum(axis=1), 1e-300)
    freedom = np.minimum(counted, np.count_nonzero(sizes) - 1)
    variance *= _ROWS_SERVE_TWICE if rows.left_out else 1
    return Evidence(gains.sum(axis=1), variance, freedom)


def false_discovery_rates(p_values: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's q-values. scipy.stats has them, but is slow to import."""
    order = np.argsort(p_values)[::-1]
    rates, ranks = np.empty(len(order)), np.arange(len(order), 0, -1)
    rates[order] = np.minimum.accumulate(p_values[order] * len(order) / ranks)
    return rates


def _gains_of_trees(
    forest: Forest, rows: UnseenRows, threads: int, n_trees: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The unseen gains as `(variables, blocks)`, and the rows that were tested in each block."""
    ensemble = replace(forest.ensemble, trees=forest.ensemble.trees[:n_trees])
    reached = leaves(ensemble, rows.matrix, threads)
    target = rows.target.values
    parts, amounts, scales = forest.task.split_terms(target, rows.stands_for, _MOST_PARTS)

    def add_tree(place: int, gains: np.ndarray, sizes: np.ndarray) -> None:
        if not len(own := rows.of_tree(place)):
            return
        tree, blocks = ensemble.trees[place], rows.blocks[own]
        nodes = unpack(tree.nodes, ensemble.layout)
        splits = nodes.is_split, nodes.columns, _node_values(tree, nodes, ensemble.layout), scales
        add_unseen_gains(*splits, reached[place, own], parts[own], amounts[own], blocks, gains)
        sizes += np.bincount(blocks, minlength=len(sizes))

    return rows.add_up(add_tree, range(len(reached)), threads)


def _gains_of_rounds(
    forest: Forest, rows: UnseenRows, threads: int, n_trees: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The unseen gains of boosted trees, each judged by what the earlier rounds left over."""
    n_scores, sizes = forest.n_scores, np.bincount(rows.blocks)
    n_rounds = min(forest.n_rounds, max(1, (n_trees or forest.n_trees) // n_scores))
    ensemble = replace(forest.grown, trees=forest.grown.trees[: n_rounds * n_scores])
    reached = leaves(ensemble, rows.matrix, threads)
    gains, scores = np.zeros((rows.matrix.shape[1], len(sizes))), np.zeros((len(rows), n_scores))
    parts, weights = np.zeros((len(rows), 1), np.int64), rows.weights * len(rows)
    scales = np.ones(1) / forest.task.error_unit(rows.truths)
    for place, nodes in enumerate(ensemble.all_unpacked()):
        if (score := place % n_scores) == 0:
            left_over = (rows.truths - forest.link.fitted(scores))[:, -n_scores:] * weights[:, None]
        splits = nodes.is_split, nodes.columns, nodes.values, scales
        amounts = np.ascontiguousarray(left_over[:, score : score + 1])
        add_unseen_gains(*splits, reached[place], parts, amounts, rows.blocks, gains)
        scores[:, score] += nodes.values[reached[place], 0] / forest.n_rounds
    return gains, sizes * float(forest.n_rounds)


def _node_values(tree: Tree, nodes: Structure, layout: Layout) -> np.ndarray:
    """Each node's prediction, merged into at most `_MOST_PARTS` columns."""
    n_parts, n_classes = min(layout.width, _MOST_PARTS), layout.n_classes
    values = np.zeros((n_classes + len(tree.values), n_parts + 1))
    values[np.arange(n_classes), np.arange(n_classes) % n_parts] = values[:, -1] = 1
    for part in range(n_parts):
        values[n_classes:, part] = tree.values[:, part::n_parts].sum(axis=1)
    shares = tree.leaf_weights / tree.leaf_weights.sum()
    totals = node_totals(nodes.is_split, values[nodes.payloads] * shares[:, None])
    return totals[:, :-1] / totals[:, -1:]
