"""Grow one tree, depth first from an explicit stack."""

import math

import numpy as np

from weald.engine.growth.packing import swaps_children
from weald.engine.growth.summaries import enter_node
from weald.engine.growth.workspace import Workspace
from weald.engine.jit import inline, lean_kernel
from weald.engine.machine.spans import span_of
from weald.engine.streams import (
    COLUMN_STREAM,
    LEFT_STREAM,
    RIGHT_STREAM,
    ROOT_STREAM,
    draw_column,
    random_bits,
    tree_key,
)


@lean_kernel
def grow(work: Workspace, tree: int, row_weights: np.ndarray) -> int:
    """Grow `work.nodes` on the rows of positive weight, and return the size of its subsets."""
    rules, nodes, pending = work.rules, work.nodes, work.pending
    _fill_bag(work, row_weights)
    _fill_pool(work, tree)
    nodes[0].start, nodes[0].size = 0, work.bag_size
    work.n_nodes, work.subsets_size = 1, 0
    _push(work, 0, 0, 0, tree_key(rules.seed, tree, ROOT_STREAM), -math.inf, math.inf)
    height = 1
    while height and not rules.cancelled[0]:
        height -= 1
        task = pending[height]
        index, record = task.node, nodes[task.node]
        work.depth, work.key = task.depth, task.key
        floor, ceiling = work.floor, work.ceiling = task.floor, task.ceiling
        work.position = record.start - (work.half if record.start >= work.half else 0)
        is_pure = enter_node(work, record.start, record.size)
        record.child, record.weight, record.impurity = 0, work.weight, work.impurity
        record.value = min(max(work.value, floor), ceiling)
        record.label = work.label if record.value == work.value else -1
        if index == 0:
            work.min_weight = rules.min_weight_share * work.weight
        if is_pure or record.size < rules.min_split or work.depth >= rules.max_depth:
            continue
        if work.weight < 2 * work.min_weight or not work.choose_split(work):
            continue
        work.split(work, index)
        left, direction, middle = record.child, work.trial.direction, 0.0
        if direction:
            for child in range(left, left + 2):
                enter_node(work, nodes[child].start, nodes[child].size)
                middle += min(max(work.value, floor), ceiling) / 2
        for side in range(2):  # The right child waits below the left one.
            is_left = side != swaps_children(work, record)
            key = random_bits(work.key, LEFT_STREAM if is_left else RIGHT_STREAM)
            sign = direction if side else -direction
            bounds = middle if sign < 0 else floor, middle if sign > 0 else ceiling
            _push(work, height + side, left + 1 - side, work.depth + 1, key, bounds[0], bounds[1])
        height += 2
    return work.subsets_size


@inline
def _push(
    work: Workspace, height: int, node: int, depth: int, key: int, floor: float, ceiling: float
) -> None:
    task = work.pending[height]
    task.node, task.depth, task.key, task.floor, task.ceiling = node, depth, key, floor, ceiling


@inline
def _fill_bag(work: Workspace, row_weights: np.ndarray) -> None:
    weights, order, targets, size = span_of(row_weights), work.targets.order, work.targets.values, 0
    rows, bag_weights, bag_targets = work.bag_rows, work.bag_weights, work.bag_targets
    for place in range(work.columns.n_rows):
        row = order[place]
        rows[size], bag_weights[size], bag_targets[size] = row, weights[row], targets[row]
        size += weights[row] > 0
    work.bag_size = size
    if work.columns.is_sparse:
        for row in range(work.columns.n_rows):
            work.positions[row] = -1
        for place in range(size):
            work.positions[rows[place]] = place


@inline
def _fill_pool(work: Workspace, tree: int) -> None:
    rules, n_columns = work.rules, work.columns.n_columns
    for column in range(n_columns):
        work.pool[column], work.constant_until[column] = column, 0
    work.pool_size = rules.max_features if rules.columns_per_tree else n_columns
    if rules.columns_per_tree:
        for draw in range(rules.max_features):
            draw_column(tree_key(rules.seed, tree, COLUMN_STREAM), draw, work.pool, n_columns)
