"""Turn the grower's nodes into a compact tree."""

import math

import numpy as np

from weald.engine.encoding import LEVELS, value_at
from weald.engine.growth.summaries import enter_node
from weald.engine.growth.workspace import MISSING_RIGHT, MISSING_UNSEEN, Workspace
from weald.engine.jit import inline, lean_kernel
from weald.engine.machine.spans import Floats, span_of, tail
from weald.engine.machine.vectors import bit_length
from weald.engine.trees import make_link, order_key


@lean_kernel
def order_nodes(work: Workspace) -> tuple[int, int, int]:
    """List the nodes level by level. Returns their number, the rows of values, and the depth."""
    nodes, order = work.nodes, work.level_order
    order[0] = 0
    count, n_values, depth, level_end, place = 1, 0, 0, 1, 0
    while place < count:
        if place == level_end:
            depth, level_end = depth + 1, count
        record = nodes[order[place]]
        is_swapped = swaps_children(work, record)
        order[count], order[count + 1] = record.child + is_swapped, record.child + 1 - is_swapped
        count += 2 * (record.child > 0)
        n_values += (record.child == 0) & (record.label < 0)
        place += 1
    work.n_nodes = count
    return count, n_values, depth


@inline
def swaps_children(work: Workspace, record: np.record) -> bool:
    """A subset always lists the levels of the right child."""
    is_subset = work.columns.kinds[record.column if record.child else 0] >= LEVELS
    return is_subset and record.child > 0 and record.above > 0


@lean_kernel
def pack(
    work: Workspace,
    nodes_out: np.ndarray,
    values_out: np.ndarray,
    gains_out: np.ndarray,
    sizes_out: np.ndarray,
    weights_out: np.ndarray,
    impurities_out: np.ndarray,
) -> None:
    nodes, words, values = work.nodes, span_of(nodes_out), span_of(values_out)
    gains, sizes = span_of(gains_out), span_of(sizes_out)
    weights, impurities = span_of(weights_out), span_of(impurities_out)
    n_columns, n_classes = work.columns.n_columns, work.targets.n_classes
    bits, width = bit_length(n_columns), values_out.shape[1]
    n_splits, n_values = 0, 0
    for place in range(work.n_nodes):
        record = nodes[work.level_order[place]]
        if record.child == 0:
            leaf = place - n_splits
            sizes[leaf], weights[leaf], impurities[leaf] = (
                record.size,
                record.weight,
                record.impurity,
            )
            words[2 * place], words[2 * place + 1] = record.label, n_columns
            if record.label < 0:
                _write_values(work, record, tail(values, n_values * width), width)
                words[2 * place] = n_classes + n_values
                n_values += 1
            continue
        left, right = nodes[record.child], nodes[record.child + 1]
        gains[n_splits] = max(0.0, record.impurity - left.impurity - right.impurity)
        missing_right = record.missing == MISSING_RIGHT
        if record.missing == MISSING_UNSEEN:
            missing_right = right.weight >= left.weight
        is_subset = work.columns.kinds[record.column] >= LEVELS
        if is_subset:
            words[2 * place] = record.below
            missing_right ^= swaps_children(work, record)
        else:
            words[2 * place] = order_key(_threshold(work, record), nodes_out.itemsize == 8)
        distance = 2 * n_splits + 1 - place
        words[2 * place + 1] = make_link(distance, is_subset, missing_right, record.column, bits)
        n_splits += 1


@inline
def _threshold(work: Workspace, record: np.record) -> float:
    below = value_at(work.columns, record.below, record.column)
    above = value_at(work.columns, record.above, record.column)
    if below != below or above != above:  # The missing values against the rest.
        return math.inf if below == below else -math.inf
    threshold = below / 2 + above / 2 if math.isnan(record.threshold) else record.threshold
    if not work.columns.is_double:
        # Round down, so that every float32 falls on the side where the exact threshold puts it.
        rounded = np.float32(threshold)
        is_over = rounded > threshold
        bits = rounded.view(np.int32)
        threshold = np.int32(bits + is_over * (1 if bits < 0 else -1)).view(np.float32)
    return threshold if below <= threshold < above else below


@inline
def _write_values(work: Workspace, record: np.record, values_out: Floats, width: int) -> None:
    targets = work.targets
    if width == 1:
        values_out[0] = record.value * targets.scale
    elif targets.n_classes == 2:
        values_out[0], values_out[1] = 1.0 - record.value, record.value
    elif targets.n_classes:
        for label in range(width):
            values_out[label] = 0.0
        for place in range(record.start, record.start + record.size):
            values_out[int(work.bag_targets[place])] += work.bag_weights[place]
        for label in range(width):
            values_out[label] /= record.weight
    else:
        enter_node(work, record.start, record.size)
        for output in range(width):
            values_out[output] = work.centres[output] * targets.scale
