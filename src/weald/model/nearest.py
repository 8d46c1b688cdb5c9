"""Distance to the nearest of many rows that mix numbers and categories.

A general k-d tree needs a column for each category, and visits rows one at a time. Here a
category stays one column, in which two rows that differ add both their costs to the squared
distance, and a leaf is a block of rows that is scanned with vector instructions.
"""

from typing import NamedTuple

import numpy as np

from weald.engine.jit import kernel
from weald.engine.threads import parallel_map, slices

_LEAF = 64
_QUERIES_PER_TASK = 2_048


class Points(NamedTuple):
    values: np.ndarray  # (rows, columns) of float32.
    costs: np.ndarray  # (rows, columns of categories) of float32.
    cost_places: np.ndarray  # Each column's place among the costs, or -1 for a number.

    def rows(self, chosen: np.ndarray | slice) -> "Points":
        return self._replace(values=self.values[chosen], costs=self.costs[chosen])


class RowIndex(NamedTuple):
    """A complete binary search tree of rows. The root is 1, and n has children 2n and 2n + 1."""

    lows: np.ndarray  # (nodes, columns): the box around a node's rows.
    highs: np.ndarray
    least_costs: np.ndarray  # (nodes, columns of categories)
    blocks: np.ndarray  # (leaves, columns, slots)
    costs: np.ndarray  # (leaves, columns of categories, slots)
    rows: np.ndarray  # (leaves, slots): the row in each slot. Rows repeat to fill the slots.


def index_rows(points: Points) -> RowIndex:
    """Build the search tree, by halving each node along the column in which it varies most."""
    count, is_category = len(points.values), points.cost_places >= 0
    depth = ((count - 1) // _LEAF).bit_length()
    slots = -(-count // (8 << depth)) * 8
    rows: np.ndarray = np.arange(slots << depth) % count
    for level in range(depth):
        rows = rows.reshape(1 << level, -1)
        sample = points.rows(rows[:, :: max(1, rows.shape[1] // 32)])
        spreads, codes = sample.values.var(axis=1), sample.values[..., is_category]
        spreads[:, is_category] = (sample.costs * (codes != np.roll(codes, 1, axis=1))).mean(axis=1)
        widest = points.values[rows, spreads.argmax(axis=1)[:, None]]
        rows = np.take_along_axis(rows, np.argpartition(widest, rows.shape[1] // 2, axis=1), axis=1)
    rows = rows.reshape(-1, slots)
    blocks, costs = (np.ascontiguousarray(each[rows].transpose(0, 2, 1)) for each in points[:2])
    lows = _up_the_tree(np.minimum, blocks.min(axis=2))
    highs = _up_the_tree(np.maximum, blocks.max(axis=2))
    return RowIndex(lows, highs, _up_the_tree(np.minimum, costs.min(axis=2)), blocks, costs, rows)


def nearest_distances(
    index: RowIndex, queries: Points, threads: int = 1, hidden: np.ndarray | None = None
) -> np.ndarray:
    """The distance from each query to the nearest indexed row that `hidden` does not mask."""
    handicaps = np.zeros(index.rows.shape, dtype=np.float32)
    if hidden is not None:
        handicaps[hidden[index.rows]] = np.inf
    squared = np.empty(len(queries.values), dtype=np.float32)

    def search(part: slice) -> None:
        _search(*index[:5], handicaps, *queries.rows(part), squared[part])

    parallel_map(search, slices(len(squared), _QUERIES_PER_TASK), threads)
    return np.sqrt(squared)


def _up_the_tree(combine: np.ufunc, leaves: np.ndarray) -> np.ndarray:
    levels = [leaves]
    while len(levels[0]) > 1:
        levels.insert(0, combine(levels[0][::2], levels[0][1::2]))
    return np.concatenate([levels[0], *levels])  # Node 0 is unused.


@kernel
def _search(
    lows: np.ndarray,
    highs: np.ndarray,
    least_costs: np.ndarray,
    blocks: np.ndarray,
    costs: np.ndarray,
    handicaps: np.ndarray,
    queries: np.ndarray,
    query_costs: np.ndarray,
    cost_places: np.ndarray,
    squared_out: np.ndarray,
) -> None:
    leaves, columns, slots = blocks.shape
    zero = np.float32(0)
    sums = np.empty(slots, np.float32)
    # The sums' bits sort as the sums do, and a minimum of integers compiles to vector code.
    sum_bits = sums.view(np.int32)
    waiting = np.empty(64, np.int64)
    bounds = np.empty(64, np.float32)
    for query in range(len(queries)):
        best = np.float32(np.inf)
        waiting[0], bounds[0], top = 1, zero, 1
        while top:
            top -= 1
            node = waiting[top]
            if bounds[top] >= best:
                continue
            if node >= leaves:
                leaf = np.uint64(node - leaves)
                for slot in range(slots):
                    sums[slot] = handicaps[leaf, slot]
                for column in range(columns):
                    value, place = queries[query, column], cost_places[column]
                    if place < 0:
                        for slot in range(slots):
                            step = blocks[leaf, column, slot] - value
                            sums[slot] += step * step
                        continue
                    own = query_costs[query, place]
                    for slot in range(slots):
                        both = own + costs[leaf, place, slot]
                        sums[slot] += zero if blocks[leaf, column, slot] == value else both
                least = sum_bits[0]
                for slot in range(slots):
                    least = min(least, sum_bits[slot])
                sum_bits[0] = least
                best = min(best, sums[0])
                continue
            left, right = np.uint64(2 * node), np.uint64(2 * node + 1)
            to_left = to_right = zero
            for column in range(columns):
                value, place = queries[query, column], cost_places[column]
                left_gap = max(lows[left, column] - value, value - highs[left, column], zero)
                right_gap = max(lows[right, column] - value, value - highs[right, column], zero)
                if place < 0:
                    to_left += left_gap * left_gap
                    to_right += right_gap * right_gap
                else:
                    own = query_costs[query, place]
                    to_left += own + least_costs[left, place] if left_gap else zero
                    to_right += own + least_costs[right, place] if right_gap else zero
            right_is_nearer = np.int64(to_right < to_left)
            waiting[top], bounds[top] = 2 * node + 1 - right_is_nearer, max(to_left, to_right)
            waiting[top + 1], bounds[top + 1] = 2 * node + right_is_nearer, min(to_left, to_right)
            top += 2
        squared_out[query] = best
