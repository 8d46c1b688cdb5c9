"""The rule that sends a row to a node's child, and the form of splits on categories that it reads.

A row goes right where the node's test is below the row's key. Categories fit that rule in two ways:

    few levels    The key has the one bit of the row's code, and the test the bits that go left.
                  The test keeps only the key's bit, so that it is lower just where that is clear.
    many levels   The key is the code, and the test is above every code. The node stays marked as a
                  subset, and the row moves over to the right child if its code is listed there.

Code 0 is a missing value, so no column of categories needs a second key.
"""

from collections.abc import Sequence

import numpy as np

from weald.engine.extensions.spans import Ints, Longs, Words, span_of
from weald.engine.extensions.vectors import LANES, first_lanes, lane_bits, load
from weald.engine.jit import inline, lean_kernel
from weald.engine.threads import parallel_map
from weald.engine.trees import Layout, Tree

MASKED_CODES = 32
UNLISTED_CODE = 2**30
# The test of a listed subset: | 1 | its place | missing go right |
_LISTED = 2**31


@inline
def step_by_threshold(nodes: Words, node: int, row: Words, mask: int, bits: int) -> int:
    link = nodes[2 * node + 1]
    return node + (link >> (bits + 2)) + (nodes[2 * node] < row[link & mask])


@inline
def step_by_test(nodes: Words, node: int, row: Words, mask: int, bits: int, kept: Longs) -> int:
    """As by a threshold, where a column's tests keep the bits of `kept` and of the key."""
    link = nodes[2 * node + 1]
    key = row[link & mask]
    return node + (link >> (bits + 2)) + (nodes[2 * node] & (key | kept[link & mask]) < key)


@inline
def subset_place(test: int) -> int:
    return (test & (_LISTED - 1)) >> 1


@inline
def has_bit(subsets: Ints, test: int, code: int) -> int:
    """1 if the code goes right as a missing value, or by its bit in a subset that has bits."""
    place = subset_place(test)
    is_inside = code >> 5 < -subsets[place]
    word = subsets[place + 1 + (code >> 5) * is_inside]
    return ((word >> (code & 31)) & is_inside) | (test & (code == 0))


@inline
def is_in_list(subsets: Ints, test: int, code: int) -> bool:
    place = subset_place(test) + 1
    count = subsets[place - 1]
    while count > LANES:
        half = count >> 1
        place += half * (subsets[place + half] <= code)
        count -= half
    return lane_bits(first_lanes(count) & (load(subsets, place) == code)) != 0


@inline
def highest_code(subsets: Ints, test: int) -> int:
    """No code in the subset is higher."""
    count = subsets[subset_place(test)]
    return -32 * count - 1 if count < 0 else subsets[subset_place(test) + count]


def find_listed_columns(trees: Sequence[Tree], layout: Layout, threads: int) -> np.ndarray:
    """Whether each column has a subset that is too long for a mask."""
    bits, is_listed = layout.column_bits, np.zeros(layout.n_columns + 1, np.uint8)

    def mark(tree: Tree) -> None:
        _mark_listed(tree.nodes, tree.subsets, bits, is_listed)

    parallel_map(mark, [tree for tree in trees if len(tree.subsets)], threads)
    return is_listed


def routed(
    trees: Sequence[Tree], layout: Layout, is_listed: np.ndarray, threads: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each tree's nodes and subsets as this rule reads them."""
    bits, has_lists, padding = layout.column_bits, is_listed.any(), np.zeros(LANES, np.int32)

    def route(tree: Tree) -> tuple[np.ndarray, np.ndarray]:
        if len(tree.subsets) == 0:
            return tree.nodes, tree.subsets
        nodes = np.empty_like(tree.nodes)
        _write_tests(tree.nodes, tree.subsets, bits, is_listed, nodes)
        return nodes, np.concatenate([tree.subsets, padding]) if has_lists else tree.subsets

    return parallel_map(route, trees, threads)


@lean_kernel
def _mark_listed(stored: np.ndarray, lists: np.ndarray, bits: int, listed_out: np.ndarray) -> None:
    nodes, subsets, listed = span_of(stored), span_of(lists), span_of(listed_out)
    for node in range(len(stored)):
        link = nodes[2 * node + 1]
        is_subset = (link >> (bits + 1)) & 1
        column = link & ((1 << bits) - 1)
        # Few nodes get this far, so the branch is predicted and threads seldom write.
        if is_subset & ~listed[column] & (subsets[nodes[2 * node] * is_subset] != -1):
            listed[column] = 1


@lean_kernel
def _write_tests(
    stored: np.ndarray, lists: np.ndarray, bits: int, is_listed: np.ndarray, nodes_out: np.ndarray
) -> None:
    nodes, subsets, listed = span_of(stored), span_of(lists), span_of(is_listed)
    words = span_of(nodes_out)
    for node in range(len(stored)):
        test, link = nodes[2 * node], nodes[2 * node + 1]
        is_subset, missing_right = (link >> (bits + 1)) & 1, (link >> bits) & 1
        is_masked = is_subset & ~listed[link & ((1 << bits) - 1)]
        go_left = ~((subsets[(test + 1) * is_subset] & -2) | missing_right) & (2**MASKED_CODES - 1)
        as_subset = go_left if is_masked else _LISTED | test << 1 | missing_right
        words[2 * node] = as_subset if is_subset else test
        words[2 * node + 1] = link & ~((is_masked << 1 | is_subset) << bits)
