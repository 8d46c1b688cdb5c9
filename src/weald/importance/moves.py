"""The kernel that finds a row's new leaf when one of its columns is taken from another row.

Only the columns on a row's path can matter, and only from the first node that reads them.
"""

from collections.abc import Callable
from typing import Self

import numpy as np

from weald.engine.extensions.spans import Ints, span_of, stack_ints, tail
from weald.engine.extensions.structs import Struct
from weald.engine.jit import inline, kernel
from weald.engine.prediction.descent import (
    BATCH,
    column_of,
    descend,
    is_leaf,
    slot_mask,
    step,
    tree_nodes,
)
from weald.engine.prediction.ensemble import Packed


class Moves(Struct):
    """The rows of one batch that a shuffle sent to another leaf. `tallies` has the subclasses."""

    add: Callable[[Self, Packed], None]
    tree: int
    column: int
    repeat: int
    count: int
    rows: Ints
    old: Ints  # The payloads of the leaves, before and after.
    new: Ints


@kernel
def shuffle_columns(
    forest: Packed, trees: tuple[int, int], keys: np.ndarray, donors: np.ndarray, moves: Moves
) -> None:
    """Shuffle each column in a range of trees, and let `moves` add up what that changes.

    Row `r` takes its value from row `donors[column, repeat, r]` of the keys; one entry on the
    first axis serves all columns.
    """
    n_columns, n_repeats, n_rows = forest.n_columns, donors.shape[1], donors.shape[2]
    second = (1 << forest.column_bits) * (keys.shape[1] > n_columns + 1)
    # For each column, the rows of the batch that read it, and the nodes where they first do.
    readers = np.empty((n_columns + 1, BATCH), np.int32)
    entries = np.empty_like(readers)
    n_readers = np.zeros(n_columns + 1, np.int32)
    batch = np.empty((BATCH, keys.shape[1]), keys.dtype)
    leaves, places = stack_ints(BATCH), stack_ints(BATCH)
    for tree in range(trees[0], trees[1]):
        nodes = tree_nodes(forest, tree, keys)
        for first in range(0, n_rows, BATCH):
            count = min(BATCH, n_rows - first)
            own, source = span_of(batch), tail(span_of(keys), first * keys.shape[1])
            for place in range(count * keys.shape[1]):
                own[place] = source[place]
            _trace(forest, tree, batch, count, readers, entries, n_readers, leaves)
            for column in range(n_columns):
                rows, starts = span_of(readers[column]), span_of(entries[column])
                size, n_readers[column] = n_readers[column], 0
                for repeat in range(n_repeats if size else 0):
                    given = tail(span_of(donors[column % len(donors), repeat]), first)
                    for index in range(size):
                        places[index], donor = starts[index], given[rows[index]]
                        batch[rows[index], column] = keys[donor, column]
                        batch[rows[index], column + second] = keys[donor, column + second]
                    descend(forest, tree, batch, rows, size, places)
                    n_moved = 0
                    for index in range(size):
                        old, new = nodes[2 * leaves[rows[index]]], nodes[2 * places[index]]
                        moves.rows[n_moved] = first + rows[index]
                        moves.old[n_moved], moves.new[n_moved] = old, new
                        n_moved += old != new
                    moves.tree, moves.column, moves.repeat = tree, column, repeat
                    moves.count = n_moved
                    moves.add(moves, forest)
                for index in range(size):
                    batch[rows[index], column] = keys[first + rows[index], column]
                    batch[rows[index], column + second] = keys[first + rows[index], column + second]


@inline
def _trace(
    forest: Packed,
    tree: int,
    keys: np.ndarray,
    count: int,
    readers_out: np.ndarray,
    entries_out: np.ndarray,
    n_readers_out: np.ndarray,
    leaves_out: Ints,
) -> None:
    nodes, subsets = tree_nodes(forest, tree, keys), forest.subsets[tree]
    mask, bits = slot_mask(forest, keys), forest.column_bits
    readers, entries, n_readers = span_of(readers_out), span_of(entries_out), span_of(n_readers_out)
    for index in range(count):
        node, row = 0, span_of(keys[index])
        while not is_leaf(nodes, node, bits):
            column = column_of(nodes, node, bits)
            size = n_readers[column]
            is_new = (size == 0) | (readers[column * BATCH + max(0, size - 1)] != index)
            place = column * BATCH + size if is_new else forest.n_columns * BATCH
            readers[place], entries[place], n_readers[column] = index, node, size + is_new
            node = step(forest, nodes, subsets, node, row, mask)
        leaves_out[index] = node
