"""Cut a grown tree back, to a number of leaves or by cost and complexity."""

import heapq

import numpy as np

from weald.engine.growth.workspace import Workspace
from weald.engine.jit import inline, kernel

# A gain's grade is its logarithm, in quarters of a doubling.
GRADES = 2**13


@inline
def grade_of(gain: float) -> int:
    return np.float64(abs(gain)).view(np.int64) >> 50  # type: ignore[return-value]


@inline
def forget_splits(work: Workspace) -> None:
    work.least_grade, work.n_graded = 0, 0
    for grade in range(GRADES if work.rules.max_splits else 0):
        work.splits_by_grade[grade] = 0


@inline
def note_split(work: Workspace, grade: int) -> None:
    """Track the least grade that can still be among the splits that `max_leaves` keeps.

    Best-first growth takes splits in order of the least gain on their paths. So a node below that
    grade would be pruned whatever is grown later, and need not be searched.
    """
    if work.rules.max_splits and grade >= work.least_grade:
        counts = work.splits_by_grade
        counts[grade], work.n_graded = counts[grade] + 1, work.n_graded + 1
        while work.n_graded - counts[work.least_grade] >= work.rules.max_splits:
            work.n_graded -= counts[work.least_grade]
            work.least_grade += 1


@kernel
def prune(work: Workspace, max_leaves: int, alpha: float) -> None:
    """Zero turns either rule off."""
    _gather_leaves(work)
    if max_leaves:
        _keep_best_splits(work, max_leaves - 1)
    if alpha > 0.0:
        _keep_paying_splits(work, alpha * work.nodes[0].weight)
    _drop_orphans(work)


@kernel
def _drop_orphans(work: Workspace) -> None:
    for index in range(1, work.n_nodes):
        work.nodes[index].depth = -1
    for index in range(work.n_nodes):
        record = work.nodes[index]
        if record.child and record.depth >= 0:
            work.nodes[record.child].depth = work.nodes[record.child + 1].depth = record.depth + 1


@kernel
def _gather_leaves(work: Workspace) -> None:
    """Copy each leaf's rows to the bag's other half, so that every node finds all of its own."""
    for index in range(work.n_nodes):
        record = work.nodes[index]
        if record.child == 0:
            move = work.half if record.start < work.half else -work.half
            for place in range(record.start, record.start + record.size):
                work.bag_rows[place + move] = work.bag_rows[place]
                work.bag_weights[place + move] = work.bag_weights[place]
                work.bag_targets[place + move] = work.bag_targets[place]


@kernel
def _keep_best_splits(work: Workspace, n_splits: int) -> None:
    """The tree that best-first growth gives, as a node's split does not depend on its turn."""
    nodes, frontier = work.nodes, [(0.0, 0)]
    while frontier:
        record = nodes[heapq.heappop(frontier)[1]]
        if n_splits == 0:
            record.child = 0
        elif record.child:
            n_splits -= 1
            for index in range(record.child, record.child + 2):
                child = nodes[index].child
                rest = nodes[child].impurity + nodes[child + 1].impurity if child else np.inf
                heapq.heappush(frontier, (rest - nodes[index].impurity, index))


@kernel
def _keep_paying_splits(work: Workspace, leaf_cost: float) -> None:
    """The smallest subtree that minimises impurity plus `leaf_cost` for each leaf."""
    costs = np.empty(work.n_nodes)
    for index in range(work.n_nodes - 1, -1, -1):
        record = work.nodes[index]
        costs[index] = record.impurity + leaf_cost
        if record.child and costs[record.child] + costs[record.child + 1] < costs[index]:
            costs[index] = costs[record.child] + costs[record.child + 1]
        else:
            record.child = 0
