"""Squared error, and Gini impurity, which is the squared error of the classes' indicators."""

import math

from weald.engine.extensions.vectors import LANES, greater, lane_max, spread
from weald.engine.growth.columns.small_nodes import is_small
from weald.engine.growth.criteria.criterion import Criterion
from weald.engine.growth.criteria.sums import (
    keep_gains,
    side_sums,
    side_weights,
    sum_classes,
    sum_output,
)
from weald.engine.growth.cuts.scorer import Scorer
from weald.engine.growth.cuts.summing import FEW_ROWS
from weald.engine.growth.histogram import Histogram
from weald.engine.growth.node import Bag, Node, output_values
from weald.engine.growth.split import NO_GAIN
from weald.engine.jit import inline, lean_kernel

_LOPSIDED = 0.999
_WHOLE_PACKING = 2.0**16
_MOST_PACKED_WEIGHT = 2.0**22  # Beyond it, too few bits are left for the amounts.


@lean_kernel
def _summarise_classes(scorer: Scorer, bag: Bag, node: Node) -> bool:
    if sum_classes(bag, node):
        return True
    squares = 0.0
    for channel in range(node.n_channels):
        squares += node.totals[channel] * node.totals[channel]
    node.baseline = squares / node.weight
    node.impurity = node.weight - node.baseline
    node.fits_integers = bag.may_round and node.n_channels == 2 and is_small(node)
    return False


@lean_kernel
def _summarise_numbers(scorer: Scorer, bag: Bag, node: Node) -> bool:
    if sum_squares(bag, node):
        return True
    node.fits_integers = bag.may_round and node.n_channels == 1 and is_small(node)
    is_binned = node.size > FEW_ROWS and not node.fits_integers
    if not (is_binned and bag.has_whole_weights):
        return False
    has_whole_amounts = bag.targets.n_classes == 2 and node.offset == node.values[0]
    if has_whole_amounts and node.weight < _WHOLE_PACKING / 2 - 1:
        node.packing, node.is_countable = _WHOLE_PACKING, True
    elif node.weight < _MOST_PACKED_WEIGHT:
        # No sum of amounts can reach a quarter of this, by the Cauchy-Schwarz inequality.
        node.packing = 4 * math.sqrt(node.weight * (node.impurity + node.baseline))
    return False


@inline
def sum_squares(bag: Bag, node: Node) -> bool:
    """Squares are taken about one of the node's values, lest the target's offset drown them."""
    is_pure, all_squares, baseline = True, 0.0, 0.0
    for output in range(node.n_channels):
        values = output_values(bag, node, output)
        offset = values[0]
        for _ in range(2):
            squares, varies = sum_output(node, output, values, offset)
            total = node.totals[output]
            if total * total <= _LOPSIDED * squares * node.weight:
                break
            offset = node.centres[output]  # The first value lies too far from the mean to serve.
        is_pure &= not varies
        all_squares += squares
        baseline += total * total / node.weight
    node.baseline, node.impurity = baseline, max(0.0, all_squares - baseline)
    return is_pure


@lean_kernel
def _score_cuts(node: Node, direction: int, histogram: Histogram) -> float:
    best = spread(NO_GAIN)
    for slot in range(0, histogram.size, LANES):
        left_weight, right_weight = side_weights(node, histogram, slot)
        left_squares, right_squares = spread(0.0), spread(0.0)
        for channel in range(node.n_channels):
            left, right = side_sums(node, histogram, slot, channel)
            left_squares += left * left
            right_squares += right * right
        score = left_squares * right_weight + right_squares * left_weight
        score /= left_weight * right_weight
        best = greater(keep_gains(node, direction, histogram, slot, score), best)
    return lane_max(best)


SQUARED_ERROR = Criterion(
    _summarise_numbers, score_cuts=_score_cuts, is_quadratic=True, scale_power=2
)
GINI = Criterion(
    _summarise_numbers, _summarise_classes, _score_cuts, is_quadratic=True, two_class_unit=2.0
)
