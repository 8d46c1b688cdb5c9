"""Choose a node's split among randomly drawn columns, and carry it out."""

import math

from weald.engine.encoding import COARSE, LEVELS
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
    count_lanes,
    first_lanes,
    lane_max,
    lane_min,
    lane_numbers,
    load,
    select,
    spread,
)
from weald.engine.streams import draw_column

_TIE = 1e-12
_SMALL_BAG, _SMALL_NODE = 256, 128


@lean_kernel
def choose_split(work: Workspace) -> bool:
    """Leave the best cut in `work.trial` and its codes in the node, if any cut is good enough."""
    rules, node, pool = work.rules, work.node, work.pool
    work.best.score, work.tolerance = NO_GAIN, work.impurity * _TIE
    is_conspicuous = work.depth < 2 or work.bag_size <= _SMALL_BAG
    work.max_bins = MOST_BINS if is_conspicuous else 256 if node.size > _SMALL_NODE else 64
    perfect = math.inf if rules.ranks_by_ratio else work.impurity - work.tolerance
    if work.depth == 0 and rules.root_column >= 0:
        _try(work, rules.root_column)
    if work.best.score < 0.0:
        # As in scikit-learn, constant columns count as drawn, but one must vary.
        drawn, any_varies = 0, False
        while drawn < work.pool_size and (drawn < rules.max_features or not any_varies):
            work.drawn_from[drawn] = draw_column(work.key, drawn, pool, work.pool_size)
            any_varies |= _try(work, pool[drawn])
            drawn += 1
            if work.best.score >= perfect:
                break
        for draw in range(drawn - 1, -1, -1):
            place = work.drawn_from[draw]
            pool[draw], pool[place] = pool[place], pool[draw]
    if work.best.score < 0.0:
        return False
    work.trial, work.best = work.best, work.trial
    node.codes, work.best_codes = work.best_codes, node.codes
    if work.trial.shift:
        work.refine(work)
    return work.trial.gain + work.tolerance >= rules.min_decrease * work.nodes[0].weight


@inline
def _try(work: Workspace, column: int) -> bool:
    # Growth runs from left to right, so a node that starts before this mark descends from the one
    # that set it.
    if work.constant_until[column] > work.position:
        return False
    trial = work.trial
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
    _partition(work, n_left)
    if kind >= LEVELS:
        work.list_subset(work, index, trial.left_weight <= work.weight / 2)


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
    for place in range(size):
        goes_left = codes[place] <= cut
        to = right + ((left - right) & -goes_left)
        new_rows[to], new_weights[to], new_targets[to] = rows[place], weights[place], targets[place]
        left += goes_left
        right += 1 - goes_left
    if work.columns.is_sparse:
        for place in range(size):
            work.positions[new_rows[start + place]] = work.position + place
    first, second = work.nodes[work.n_nodes], work.nodes[work.n_nodes + 1]
    first.start, first.size = start, n_left
    second.start, second.size = start + n_left, size - n_left
    work.n_nodes += 2
