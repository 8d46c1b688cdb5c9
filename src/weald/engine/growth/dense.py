"""Try one column of a dense matrix. Each kernel says whether the column varies in the node."""

import math

from weald.engine.encoding import COARSE, LEVELS, MISSING_CODE, RAW_LEVELS, value_at
from weald.engine.growth.workspace import Workspace
from weald.engine.jit import inline, lean_kernel
from weald.engine.machine.spans import Ints, tail
from weald.engine.machine.vectors import (
    LANES,
    first_lanes,
    greater,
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
    kind, codes = work.columns.kinds[column], work.node.codes
    if kind >= LEVELS:
        return work.try_categories(work)
    gather_codes(work, column, codes)
    if work.try_codes(work, 0.0):
        return True
    is_finer = kind == COARSE and work.look_at_values(work, codes[0], codes[0])
    return is_finer and work.try_codes(work, 0.0)


@inline
def gather_codes(work: Workspace, column: int, codes_out: Ints) -> None:
    source, rows = tail(work.columns.codes, column * work.columns.n_rows), work.rows
    for place in range(0, work.node.size, 4):  # Past the end lie other valid rows.
        codes_out[place], codes_out[place + 1] = source[rows[place]], source[rows[place + 1]]
        codes_out[place + 2], codes_out[place + 3] = (
            source[rows[place + 2]],
            source[rows[place + 3]],
        )


@lean_kernel
def try_random_threshold(work: Workspace, column: int) -> bool:
    if work.columns.kinds[column] >= LEVELS:
        return work.try_categories(work)
    gather_sides(work, column)
    return work.try_codes(work, 0.0)


@inline
def gather_sides(work: Workspace, column: int) -> bool:
    """Code each row by its side of a random threshold, and say whether the known values vary."""
    columns, rows, values, size = work.columns, work.rows, work.values, work.node.size
    first = column * columns.n_rows
    if columns.is_double:
        doubles = tail(columns.doubles, first)
        for place in range(size):
            values[place] = doubles[rows[place]]
    else:
        singles = tail(columns.singles, first)
        for place in range(size):
            values[place] = singles[rows[place]]
    lowest, highest = spread(math.inf), spread(-math.inf)
    for place in range(0, size, LANES):
        lanes = select(first_lanes(size - place), load(values, place), math.nan)
        lowest, highest = lesser(lanes, lowest), greater(lanes, highest)
    low, high = lane_min(lowest), lane_max(highest)
    threshold, codes = draw_threshold(work, low, high), work.node.codes
    for place in range(0, size, LANES):
        lanes = load(values, place)
        side = select(lanes > threshold, spread(RIGHT_CODE), LEFT_CODE)
        store(codes, place, select(lanes == lanes, side, MISSING_CODE))
    return low < high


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
