"""Try one column of a dense matrix. Each kernel says whether the column varies in the node."""

import math

from weald.engine.encoding import COARSE, LEVELS, MISSING_CODE, RAW_LEVELS, value_at
from weald.engine.growth.search import code_range, offer
from weald.engine.growth.workspace import Workspace
from weald.engine.jit import inline, lean_kernel
from weald.engine.machine.spans import tail
from weald.engine.machine.vectors import (
    LANES,
    first_lanes,
    greater,
    lane_bits,
    lane_max,
    lane_min,
    lesser,
    load,
    select,
    spread,
    store,
)
from weald.engine.streams import THRESHOLD_STREAM, random_bits, random_fraction

# The codes of the two sides of a random threshold.
LEFT_CODE, RIGHT_CODE = 1, 2


@lean_kernel
def try_ranked_column(work: Workspace, column: int) -> bool:
    columns, node, rows = work.columns, work.node, work.rows
    kind, codes = columns.kinds[column], node.codes
    if kind >= LEVELS:
        return work.try_categories(work)
    source = tail(columns.codes, column * columns.n_rows)
    for place in range(node.size):
        codes[place] = source[rows[place]]
    low, high = code_range(codes, node.size)
    if low == high:
        is_finer = kind == COARSE and low != MISSING_CODE and work.look_at_values(work, low, low)
        return is_finer and work.try_codes(work, 0.0)
    if low == MISSING_CODE:
        return work.try_codes(work, 0.0)
    offer(work, node, low, high, 0.0)
    return True


@lean_kernel
def try_random_threshold(work: Workspace, column: int) -> bool:
    columns, rows, values, size = work.columns, work.rows, work.values, work.node.size
    if columns.kinds[column] >= LEVELS:
        return work.try_categories(work)
    first = column * columns.n_rows
    if columns.is_double:
        doubles = tail(columns.doubles, first)
        for place in range(size):
            values[place] = doubles[rows[place]]
    else:
        singles = tail(columns.singles, first)
        for place in range(size):
            values[place] = singles[rows[place]]
    lowest, highest, missing = spread(math.inf), spread(-math.inf), 0
    for place in range(0, size, LANES):
        lanes = select(first_lanes(size - place), load(values, place), values[0])
        lowest, highest = lesser(lanes, lowest), greater(lanes, highest)
        missing |= lane_bits(lanes == lanes) ^ (2**LANES - 1)
    low, high = lane_min(lowest), lane_max(highest)
    if low >= high and not missing:
        return False
    threshold, codes = draw_threshold(work, low, high), work.node.codes
    for place in range(0, size, LANES):
        lanes = load(values, place)
        side = select(lanes > threshold, spread(RIGHT_CODE), LEFT_CODE)
        store(codes, place, select(lanes == lanes, side, MISSING_CODE))
    if missing:
        return work.try_codes(work, 0.0)
    offer(work, work.node, LEFT_CODE, RIGHT_CODE, 0.0)
    return True


@inline
def threshold_key(work: Workspace) -> int:
    return random_bits(random_bits(work.key, THRESHOLD_STREAM), work.trial.column)


@inline
def draw_threshold(work: Workspace, low: float, high: float) -> float:
    fraction = random_fraction(threshold_key(work), 0)
    threshold = low * (1 - fraction) + high * fraction
    work.trial.threshold = threshold if low <= threshold < high else low
    return work.trial.threshold


@inline
def level_code(work: Workspace, row: int, column: int) -> int:
    columns = work.columns
    if columns.kinds[column] != RAW_LEVELS:
        return columns.codes[column * columns.n_rows + row]
    level = value_at(columns, row, column)
    return int(level) + 1 if level == level else MISSING_CODE
