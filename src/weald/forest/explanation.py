"""Share predictions among the variables. With `expected_value`, the shares sum to them.

Where a model has a link, they sum to its score instead.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from weald import progress
from weald.engine.extensions.vectors import LANES
from weald.engine.prediction.keys import map_blocks
from weald.engine.prediction.paths import is_worth_tables, path_changes
from weald.engine.prediction.shap import add_shap_values, new_walk
from weald.engine.threads import resolve_threads
from weald.errors import WealdError
from weald.forest.forest import Forest
from weald.tasks.links import Link


def expected_value(forest: Forest) -> np.ndarray:
    """The mean over the trees of their weighted mean leaf, by class or output."""
    if forest.score_forests:
        sources = _class_scores(forest)
        return np.concatenate([sign * expected_value(source) for source, sign in sources])
    total = np.zeros(forest.ensemble.layout.width)
    for nodes in forest.ensemble.all_unpacked():
        mean = np.average(nodes.leaf_values, axis=0, weights=nodes.tree.leaf_weights)
        total += mean / forest.n_trees
    return total


def path_contributions(
    forest: Forest,
    matrix: Any,
    classes: np.ndarray | None = None,
    threads: int | None = None,
    leaves: np.ndarray | None = None,
) -> np.ndarray:
    """How the splits on each variable moved each row's value, or a class's share.

    `leaves` spares a walk, where the caller has them.
    """
    if forest.score_forests:
        return _by_class(partial(path_contributions, threads=threads), forest, matrix, classes)
    changes, means = np.empty(matrix.shape), forest.node_means
    ensemble, parts = forest.ensemble, _parts(forest, matrix, classes)

    def explain(rows: slice, keys: np.ndarray) -> None:
        reached = None if leaves is None else leaves[:, rows]
        if reached is None and is_worth_tables(ensemble, len(keys)):
            reached = forest.leaves(matrix[rows], 1)
        changes[rows] = path_changes(ensemble, means, keys, parts[rows], reached) / forest.n_trees

    map_blocks(explain, ensemble, matrix, resolve_threads(threads), is_swept=True)
    return changes


def shap_values(
    forest: Forest, matrix: Any, classes: np.ndarray | None = None, threads: int | None = None
) -> np.ndarray:
    """Each row's SHAP values, with a last axis of classes or outputs unless one is picked."""
    if forest.score_forests:
        of_classes = partial(_by_class, partial(shap_values, threads=threads), forest, matrix)
        if classes is not None:
            return of_classes(classes)
        return np.stack([of_classes(np.full(len(matrix), each)) for each in range(forest.width)], 2)
    ensemble, layout = forest.ensemble, forest.ensemble.layout
    weights = [nodes.weights for nodes in ensemble.all_unpacked()]
    # Probabilities sum to 1, so the last class's values are minus the sum of the others'.
    n_parts = layout.width - (layout.n_classes > 1)
    keeps_all = classes is None and (layout.width > 1 or layout.n_classes > 0)
    parts = _parts(forest, matrix, classes)
    found = np.empty((*matrix.shape, layout.width) if keeps_all else matrix.shape)
    depth = int(forest.depths.max())

    def explain(rows: slice, keys: np.ndarray) -> None:
        walk = new_walk(depth, layout.n_columns, layout.width, n_parts)
        for tree, node_weights in enumerate(weights):
            add_shap_values(ensemble.packed, tree, node_weights, keys, walk)
        values = walk.credits.transpose(2, 0, 1)[: len(keys)] / forest.n_trees
        if n_parts < layout.width:
            values = np.concatenate([values, -values.sum(axis=2, keepdims=True)], axis=2)
        found[rows] = values if keeps_all else values[np.arange(len(keys)), :, parts[rows]]
        advance(len(keys))

    with progress.step("Explaining", len(found)) as advance:
        map_blocks(explain, ensemble, matrix, resolve_threads(threads), most_rows=LANES)
    return found


def _class_scores(forest: Forest) -> list[tuple[Forest, int]]:
    """For each class of a boosted model, the forest of its score and that score's sign."""
    if forest.link is Link.LOGIT:
        return [(forest.score_forests[0], sign) for sign in (-1, 1)]
    return [(source, 1) for source in forest.score_forests]


def _by_class(
    explain: Callable[[Forest, Any], np.ndarray],
    forest: Forest,
    matrix: Any,
    classes: np.ndarray | None,
) -> np.ndarray:
    shares, parts = np.empty(matrix.shape), _parts(forest, matrix, classes)
    for part, (source, sign) in enumerate(_class_scores(forest)):
        if len(rows := np.flatnonzero(parts == part)):
            shares[rows] = sign * explain(source, matrix[rows])
    return shares


def _parts(forest: Forest, matrix: Any, classes: np.ndarray | None) -> np.ndarray:
    """Which of a leaf's values to explain for each row."""
    forest.check_width(matrix)
    n_rows, width = matrix.shape[0], forest.width
    parts = np.zeros(n_rows, np.int32) if classes is None else np.asarray(classes)
    if parts.shape != (n_rows,) or not ((parts >= 0) & (parts < width)).all():
        raise WealdError(f"Give a class from 0 to {width - 1} for each of the {n_rows} rows.")
    return parts.astype(np.int32)
