"""The routing rule, and the loop that takes a batch of rows down a tree without branching."""

import numpy as np

from weald.engine.jit import inline
from weald.engine.machine.spans import Floats, Ints, Words, span_of, stack_ints, tail, view_like
from weald.engine.prediction.ensemble import Packed

BATCH = 256


@inline
def slot_mask(forest: Packed, keys: np.ndarray) -> int:
    """The bits of a link that pick a key from a row."""
    return (1 << (forest.column_bits + (keys.shape[1] > forest.n_columns + 1))) - 1


@inline
def tree_nodes(forest: Packed, tree: int, keys: np.ndarray) -> Words:
    return view_like(forest.nodes[tree], keys)


@inline
def is_leaf(nodes: Words, node: int, bits: int) -> bool:
    return nodes[2 * node + 1] >> (bits + 2) == 0


@inline
def column_of(nodes: Words, node: int, bits: int) -> int:
    return nodes[2 * node + 1] & ((1 << bits) - 1)


@inline
def _step_by_threshold(nodes: Words, node: int, row: Words, mask: int, bits: int) -> int:
    link = nodes[2 * node + 1]
    return node + (link >> (bits + 2)) + (nodes[2 * node] < row[link & mask])


@inline
def step(nodes: Words, subsets: Ints, node: int, row: Words, mask: int, bits: int) -> int:
    """The child that a row of keys goes to, or the same node if it is a leaf."""
    link = nodes[2 * node + 1]
    if not link & (2 << bits):
        return _step_by_threshold(nodes, node, row, mask, bits)
    return node + (link >> (bits + 2)) + _is_listed(subsets, nodes[2 * node], row[link & mask])


@inline
def _is_listed(subsets: Ints, place: int, code: int) -> bool:
    if code <= 0 or code >= 2**31:  # The lowest and the highest key: missing.
        return code > 0
    count = subsets[place]
    if count < 0:
        word = subsets[place + 1 + min(code >> 5, -count - 1)]
        return (code >> 5 < -count) & (word >> (code & 31) & 1 == 1)
    while count > 1:
        half = count >> 1
        place += half * (subsets[place + 1 + half] <= code)
        count -= half
    return subsets[place + 1] == code


@inline
def descend(
    forest: Packed, tree: int, keys: np.ndarray, rows: Ints, count: int, places: Ints
) -> None:
    """Move up to `BATCH` rows from the nodes in `places` to their leaves.

    Rows advance a few levels in turn, so that their memory reads overlap, and drop out when done.
    """
    nodes, subsets, block = tree_nodes(forest, tree, keys), forest.subsets[tree], span_of(keys)
    mask, bits, stride = slot_mask(forest, keys), forest.column_bits, keys.shape[1]
    active = stack_ints(BATCH)
    for index in range(count):
        active[index] = index
    while count and forest.n_level_columns:
        remaining = 0
        for place in range(count):
            index = active[remaining] = active[place]
            row = tail(block, rows[index] * stride)
            node = places[index] = step(nodes, subsets, places[index], row, mask, bits)
            remaining += not is_leaf(nodes, node, bits)
        count = remaining
    while count:
        remaining = 0
        for place in range(count):
            index = active[remaining] = active[place]
            row = tail(block, rows[index] * stride)
            node = _step_by_threshold(nodes, places[index], row, mask, bits)
            node = _step_by_threshold(nodes, node, row, mask, bits)
            node = places[index] = _step_by_threshold(nodes, node, row, mask, bits)
            remaining += not is_leaf(nodes, node, bits)
        count = remaining


@inline
def find_leaves(
    forest: Packed, tree: int, keys: np.ndarray, rows: Ints, count: int, leaves_out: Ints
) -> None:
    for index in range(count):
        leaves_out[index] = 0
    descend(forest, tree, keys, rows, count, leaves_out)


@inline
def add_leaf(forest: Packed, values: Floats, payload: int, factor: float, sums: Floats) -> None:
    """Add a leaf's values, times `factor`, to a row's sums."""
    n_classes, width = forest.n_classes, forest.width
    if payload < n_classes:
        sums[payload] += factor
    elif width == 1:
        sums[0] += values[payload - n_classes] * factor
    else:
        for part in range(width):
            sums[part] += values[(payload - n_classes) * width + part] * factor


@inline
def leader(values: Floats, start: int, end: int) -> int:
    """The place of the first greatest value."""
    best, highest = start, values[start]
    for place in range(start + 1, end):
        best = place if values[place] > highest else best
        highest = max(highest, values[place])
    return best
