"""Assemble the kernels and the scratch memory for one forest, and grow its trees."""

import math
import threading
from typing import Any

import numpy as np

from weald.engine.encoding import Columns
from weald.engine.growth import (
    choosing,
    dense,
    random_thresholds,
    refinement,
    scores,
    screening,
    search,
    splitting,
    summaries,
    tallies,
)
from weald.engine.growth.categories import list_subset, try_categories
from weald.engine.growth.growing import grow
from weald.engine.growth.medians import search_medians, summarise_medians
from weald.engine.growth.options import CRITERIA, Criterion, Growth
from weald.engine.growth.packing import count_levels, pack
from weald.engine.growth.pruning import prune
from weald.engine.growth.scratch import new_workspace
from weald.engine.growth.sorting import sort_keys
from weald.engine.growth.sparse import try_sparse_column
from weald.engine.growth.workspace import (
    Rules,
    Targets,
    Workspace,
)
from weald.engine.ranking import COARSE, LEVELS
from weald.engine.trees import Layout, Tree

_MANY_LEAVES = 10_000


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
        # The Gini impurity of two classes is twice the squared error of the second's indicator.
        is_indicator = layout.n_classes == 2 and not criterion.is_logarithmic
        has_runs = layout.n_classes > 0 and not is_indicator
        self._targets = _targets(responses, layout.n_classes, has_runs, criterion)
        with np.errstate(over="ignore", under="ignore"):
            scale = np.float64(self._targets.scale) ** criterion.scale_power * (1 + is_indicator)
        self._unit = float(np.clip(criterion.unit * scale / n_outputs, 1e-300, 1e300))
        self._rules = _rules(growth, criterion, self._unit, columns)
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
        n_nodes, n_values, depth = count_levels(work)
        n_leaves = n_nodes // 2 + 1
        nodes: np.ndarray = np.empty((n_nodes, 2), self._layout.word)
        values = np.empty((n_values, self._layout.width))
        gains, sizes = np.empty(n_leaves - 1), np.empty(n_leaves, np.uint32)
        weights, impurities = np.empty(n_leaves), np.empty(n_leaves)
        pack(work, nodes, values, gains, sizes, weights, impurities)
        if n_leaves > _MANY_LEAVES and not impurities.any():  # A sixth of a full tree's memory.
            impurities = np.broadcast_to(0.0, n_leaves)
        statistics = gains, sizes, weights, impurities
        subsets = work.subsets[:subsets_size].copy()
        return Tree(nodes, values, subsets, *statistics, self._unit, depth, number)

    def _choose_kernels(self, criterion: Criterion) -> dict[str, Any]:
        """Only the kernels named here are compiled."""
        columns, by_class = self._columns, self._targets.has_runs
        kernels = {
            "summarise": summaries.summarise_classes if by_class else summaries.summarise_numbers,
            "choose_split": choosing.choose_split,
            "split": splitting.split,
            "try_codes": search.try_codes,
        }
        if columns.reads_entries:
            kernels["try_column"] = try_sparse_column
        elif self._growth.draws_thresholds:
            kernels["try_column"] = random_thresholds.try_random_threshold
            kernels["screen"] = random_thresholds.screen_random_thresholds
        else:
            kernels["try_column"] = dense.try_ranked_column
            kernels["screen"] = screening.screen_ranks
        if criterion.uses_medians:
            kernels |= {"summarise_means": kernels["summarise"], "summarise": summarise_medians}
            kernels["search"] = search_medians
        else:
            score = scores.score_logarithms if criterion.is_logarithmic else scores.score_squares
            kernels |= {"search": search.search, "score_cuts": score, "refine": refinement.refine}
            kernels["tally_cuts"] = tallies.tally_cuts
        if columns.reads_entries or criterion.uses_medians or criterion.ranks_by_ratio:
            kernels["screen"] = choosing.try_each
        if (columns.kinds == COARSE).any():
            kernels["look_at_values"] = refinement.look_at_values
        if self._most_levels:
            kernels |= {"try_categories": try_categories, "list_subset": list_subset}
        if self._most_levels or columns.reads_entries or criterion.uses_medians:
            kernels["sort"] = sort_keys
        return kernels

    def _new_workspace(self, subsets_capacity: int) -> Workspace:
        self._local.work = new_workspace(
            self._columns,
            self._targets,
            self._rules,
            self._most_levels,
            subsets_capacity if self._most_levels else 0,
            self._kernels,
        )
        return self._local.work


def _targets(
    responses: np.ndarray, n_classes: int, has_runs: bool, criterion: Criterion
) -> Targets:
    values, scale = np.array(responses, np.float64, order="C"), 1.0
    if criterion.scale_power:  # A power of two changes no bits, and keeps squares in range.
        scale = math.ldexp(1.0, math.frexp(np.abs(values).max())[1] - 1)
        values /= scale
    n_rows = values.shape[1]
    order = np.argsort(responses[0].astype(np.uint16), kind="stable") if has_runs else None
    ranks = np.empty(values.shape if criterion.uses_medians else 0, np.int32)
    if criterion.uses_medians:
        np.put_along_axis(ranks, values.argsort(kind="stable"), np.arange(n_rows), axis=1)
    return Targets(
        n_classes=n_classes,
        has_runs=has_runs,
        n_outputs=len(values),
        values=values,
        scale=scale,
        ranks=ranks,
        order=np.arange(n_rows, dtype=np.int32) if order is None else order.astype(np.int32),
    )


def _rules(growth: Growth, criterion: Criterion, unit: float, columns: Columns) -> Rules:
    is_plain = (columns.kinds < LEVELS) & (columns.has_missing == 0) & (growth.directions == 0)
    # No tree with that many leaves is deeper than this.
    depth_limits = growth.max_depth, growth.max_leaves and growth.max_leaves - 1, 2**31
    return Rules(
        seed=growth.seed,
        max_depth=min(limit for limit in depth_limits if limit is not None),
        max_splits=min((growth.max_leaves or 1) - 1, 2**31),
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
        is_plain=is_plain.astype(np.uint8),
        cancelled=np.zeros(1, np.uint8),
    )
