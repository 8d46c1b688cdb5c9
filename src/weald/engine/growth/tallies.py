"""Three ways to sum each channel on the left of a list of cuts. Each suits one shape of node."""

from weald.engine.growth.workspace import (
    COUNT_PLANE,
    FIRST_CHANNEL,
    PLANE,
    WEIGHT_PLANE,
    Sample,
    Workspace,
)
from weald.engine.jit import inline
from weald.engine.machine.spans import Floats, Ints, tail
from weald.engine.machine.vectors import (
    LANES,
    Vector,
    first_lanes,
    lane_sum,
    load,
    running_sum,
    select,
    spread,
    spread_last,
    store,
)


@inline
def tally_one_cut(work: Workspace, sample: Sample, cut: int, slot: int) -> None:
    """Sixteen rows at a time: for columns with very few values."""
    tally, codes, weight = tail(work.tally, slot), sample.codes, 0.0
    for channel in range(work.n_channels):
        amounts = tail(sample.amounts, channel * sample.stride)
        left = _sum_left(codes, amounts, sample.starts[channel], sample.ends[channel], cut)
        tally[FIRST_CHANNEL + channel * PLANE] = left
        weight += left
    if sample.stride:
        weight = _sum_left(codes, sample.weights, 0, sample.size, cut)
    tally[WEIGHT_PLANE] = weight
    if work.rules.min_leaf > 1:
        tally[COUNT_PLANE] = _sum_left(codes, sample.counts, 0, sample.size, cut)


@inline
def _sum_left(codes: Ints, amounts: Floats, start: int, end: int, cut: int) -> float:
    sums = spread(0.0)
    for place in range(start, end, LANES):
        is_left = (load(codes, place) <= cut) & first_lanes(end - place)
        sums = select(is_left, sums + load(amounts, place), sums)
    return lane_sum(sums)


@inline
def tally_sixteen_cuts(work: Workspace, sample: Sample, cuts: Vector, slot: int) -> None:
    """One row at a time against sixteen cuts: for small nodes, which then need no sort."""
    tally, codes, weight = tail(work.tally, slot), sample.codes, spread(0.0)
    if sample.stride:
        weights, amounts, left = sample.weights, sample.amounts, spread(0.0)
        for place in range(sample.size):
            is_left = cuts >= codes[place]
            weight = select(is_left, weight + weights[place], weight)
            left = select(is_left, left + amounts[place], left)
        store(tally, FIRST_CHANNEL, left)
    for channel in range(sample.stride > 0, work.n_channels):
        amounts = tail(sample.amounts, channel * sample.stride)
        left = _sums_left(codes, amounts, sample.starts[channel], sample.ends[channel], cuts)
        store(tally, FIRST_CHANNEL + channel * PLANE, left)
        if not sample.stride:
            weight += left
    store(tally, WEIGHT_PLANE, weight)
    if work.rules.min_leaf > 1:
        store(tally, COUNT_PLANE, _sums_left(codes, sample.counts, 0, sample.size, cuts))


@inline
def _sums_left(codes: Ints, amounts: Floats, start: int, end: int, cuts: Vector) -> Vector:
    sums = spread(0.0)
    for place in range(start, end):
        sums = select(cuts >= codes[place], sums + amounts[place], sums)
    return sums


@inline
def tally_bins(work: Workspace, sample: Sample, low: int, shift: int, n_bins: int) -> None:
    """A histogram over `(code - low) >> shift`, then its running sums."""
    tally, codes = work.tally, sample.codes
    counts_rows = work.rules.min_leaf > 1
    for plane in range(2 + work.n_channels):
        for slot in range(0, n_bins, LANES):
            store(tally, plane * PLANE + slot, spread(0.0))
    if sample.stride:
        weights, amounts = sample.weights, sample.amounts
        for place in range(sample.size):
            slot = (codes[place] - low) >> shift
            tally[WEIGHT_PLANE + slot] += weights[place]
            tally[FIRST_CHANNEL + slot] += amounts[place]
    for channel in range(sample.stride > 0, work.n_channels):
        amounts, bins = tail(sample.amounts, channel * sample.stride), _plane(work, channel)
        for place in range(sample.starts[channel], sample.ends[channel]):
            bins[(codes[place] - low) >> shift] += amounts[place]
    if counts_rows:
        counts = sample.counts
        for place in range(sample.size):
            tally[COUNT_PLANE + ((codes[place] - low) >> shift)] += counts[place]
        _accumulate(tail(tally, COUNT_PLANE), n_bins, tally, False)
    if sample.stride:
        _accumulate(tail(tally, WEIGHT_PLANE), n_bins, tally, False)
    for channel in range(work.n_channels):
        _accumulate(_plane(work, channel), n_bins, tally, sample.stride == 0)


@inline
def _plane(work: Workspace, channel: int) -> Floats:
    return tail(work.tally, FIRST_CHANNEL + channel * PLANE)


@inline
def _accumulate(bins: Floats, n_bins: int, tally: Floats, is_weight: bool) -> None:
    carried = spread(0.0)
    for slot in range(0, n_bins, LANES):
        within = running_sum(load(bins, slot))
        sums = within + carried
        carried += spread_last(within)
        store(bins, slot, sums)
        if is_weight:
            store(tally, WEIGHT_PLANE + slot, load(tally, WEIGHT_PLANE + slot) + sums)
