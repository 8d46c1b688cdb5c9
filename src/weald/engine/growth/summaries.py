"""Describe the node in hand: its channels, weight, impurity and value. True means it is pure."""

import math

from weald.engine.growth.workspace import Workspace
from weald.engine.jit import inline, lean_kernel
from weald.engine.machine.spans import Floats, tail
from weald.engine.machine.vectors import (
    LANES,
    count_lanes,
    first_lanes,
    lane_bits,
    lane_sum,
    load,
    select,
    spread,
    store,
)


@inline
def enter_node(work: Workspace, start: int, size: int) -> bool:
    work.start, work.node.size = start, size
    work.rows = tail(work.bag_rows, start)
    work.node.weights = tail(work.bag_weights, start)
    return work.summarise(work)


@inline
def output_values(work: Workspace, output: int) -> Floats:
    """One output's values for the node's rows. Only the first output travels with the bag."""
    if output == 0:
        return tail(work.bag_targets, work.start)
    source = tail(work.targets.values, output * work.columns.n_rows)
    rows, values = work.rows, work.values
    for place in range(work.node.size):
        values[place] = source[rows[place]]
    return values


@lean_kernel
def summarise_classes(work: Workspace) -> bool:
    node, totals = work.node, work.totals
    labels, weights = tail(work.bag_targets, work.start), node.weights
    node.amounts = weights
    runs, place, weight, squares, label = 0, 0, 0.0, 0.0, 0.0
    while place < node.size:
        label, node.starts[runs], sums, taken = labels[place], place, spread(0.0), LANES
        while taken == LANES:
            in_run = (load(labels, place) == label) & first_lanes(node.size - place)
            sums += select(in_run, load(weights, place), 0.0)
            taken = count_lanes(in_run)
            place += taken
        node.ends[runs], totals[runs] = place, lane_sum(sums)
        weight += totals[runs]
        squares += totals[runs] * totals[runs]
        runs += 1
    work.n_channels, work.weight = runs, weight
    work.value = totals[runs - 1] / weight if label == work.targets.n_classes - 1 else 0.0
    if runs == 1:
        work.label, work.impurity = int(label), 0.0
        return True
    work.label = -1
    if work.rules.is_logarithmic:
        work.baseline = _log_score(work)
        work.impurity = -work.baseline
    else:
        work.baseline = squares / weight
        work.impurity = max(0.0, weight - work.baseline)
    return False


@lean_kernel
def summarise_numbers(work: Workspace) -> bool:
    """Squares are taken about the node's mean, so that no offset of the target drowns them."""
    node, is_logarithmic = work.node, work.rules.is_logarithmic
    size, weights = node.size, node.weights
    is_pure, impurity = True, 0.0
    for output in range(work.n_channels):
        values, amounts = output_values(work, output), tail(node.amounts, output * node.stride)
        node.ends[output] = size
        if size == 1:
            work.weight, work.centres[output] = weights[0], values[0]
            continue
        first, differs = values[0], 0
        weight, moment = spread(0.0), spread(0.0)
        for place in range(0, size, LANES):
            inside = first_lanes(size - place)
            lane_weights = select(inside, load(weights, place), 0.0)
            gaps = select(inside, load(values, place) - first, 0.0)
            weight += lane_weights
            moment += lane_weights * gaps
            differs |= lane_bits((gaps < 0.0) | (gaps > 0.0))
        is_pure &= differs == 0
        work.weight = lane_sum(weight)
        work.centres[output] = first + lane_sum(moment) / work.weight
        offset = 0.0 if is_logarithmic else work.centres[output]
        total, squares = spread(0.0), spread(0.0)
        for place in range(0, size, LANES):
            inside = first_lanes(size - place)
            gaps = select(inside, load(values, place) - offset, 0.0)
            weighted = select(inside, load(weights, place), 0.0) * gaps
            store(amounts, place, weighted)
            total += weighted
            squares += weighted * gaps
        work.totals[output], work.offset = lane_sum(total), offset
        if is_logarithmic:
            for place in range(size):
                if 0.0 < values[place] != 1.0:
                    impurity += amounts[place] * math.log(values[place])
        else:
            impurity += lane_sum(squares)
    work.value, work.label = work.centres[0], -1
    work.baseline = _log_score(work) if is_logarithmic and not is_pure else 0.0
    work.impurity = 0.0 if is_pure else max(0.0, impurity - work.baseline)
    return is_pure


@inline
def _log_score(work: Workspace) -> float:
    score = 0.0
    for channel in range(work.n_channels):
        total = work.totals[channel]
        if total > 0.0:
            score += total * math.log(total / work.weight)
    return score
