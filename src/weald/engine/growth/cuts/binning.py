"""The histogram of a large node: add its rows into bins, then take the running sums of the bins.

Additions to one bin wait for each other. So several columns are filled at once, and a bin that
holds most of the rows is skipped, and found by subtraction.
"""

from typing import Any

import numpy as np

from weald.engine.extensions.spans import Floats, Ints, stack_floats, stack_ints, tail, view_like
from weald.engine.extensions.vectors import (
    LANES,
    Vector,
    bit_length,
    count_lanes,
    first_lanes,
    lane_numbers,
    load,
    running_sum,
    select,
    spread,
    spread_last,
    store,
    store_chosen,
    to_elements,
    to_floats,
)
from weald.engine.growth.histogram import (
    COUNT_PLANE,
    FIRST_CHANNEL,
    PLANE,
    WEIGHT_PLANE,
    Histogram,
    strip_codes,
)
from weald.engine.growth.node import Sample
from weald.engine.jit import inline

_ROUNDER = 2.0**52 * 1.5
_ROWS_WORTH_SKIPPING = 24  # For each channel.
_CHUNK = 256  # Rows whose bins are worked out together.
_CHUNK_ROOM, _GROUP_ROOM = _CHUNK + LANES, 4 * _CHUNK
MOST_AT_ONCE = 4


@inline
def open_bins(sample: Sample, codes: Ints, strip: np.record, histogram: Histogram) -> None:
    """Choose the strip's bins, and empty them. A row's bin is `(code - low) >> shift`."""
    n_cuts, sums = strip.top - strip.low, tail(histogram.sums, strip.start)
    shift = strip.shift = max(0, bit_length(n_cuts) - bit_length(sample.max_bins - 1))
    strip.n_bins = (n_cuts >> shift) + 1
    strip.common = _common_bin(sample, codes, strip.low, shift)
    tallies = tail(histogram.tallies, strip.start)
    for slot in range(0, strip.n_bins, LANES):
        store(sums, WEIGHT_PLANE + slot, spread(0.0))
        if sample.counts_rows:
            store(sums, COUNT_PLANE + slot, spread(0.0))
        for plane in range(FIRST_CHANNEL, FIRST_CHANNEL + sample.n_channels * PLANE, PLANE):
            if sample.is_countable:
                store(tallies, plane + slot, spread(0))
            else:
                store(sums, plane + slot, spread(0.0))


@inline
def _common_bin(sample: Sample, codes: Ints, low: int, shift: int) -> int:
    """A bin that seems to hold most of a node's rows, or -1."""
    size = sample.size
    if sample.is_condensed or size < _ROWS_WORTH_SKIPPING * sample.n_channels:
        return -1
    first, middle, last = codes[0], codes[size >> 1], codes[size - 1]
    common = (max(min(first, last), min(max(first, last), middle)) - low) >> shift
    matches = count_lanes((load(codes, 0) - low) >> shift == common)
    matches += count_lanes((load(codes, size - LANES) - low) >> shift == common)
    return common if matches >= LANES + LANES // 4 else -1


@inline
def fill_bins(sample: Sample, group: Ints, width: int, histogram: Histogram) -> None:
    """Add the rows to the first `width` strips of `group`. One with a common bin comes alone."""
    has_runs = sample.stride == 0
    for plane in range(3 if has_runs else 2 + sample.n_channels):
        if plane == 0 and not (has_runs or sample.packing):
            source = sample.weights
        elif plane == 1 and sample.counts_rows:
            source = sample.counts
        elif plane >= 2:
            source = tail(sample.amounts, (plane - 2) * sample.stride)
        else:
            continue
        if plane >= 2 and sample.is_countable:
            _add_rows(sample, source, plane * PLANE, group, width, histogram, histogram.tallies)
        else:
            _add_rows(sample, source, plane * PLANE, group, width, histogram, histogram.sums)


@inline
def _add_rows(
    sample: Sample,
    source: Floats,
    plane: int,
    group: Ints,
    width: int,
    histogram: Histogram,
    bins_out: Any,
) -> None:
    """Add each row's amount in `source` to a plane; for classes, to that of the row's own."""
    slots, amounts = stack_ints(_GROUP_ROOM), view_like(stack_floats(_CHUNK_ROOM), bins_out)
    packing = sample.packing if plane == FIRST_CHANNEL else 0.0
    for start in range(0, sample.size, _CHUNK):
        count = min(_CHUNK, sample.size - start)
        for place in range(0, count, LANES):
            lanes = load(sample.weights, start + place) * packing + load(source, start + place)
            store(amounts, place, to_elements(amounts, lanes))
        for member in range(width):
            strip, codes = histogram.strips[group[member]], strip_codes(histogram, group[member])
            low, shift, first, common = strip.low, strip.shift, strip.start, strip.common
            if common < 0:
                for place in range(0, count, LANES):
                    bins = (load(codes, start + place) - low) >> shift
                    planes = _planes(sample, plane, start + place)
                    store(slots, member * _CHUNK + place, bins + first + planes)
                continue
            n_rare = 0
            for place in range(0, count, LANES):
                bins = (load(codes, start + place) - low) >> shift
                planes = _planes(sample, plane, start + place)
                is_rare = (bins != common) & first_lanes(count - place)
                store_chosen(slots, n_rare, is_rare, bins + first + planes)
                store_chosen(amounts, n_rare, is_rare, load(amounts, place))
                n_rare += count_lanes(is_rare)
            count = n_rare
        _add_chunk(amounts, slots, count, width, bins_out)


@inline
def _add_chunk(amounts: Any, slots: Ints, count: int, width: int, sums: Any) -> None:
    for place in range(count):
        amount = amounts[place]
        sums[slots[place]] += amount
        if width > 1:
            sums[slots[_CHUNK + place]] += amount
        if width > 2:
            sums[slots[2 * _CHUNK + place]] += amount
        if width > 3:
            sums[slots[3 * _CHUNK + place]] += amount


@inline
def _planes(sample: Sample, plane: int, place: int) -> Vector:
    by_class = sample.stride == 0 and plane == FIRST_CHANNEL
    return load(sample.planes, place) if by_class else spread(plane)


@inline
def close_bins(sample: Sample, strip: np.record, histogram: Histogram) -> None:
    """Take the running sums. Numbers have a plane of weights unless they are packed."""
    sums, n_bins, common = tail(histogram.sums, strip.start), strip.n_bins, strip.common
    if sample.counts_rows:
        _accumulate(
            tail(sums, COUNT_PLANE), n_bins, common, float(sample.size), tail(sums, COUNT_PLANE)
        )
    if sample.stride and not sample.packing:
        _accumulate(
            tail(sums, WEIGHT_PLANE), n_bins, common, sample.weight, tail(sums, WEIGHT_PLANE)
        )
    for channel in range(sample.n_channels):
        total = sample.totals[channel] + (channel == 0) * sample.packing * sample.weight
        plane = FIRST_CHANNEL + channel * PLANE
        if sample.is_countable:
            tallies = tail(histogram.tallies, strip.start + plane)
            _accumulate(tallies, n_bins, common, total, tail(sums, plane))
        else:
            _accumulate(tail(sums, plane), n_bins, common, total, tail(sums, plane))
    if sample.packing:
        for slot in range(0, n_bins, LANES):
            packed = load(sums, FIRST_CHANNEL + slot)
            weights = (packed * (1.0 / sample.packing) + _ROUNDER) - _ROUNDER
            store(sums, WEIGHT_PLANE + slot, weights)
            store(sums, FIRST_CHANNEL + slot, packed - weights * sample.packing)
    elif sample.stride == 0:
        for slot in range(0, n_bins, LANES):
            weights = spread(0.0)
            for channel in range(sample.n_channels):
                weights += load(sums, FIRST_CHANNEL + channel * PLANE + slot)
            store(sums, WEIGHT_PLANE + slot, weights)


@inline
def _accumulate(bins: Any, n_bins: int, skipped: int, total: float, sums_out: Floats) -> None:
    """Running sums, with whatever the bins lack of `total` in the bin that was skipped."""
    carried = to_elements(bins, spread(0.0))
    for slot in range(0, n_bins, LANES):
        within = running_sum(load(bins, slot))
        store(sums_out, slot, to_floats(within + carried))
        carried += spread_last(within)
    if skipped >= 0:
        for slot in range(skipped & -LANES, n_bins, LANES):
            rest = select(lane_numbers() >= skipped - slot, total - to_floats(carried), 0.0)
            store(sums_out, slot, load(sums_out, slot) + rest)
