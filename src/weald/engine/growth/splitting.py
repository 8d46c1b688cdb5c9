"""Choose a node's split among randomly drawn columns, and carry it out."""

import math

from weald.engine.growth.small_nodes import is_small
from weald.engine.growth.tallies import FEW_ROWS, pack_amounts
from weald.engine.growth.workspace import (
    HIGHEST_CODE,
    MISSING_UNSEEN,
    MOST_BINS,
    NO_GAIN,
    Workspace,
)
from weald.engine.jit import inline, lean_kernel
from weald.engine.machine.spans import tail
from weald.engine.machine.vectors import (
    LANES,
    bit_length,
    count_lanes,
    first_lanes,
    lane_max,
    lane_min,
    lane_numbers,
    load,
    select,
    spread,
    store,
    store_chosen,
)
from weald.engine.ranking import COARSE, LEVELS
from weald.engine.streams import TURN_STREAM, draw_column, random_below

_TIE = 1e-12
_TOP_LEVELS = 2  # These get the finest bins in any tree.
_FEWEST_BINS, _USUAL_BINS, _ROWS_PER_BIN = 64, 256, 4


@lean_kernel
def choose_split(work: Workspace) -> bool:
    """Leave the best cut in `work.trial` and its codes in the node, if any cut is good enough."""
    rules, node, pool = work.rules, work.node, work.pool
    work.best.score, work.tolerance = NO_GAIN, work.impurity * _TIE
    work.max_bins = min(max(_FEWEST_BINS, 1 << bit_length(node.size // _ROWS_PER_BIN)), _USUAL_BINS)
    if work.depth < _TOP_LEVELS or work.is_finest:
        work.max_bins = MOST_BINS
    node.packing = 0.0
    if node.size > FEW_ROWS and work.can_pack and not is_small(work):
        pack_amounts(work)
    if work.depth == 0 and rules.root_column >= 0:
        _try(work, rules.root_column)
    if work.best.score < 0.0:
        n_drawn = rules.max_features if rules.max_features < work.pool_size else 0
        for draw in range(n_drawn):
            work.drawn_from[draw] = draw_column(work.key, draw, pool, work.pool_size)
        _search_drawn(work)
        # With no cut yet, look closely. Constant columns count as drawn, but one must vary.
        draw, any_varies = 0, False
        while work.best.score < 0.0 and draw < work.pool_size:
            if draw >= rules.max_features:
                if any_varies:
                    break
                work.drawn_from[draw] = draw_column(work.key, draw, pool, work.pool_size)
                n_drawn += 1
            any_varies |= _try(work, pool[draw])
            draw += 1
        for draw in range(n_drawn - 1, -1, -1):
            place = work.drawn_from[draw]
            pool[draw], pool[place] = pool[place], pool[draw]
    if work.best.score < 0.0:
        return False
    work.trial, work.best = work.best, work.trial
    node.codes = tail(work.best_codes, work.trial.place)
    if work.trial.shift:
        work.refine(work)
    return work.trial.gain + work.tolerance >= rules.min_decrease * work.nodes[0].weight


@inline
def _search_drawn(work: Workspace) -> None:
    """The first of equal columns wins, so the order is random even when all are drawn."""
    rules, count, n_plain, n_other = work.rules, work.rules.max_features, 0, 0
    place = random_below(work.key, TURN_STREAM, count)
    plain, other, pool, is_plain = work.plain_columns, work.other_columns, work.pool, rules.is_plain
    constant_until, position = work.constant_until, work.position
    for _ in range(count):
        column = pool[place]
        may_vary, is_screened = constant_until[column] <= position, is_plain[column]
        plain[n_plain] = other[n_other] = column
        n_plain += may_vary & is_screened
        n_other += may_vary & ~is_screened
        place = place + 1 if place + 1 < count else 0
    perfect = math.inf if rules.ranks_by_ratio else work.impurity - work.tolerance
    done = 0
    work.trial.direction = 0
    while done < n_plain and work.best.score < perfect:
        done += work.screen(work, done, n_plain - done)
    for place in range(n_other):
        if work.best.score >= perfect:
            break
        _try(work, work.other_columns[place])


@lean_kernel
def try_each(work: Workspace, first: int, count: int) -> int:
    """Stands in for screening where the matrix or the criterion rules that out."""
    _try(work, work.plain_columns[first])
    return 1


@inline
def _try(work: Workspace, column: int) -> bool:
    # Growth runs from left to right, so a node that starts before this mark descends from the one
    # that set it.
    if work.constant_until[column] > work.position:
        return False
    trial, work.node.codes = work.trial, work.codes
    trial.column, trial.missing, trial.threshold = column, MISSING_UNSEEN, math.nan
    trial.direction = work.rules.directions[column]
    varies = work.try_column(work, column)
    if not varies:
        work.constant_until[column] = work.position + work.node.size
    return varies


@lean_kernel
def split(work: Workspace, index: int) -> None:
    """Give the node two children, by the cut in `work.trial`."""
    record, trial, codes = work.nodes[index], work.trial, work.node.codes
    kind = work.columns.kinds[trial.column]
    while True:
        n_left, below, above = _find_neighbours(work)
        if kind != COARSE or not _hides_values(work, codes[below], codes[above]):
            break
        if not work.rules.reads_every_row:
            work.refine(work)
    record.child, record.column = work.n_nodes, trial.column
    record.missing, record.threshold = trial.missing, trial.threshold
    record.below, record.above = work.rows[below], work.rows[above]
    if (
        kind >= LEVELS and trial.left_weight <= work.weight / 2
    ):  # A subset's lighter side goes right.
        for place in range(0, work.node.size, LANES):
            store(codes, place, 0 - load(codes, place))
        n_left, trial.code = work.node.size - n_left, -trial.code - 1
    _partition(work, n_left)
    if kind >= LEVELS:
        work.list_subset(work, index)


@inline
def _find_neighbours(work: Workspace) -> tuple[int, int, int]:
    """How many rows go left, and the places of two that lie just below and above the cut."""
    codes, size, cut, n_left = work.node.codes, work.node.size, work.trial.code, 0
    lower, upper = spread(-HIGHEST_CODE), spread(HIGHEST_CODE)
    lower_place, upper_place = spread(0), spread(0)
    for place in range(0, size, LANES):
        lanes, inside = load(codes, place), first_lanes(size - place)
        is_left, places = inside & (lanes <= cut), lane_numbers() + place
        n_left += count_lanes(is_left)
        nearer = is_left & (lanes > lower)
        lower, lower_place = select(nearer, lanes, lower), select(nearer, places, lower_place)
        nearer = inside & (lanes > cut) & (lanes < upper)
        upper, upper_place = select(nearer, lanes, upper), select(nearer, places, upper_place)
    below = lane_max(select(lower == lane_max(lower), lower_place, 0))
    above = lane_max(select(upper == lane_min(upper), upper_place, 0))
    return n_left, below, above


@inline
def _hides_values(work: Workspace, below: int, above: int) -> bool:
    """Whether the coarse codes beside the cut merge different values, which are then set apart."""
    codes, size, sharing = work.node.codes, work.node.size, 0
    for place in range(0, size, LANES):
        lanes = load(codes, place)
        sharing += count_lanes(first_lanes(size - place) & (lanes >= below) & (lanes <= above))
    return sharing > 2 and work.look_at_values(work, below, above)


@inline
def _partition(work: Workspace, n_left: int) -> None:
    """Copy the node's rows to the bag's other half, in order and without a branch.

    this half   | a B c D E |      capitals go right
    other half  | a c B D E |
    """
    codes, size, cut = work.node.codes, work.node.size, work.trial.code
    start = work.position + (work.half if work.start < work.half else 0)
    rows, weights, targets = work.rows, work.node.weights, tail(work.bag_targets, work.start)
    new_rows, new_weights, new_targets = work.bag_rows, work.bag_weights, work.bag_targets
    left, right = start, start + n_left
    for place in range(0, size, LANES):
        lanes, inside = load(codes, place), first_lanes(size - place)
        to_left, to_right = inside & (lanes <= cut), inside & (lanes > cut)
        row, weight, target = load(rows, place), load(weights, place), load(targets, place)
        store_chosen(new_rows, left, to_left, row)
        store_chosen(new_rows, right, to_right, row)
        store_chosen(new_weights, left, to_left, weight)
        store_chosen(new_weights, right, to_right, weight)
        store_chosen(new_targets, left, to_left, target)
        store_chosen(new_targets, right, to_right, target)
        left, right = left + count_lanes(to_left), right + count_lanes(to_right)
    if work.columns.reads_entries:
        for place in range(size):
            work.positions[new_rows[start + place]] = work.position + place
    first, second = work.nodes[work.n_nodes], work.nodes[work.n_nodes + 1]
    first.start, first.size = start, n_left
    second.start, second.size = start + n_left, size - n_left
    first.depth = second.depth = work.depth + 1
    work.n_nodes += 2
