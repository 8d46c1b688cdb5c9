"""Share a prediction among the columns along its decision paths (Saabas)."""

import numpy as np

from weald.engine.jit import kernel, lean_kernel
from weald.engine.machine.bundles import Bundle
from weald.engine.machine.spans import Floats, span_of, stack_ints, tail
from weald.engine.prediction.descent import (
    BATCH,
    column_of,
    is_leaf,
    slot_mask,
    step,
    tree_nodes,
)
from weald.engine.prediction.ensemble import Ensemble, Packed
from weald.engine.trees import unpack


class ByNode(Bundle):
    """Numbers for every node of every tree."""

    trees: list[Floats]


@lean_kernel
def add_path_changes(
    forest: Packed, means: ByNode, keys: np.ndarray, parts: np.ndarray, changes_out: np.ndarray
) -> None:
    """Credit each split's column with the change in the node's mean, of one value for each row."""
    mask, bits, width = slot_mask(forest, keys), forest.column_bits, forest.width
    block, changes, wanted = span_of(keys), span_of(changes_out), span_of(parts)
    rows, places = stack_ints(BATCH), stack_ints(BATCH)
    for tree in range(forest.n_trees):
        nodes, subsets, values = (
            tree_nodes(forest, tree, keys),
            forest.subsets[tree],
            means.trees[tree],
        )
        for first in range(0, 0 if is_leaf(nodes, 0, bits) else len(keys), BATCH):
            count = min(BATCH, len(keys) - first)
            for index in range(count):
                rows[index], places[index] = first + index, 0
            while count:
                remaining = 0
                for index in range(count):
                    row, node = rows[index], places[index]
                    child = step(nodes, subsets, node, tail(block, row * keys.shape[1]), mask, bits)
                    change = (
                        values[child * width + wanted[row]] - values[node * width + wanted[row]]
                    )
                    changes[row * forest.n_columns + column_of(nodes, node, bits)] += change
                    rows[remaining], places[remaining] = row, child
                    remaining += not is_leaf(nodes, child, bits)
                count = remaining


def path_nodes(ensemble: Ensemble, leaves: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The nodes that each row passes, as compressed rows; and each tree's first node number."""
    firsts = np.cumsum([0, *(len(tree.nodes) for tree in ensemble.trees)])
    parents = np.full(firsts[-1], -1)
    for tree, first in zip(ensemble.trees, firsts[:-1], strict=True):
        splits = np.flatnonzero(unpack(tree.nodes, ensemble.layout).is_split)
        parents[first + 1 : first + len(tree.nodes)] = np.repeat(splits + first, 2)
    return *_climb(parents, leaves.T + firsts[:-1]), firsts


@kernel
def _climb(parents: np.ndarray, leaves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    lengths, starts = np.ones(len(parents), np.int64), np.zeros(len(leaves) + 1, np.int64)
    for node in range(len(parents)):
        lengths[node] += lengths[parents[node]] if parents[node] >= 0 else 0
    for row in range(len(leaves)):
        starts[row + 1] = starts[row]
        for leaf in leaves[row]:
            starts[row + 1] += lengths[leaf]
    nodes, end = np.empty(starts[-1], np.int64), 0
    for row in range(len(leaves)):
        for node in leaves[row]:
            end += lengths[node]
            for back in range(1, lengths[node] + 1):
                nodes[end - back], node = node, parents[node]
    return nodes, starts
