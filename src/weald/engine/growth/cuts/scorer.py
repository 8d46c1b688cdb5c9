"""The kernels and the scratch through which the search asks a criterion about a node."""

from collections.abc import Callable
from typing import Self

import numpy as np

from weald.engine.extensions.spans import Ints, tail
from weald.engine.extensions.structs import Struct
from weald.engine.extensions.vectors import bit_length
from weald.engine.growth.histogram import MOST_BINS, Histogram
from weald.engine.growth.node import Bag, Node, Sample, position_of
from weald.engine.growth.split import Split
from weald.engine.jit import inline

_TIE = 1e-12
_TOP_LEVELS = 2  # These get the finest bins in any tree.
_FEWEST_BINS, _USUAL_BINS, _ROWS_PER_BIN = 64, 256, 4


class Picked(Struct):
    """Some of a node's rows."""

    count: int
    places: Ints
    codes: Ints


class Condensed(Sample):
    codes: Ints


class Scorer(Struct):
    """A criterion at work on one thread. `Criterion` describes the kernels that it brings."""

    summarise: Callable[[Self, Bag, Node], bool]
    rank: Callable[[Node, Split], None]
    # `(node, sample, codes, low, high, bar, split)`: give the split the best gain among the codes
    # from `low` to `high`, and also its cut if that gain is above `bar`.
    find_cut: Callable[[Self, Node, Sample, Ints, int, int, float, Split], None]
    refine: Callable[[Self, Node, Split], None]  # May renumber the codes, in the same order.
    try_codes: Callable[["Scorer", Node, float, Split, Split], bool]
    spare_codes: Ints
    # The rest serves only the criteria that work from sums.
    has_histogram: bool
    is_quadratic: bool  # The impurity is a sum of squares.
    add_cuts: Callable[[Sample, Histogram], None]
    score_cuts: Callable[[Node, int, Histogram], float]
    histogram: Histogram
    picked: Picked
    condensed: Condensed


@inline
def summarise_node(scorer: Scorer, bag: Bag, record: np.record, node_out: Node) -> bool:
    """Take a record's rows in hand, and let the criterion describe them. True if they are pure."""
    node, start, size = node_out, record.start, record.size
    node.position, node.size, node.rows = position_of(bag, start), size, tail(bag.rows, start)
    node.weights, node.values = tail(bag.weights, start), tail(bag.values, start)
    node.parts_perfectly, node.fits_integers, node.packing = size == 2, False, 0.0
    node.is_countable = False
    node.tolerance = 0.0  # A criterion may raise it to the rounding error of its scores.
    if scorer.summarise(scorer, bag, node):
        node.impurity = 0.0
        return True
    node.impurity = max(0.0, node.impurity)
    node.tolerance = max(node.tolerance, node.impurity * _TIE)
    node.max_bins = min(max(_FEWEST_BINS, 1 << bit_length(size // _ROWS_PER_BIN)), _USUAL_BINS)
    if record.depth < _TOP_LEVELS or bag.is_exact:
        node.max_bins = MOST_BINS
    return False
