"""Assemble the kernels and the scratch memory for one forest, and grow its trees."""

import math
import threading
from typing import Any

import numpy as np

from weald.engine.encoding import COARSE, Columns
from weald.engine.growth import dense, refinement, scores, search, splitting, summaries
from weald.engine.growth.categories import list_subset, try_categories
from weald.engine.growth.growing import grow
from weald.engine.growth.medians import search_medians, summarise_medians
from weald.engine.growth.options import CRITERIA, Criterion, Growth
from weald.engine.growth.packing import order_nodes, pack
from weald.engine.growth.pruning import prune
from weald.engine.growth.sorting import sort_keys
from weald.engine.growth.sparse import try_sparse_column
from weald.engine.growth.workspace import (
    NODE,
    PENDING,
    PLANE,
    Cut,
    Levels,
    Medians,
    Rules,
    Sample,
    Targets,
    Workspace,
)
from weald.engine.machine.vectors import LANES
from weald.engine.trees import Layout, Tree


class Grower:
    """Grows any tree of one forest, on any thread.

    `responses` has a row per output: class numbers, or numbers, or the indicators of the classes
    of several outputs. `n_outputs` counts the outputs as the user sees them.
    """

    def __init__(
        self,
        columns: Columns,
        levels: np.ndarray,
        responses: np.ndarray,
        n_outputs: int,
        layout: Layout,
        growth: Growth,
    ) -> None:
        criterion = CRITERIA[growth.criterion]
        self._columns, self._layout, self._growth = columns, layout, growth
        self._most_levels = int(levels.max())
        self._targets = _targets(responses, layout.n_classes, criterion)
        with np.errstate(over="ignore", under="ignore"):
            scale = np.float64(self._targets.scale) ** criterion.scale_power
        self._unit = float(np.clip(criterion.unit * scale / n_outputs, 1e-300, 1e300))
        self._rules = _rules(growth, criterion, self._unit)
        self._kernels = self._choose_kernels(criterion)
        self._local = threading.local()
        Workspace(**self._kernels)  # Compiles them on the caller's thread, where Ctrl-C is heard.

    def cancel(self) -> None:
        self._rules.cancelled[0] = 1

    def grow_tree(self, number: int, row_weights: np.ndarray) -> Tree:
        """`row_weights` are counts or float64 weights, and 0 for a row that is not in the bag."""
        work = getattr(self._local, "work", None) or self._new_workspace(4 * len(row_weights))
        subsets_size = grow(work, number, row_weights)
        if subsets_size > work.subsets_capacity:
            work = self._new_workspace(2 * subsets_size)
            grow(work, number, row_weights)
        if self._rules.cancelled[0]:
            raise InterruptedError
        if self._growth.max_leaves or self._growth.alpha:
            prune(work, self._growth.max_leaves or 0, self._growth.alpha / self._unit)
        n_nodes, n_values, depth = order_nodes(work)
        n_leaves = n_nodes // 2 + 1
        nodes = np.empty((n_nodes, 2), self._layout.word)
        values = np.empty((n_values, self._layout.width))
        statistics = np.empty(n_leaves - 1), np.empty(n_leaves, np.uint32), *np.empty((2, n_leaves))
        pack(work, nodes, values, *statistics)
        subsets = work.subsets[:subsets_size].copy()
        return Tree(nodes, values, subsets, *statistics, self._unit, depth, number)

    def _choose_kernels(self, criterion: Criterion) -> dict[str, Any]:
        """Only the kernels named here are compiled."""
        columns, by_class = self._columns, self._layout.n_classes
        kernels = {
            "summarise": summaries.summarise_classes if by_class else summaries.summarise_numbers,
            "choose_split": splitting.choose_split,
            "split": splitting.split,
            "try_codes": search.try_codes,
        }
        if columns.is_sparse:
            kernels["try_column"] = try_sparse_column
        elif self._growth.draws_thresholds:
            kernels["try_column"] = dense.try_random_threshold
        else:
            kernels["try_column"] = dense.try_ranked_column
        if criterion.uses_medians:
            kernels |= {"summarise_means": kernels["summarise"], "summarise": summarise_medians}
            kernels["search"] = search_medians
        else:
            score = scores.score_logarithms if criterion.is_logarithmic else scores.score_squares
            kernels |= {"search": search.search, "score_cuts": score, "refine": refinement.refine}
        if (columns.kinds == COARSE).any():
            kernels["look_at_values"] = refinement.look_at_values
        if self._most_levels:
            kernels |= {"try_categories": try_categories, "list_subset": list_subset}
        if self._most_levels or columns.is_sparse or criterion.uses_medians:
            kernels["sort"] = sort_keys
        return kernels

    def _new_workspace(self, subsets_capacity: int) -> Workspace:
        """Pages that a fit never touches cost nothing, so sizes are the worst case."""
        n_rows, n_columns = self._columns.n_rows, self._columns.n_columns
        n_planes = 0 if self._layout.n_classes else self._targets.n_outputs
        n_channels = self._layout.n_classes or n_planes
        half = n_rows + n_channels + LANES
        subsets_capacity = subsets_capacity if self._most_levels else 0

        def sample(**arrays: np.ndarray) -> Sample:
            return Sample(
                codes=_ints(half),
                amounts=_floats(half * max(1, n_planes)),
                stride=half if n_planes else 0,
                starts=_ints(n_channels),
                ends=_ints(n_channels),
                **arrays,
            )

        self._local.work = Workspace(
            columns=self._columns,
            targets=self._targets,
            rules=self._rules,
            half=half,
            bag_rows=_ints(2 * half),
            bag_weights=_floats(2 * half),
            bag_targets=_floats(2 * half),
            nodes=np.empty(2 * half, NODE),
            level_order=_ints(2 * half),
            pending=np.empty(half, PENDING),
            subsets=_ints(subsets_capacity),
            subsets_capacity=subsets_capacity,
            node=sample(counts=np.ones(half if self._growth.min_leaf > 1 else 0)),
            n_channels=n_planes,
            totals=_floats(n_channels),
            centres=_floats(n_channels),
            pool=_ints(n_columns),
            drawn_from=_ints(n_columns),
            constant_until=_ints(n_columns),
            trial=Cut(),
            best=Cut(),
            best_codes=_ints(half),
            spare_codes=_ints(half),
            values=_floats(half),
            tally=_floats((2 + n_channels) * PLANE),
            cuts=_ints(PLANE),
            gains=_floats(PLANE),
            few=sample(weights=_floats(half), counts=_floats(half)),
            picked=_ints(half),
            picked_codes=_ints(half),
            positions=_ints(n_rows),
            keys=np.zeros(half, np.int64),
            spare_keys=np.zeros(half, np.int64),
            digit_starts=_ints(257),
            **(
                {"levels": _levels(self._most_levels, half, n_channels)}
                if self._most_levels
                else {}
            ),
            **({"medians": _medians(half, n_channels)} if self._rules.reads_every_row else {}),
            **self._kernels,
        )
        return self._local.work


def _ints(size: int) -> np.ndarray:
    return np.zeros(size, np.int32)


def _floats(size: int) -> np.ndarray:
    return np.zeros(size)


def _levels(n_levels: int, half: int, n_channels: int) -> Levels:
    n_slots = min(n_levels + 1, half)
    n_cells = n_slots * n_channels + 1
    return Levels(
        slots=np.full(n_levels + 1, -1, np.int32),
        row_slots=_ints(half),
        cell_slots=_ints(n_cells),
        cell_sums=_floats(n_cells),
        cell_ends=_ints(n_channels + 1),
        direction=_floats(n_channels),
        **{name: _ints(n_slots) for name in ("present", "ranks")},
        **{name: _floats(n_slots) for name in ("weights", "sums", "scores")},
    )


def _medians(half: int, n_outputs: int) -> Medians:
    return Medians(
        places=_ints(half * n_outputs),
        **{name: _floats(half * n_outputs) for name in ("values", "weights")},
        **{name: _ints(half) for name in ("previous", "following")},
        **{name: _floats(half) for name in ("losses", "left_medians", "right_medians")},
    )


def _targets(responses: np.ndarray, n_classes: int, criterion: Criterion) -> Targets:
    values, scale = np.array(responses, np.float64, order="C"), 1.0
    if criterion.scale_power:  # A power of two changes no bits, and keeps squares in range.
        scale = math.ldexp(1.0, math.frexp(np.abs(values).max())[1] - 1)
        values /= scale
    n_rows = values.shape[1]
    order = np.argsort(responses[0].astype(np.uint16), kind="stable") if n_classes else None
    ranks = np.empty(values.shape if criterion.uses_medians else 0, np.int32)
    if criterion.uses_medians:
        np.put_along_axis(ranks, values.argsort(kind="stable"), np.arange(n_rows), axis=1)
    return Targets(
        n_classes=n_classes,
        n_outputs=len(values),
        values=values,
        scale=scale,
        ranks=ranks,
        order=np.arange(n_rows, dtype=np.int32) if order is None else order.astype(np.int32),
    )


def _rules(growth: Growth, criterion: Criterion, unit: float) -> Rules:
    # No tree with that many leaves is deeper than this.
    depth_limits = growth.max_depth, growth.max_leaves and growth.max_leaves - 1, 2**31
    return Rules(
        seed=growth.seed,
        max_depth=min(limit for limit in depth_limits if limit is not None),
        min_split=min(max(growth.min_split, 2 * growth.min_leaf), 2**31),
        min_leaf=min(growth.min_leaf, 2**31),
        min_weight_share=growth.min_weight_share,
        min_decrease=growth.min_decrease / unit,
        max_features=growth.max_features,
        columns_per_tree=growth.columns_per_tree,
        root_column=-1 if growth.root_column is None else growth.root_column,
        is_logarithmic=criterion.is_logarithmic,
        draws_thresholds=growth.draws_thresholds,
        reads_every_row=criterion.uses_medians,
        needs_positive_sums=criterion.needs_positive_sums,
        ranks_by_ratio=criterion.ranks_by_ratio,
        directions=growth.directions.astype(np.int32),
        cancelled=np.zeros(1, np.uint8),
    )
