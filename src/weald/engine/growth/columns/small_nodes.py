"""Search a small node in 32-bit integers, at a quarter of the cost of a histogram in float64.

This serves the commonest nodes of the commonest forests: whole weights, and the squared error of
one number or of two classes. A row's amount, count and weight share one integer, so one compare
and one addition weigh a row against sixteen cuts. Gains are right to about five digits.
"""

import math

from weald.engine.extensions.spans import Bytes, Ints, tail
from weald.engine.extensions.structs import Struct
from weald.engine.extensions.vectors import (
    LANES,
    Vector,
    bit_length,
    first_lanes,
    lane_max,
    lane_min,
    lane_numbers,
    lane_sum,
    lesser,
    load,
    padded,
    select,
    spread,
    store,
    to_ints,
    to_singles,
)
from weald.engine.growth.node import Node
from weald.engine.growth.split import HIGHEST_CODE, NO_GAIN
from weald.engine.jit import inline
from weald.engine.ranking import MISSING_CODE

SMALL_NODE = 64
_MOST_WEIGHT = 255
_TIE = 1 + 2.0**-16
# A choice is one integer: | the column's place | blanks go left | the cut |
_CODE_BITS = 23
_BLANKS_LEFT = 1 << _CODE_BITS
_MIDDLE_CODE = 1 << (_CODE_BITS - 1)


class SmallRows(Struct):
    """Each row as one integer: | centred amount | 1, if leaves have a least size | weight |."""

    packed: Ints
    weight_bits: int
    low_bits: int  # Those below the amount.
    scale: float  # Of the amounts.


@inline
def is_small(node: Node) -> bool:
    return node.size <= SMALL_NODE and node.weight <= _MOST_WEIGHT and node.impurity > 1e-200


@inline
def pack_rows(node: Node, small_out: SmallRows) -> None:
    """Amounts are centred, so that a cut's gain follows from its left side. Padding is zero."""
    weight_bits = small_out.weight_bits = bit_length(int(node.weight))
    low_bits = small_out.low_bits = weight_bits + node.counts_rows * bit_length(node.size)
    scale = small_out.scale = (1 << (31 - low_bits)) / math.sqrt(node.weight * node.impurity)
    mean, one_row = node.totals[0] / node.weight, node.counts_rows << weight_bits
    for place in range(0, node.size, LANES):
        weights, in_channel = load(node.weights, place), lane_numbers() < node.ends[0] - place
        amounts = select(in_channel, load(node.amounts, place), 0.0) - weights * mean
        inside = first_lanes(node.size - place)
        lanes = to_ints(select(inside, amounts * scale, 0.0)) * (1 << low_bits)
        store(small_out.packed, place, select(inside, lanes + to_ints(weights) + one_row, 0))


@inline
def search_small_node(
    small: SmallRows, node: Node, all_codes: Ints, batch: Ints, count: int, has_missing: Bytes
) -> tuple[int, float, int, bool]:
    """The best of `count` columns: its place, gain and cut, and whether its blanks go left."""
    size, packed = node.size, small.packed
    best, choices = to_singles(spread(-1)), spread(0)
    for index in range(count):
        codes, blanks = tail(all_codes, index * padded(size)), spread(0)
        if has_missing[batch[index]]:
            for place in range(0, size, LANES):
                blanks += select(load(codes, place) == MISSING_CODE, load(packed, place), 0)
            blanks = spread(lane_sum(blanks))
        for first in range(0, size, LANES):
            cuts, even, odd = load(codes, first), spread(0), spread(0)
            for place in range(0, size, 4):
                even += select(cuts >= codes[place], spread(packed[place]), 0)
                odd += select(cuts >= codes[place + 1], spread(packed[place + 1]), 0)
                even += select(cuts >= codes[place + 2], spread(packed[place + 2]), 0)
                odd += select(cuts >= codes[place + 3], spread(packed[place + 3]), 0)
            sums, inside = even + odd, first_lanes(size - first)
            names = cuts + (index << (_CODE_BITS + 1))
            if has_missing[batch[index]]:
                scores = _scores(small, node, sums - blanks)
                is_better = inside & (scores > best * _TIE)
                best, choices = select(is_better, scores, best), select(is_better, names, choices)
                inside &= cuts > MISSING_CODE
            scores, names = _scores(small, node, sums), names + _BLANKS_LEFT
            is_better = inside & (scores > best * _TIE)
            best, choices = select(is_better, scores, best), select(is_better, names, choices)
    score = lane_max(best)
    choice = lane_min(select(best * _TIE >= score, choices, HIGHEST_CODE))
    gain = _as_gain(small, node, score * node.weight) if score >= 0 else NO_GAIN
    return choice >> (_CODE_BITS + 1), gain, choice & (_BLANKS_LEFT - 1), choice & _BLANKS_LEFT > 0


@inline
def _scores(small: SmallRows, node: Node, sums: Vector) -> Vector:
    """Of sixteen cuts with these sums on their left; negative for those that are not allowed."""
    weights, left = sums & ((1 << small.weight_bits) - 1), to_singles(sums >> small.low_bits)
    product = to_singles(weights) * to_singles(int(node.weight) - weights)
    if node.counts_rows:
        rows = (sums & ((1 << small.low_bits) - 1)) >> small.weight_bits
        product = select(lesser(rows, node.size - rows) >= node.min_leaf, product, 0.0)
    return select(product > 0, left * left / product, -2.0)


@inline
def _as_gain(small: SmallRows, node: Node, squares: float) -> float:
    return squares * node.n_channels / (small.scale * small.scale)


@inline
def order_levels(small: SmallRows, node: Node, codes: Ints, order_out: Ints) -> tuple[int, float]:
    """Code each row by its level's mean. Returns how many levels, and the gain of parting all."""
    size, packed, weight_mask = node.size, small.packed, (1 << small.weight_bits) - 1
    per_mean = 0.5 * _MIDDLE_CODE / (small.scale * math.sqrt(node.impurity))
    n_levels = squares = to_singles(spread(0))
    for first in range(0, size, LANES):
        levels, even, odd = load(codes, first), spread(0), spread(0)
        for place in range(0, size, 4):
            even += select(levels == codes[place], spread(packed[place]), 0)
            odd += select(levels == codes[place + 1], spread(packed[place + 1]), 0)
            even += select(levels == codes[place + 2], spread(packed[place + 2]), 0)
            odd += select(levels == codes[place + 3], spread(packed[place + 3]), 0)
        sums = select(first_lanes(size - first), even + odd, 1)
        inverses = 1.0 / to_singles(sums & weight_mask)
        means = to_singles(sums >> small.low_bits) * inverses
        own_weights = to_singles(load(packed, first) & weight_mask)
        n_levels += own_weights * inverses
        squares += own_weights * means * means
        store(order_out, first, to_ints(means * per_mean) + _MIDDLE_CODE)
    return int(lane_sum(n_levels) + 0.5), _as_gain(small, node, lane_sum(squares) * _TIE)
