"""A histogram: the candidate cuts of some columns, with the sums that a criterion scores them by.

Each column has a *strip* of slots. One with blanks has its cuts twice:

    start            middle           end
      | blanks right   | blanks left    | the next strip ...
"""

from typing import Annotated, Any

import numpy as np

from weald.engine.extensions.spans import Floats, Ints, tail
from weald.engine.extensions.structs import Struct
from weald.engine.extensions.vectors import LANES
from weald.engine.jit import inline

MOST_BINS = 1024
MOST_SLOTS, MOST_STRIPS = 2 * MOST_BINS, 128
# A histogram has a plane of sums for the weight, one for the count of rows, and one per channel.
PLANE = MOST_SLOTS + 2 * LANES
WEIGHT_PLANE, COUNT_PLANE, FIRST_CHANNEL = 0, PLANE, 2 * PLANE

STRIP = np.dtype(
    [
        ("low", np.int32),  # The range of the codes that are not blank.
        ("high", np.int32),
        ("top", np.int32),  # The code that stands in for blanks, or else `high`.
        ("shift", np.int32),  # Its cuts are the edges of bins of 2**shift codes.
        ("start", np.int32),
        ("middle", np.int32),
        ("common", np.int32),  # A bin that holds most rows, or -1.
        ("n_bins", np.int32),
    ]
)


class Histogram(Struct):
    """Cumulative: each slot holds a cut, and the sums of the rows on its left."""

    n_strips: int
    strips: Annotated[Any, STRIP]
    ends: Ints  # By strip: the slot after its last.
    codes: Ints  # A code for each strip and row.
    stride: int  # From one strip's codes to the next one's.
    size: int
    cuts: Ints  # By slot.
    sums: Floats  # Plane by plane.
    gains: Floats
    tallies: Ints  # The bins of a countable sample's channels, in the places of their sums.


def new_histogram(n_channels: int) -> Histogram:
    sizes = {"strips": MOST_STRIPS, "ends": MOST_STRIPS + LANES, "codes": 0}
    n_sums = FIRST_CHANNEL + n_channels * PLANE
    return Histogram.allocate(PLANE, sums=n_sums, tallies=n_sums, **sizes)


@inline
def strip_codes(histogram: Histogram, index: int) -> Ints:
    return tail(histogram.codes, index * histogram.stride)


@inline
def set_range(strip: np.record, low: int, high: int) -> None:
    strip.low, strip.high, strip.top = low, high, high


@inline
def hold_one_column(histogram: Histogram, codes: Ints, low: int, high: int) -> None:
    histogram.n_strips, histogram.codes = 1, codes
    set_range(histogram.strips[0], low, high)
