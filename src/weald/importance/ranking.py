"""Which variables matter, and whether one of them gives the target away."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from weald import progress
from weald.forest.forest import Forest
from weald.importance.evidence import false_discovery_rates, weigh_evidence
from weald.importance.relevance import measure_relevance
from weald.importance.unseen_rows import UnseenRows
from weald.model.records import Figure, Importance

_MOST_ROWS = 10_000
_MOST_NODES_WEIGHED, _FEWEST_TREES_WEIGHED = 5_000_000, 20
# Boosted trees can number many thousands, and each tested row walks all of them.
_MOST_BOOSTED_WALKS, _FEWEST_ROWS = 10_000_000, 500
_FALSE_DISCOVERIES = 0.025
_VARIABLES_TRIED_ALONE = 3


class Permutation(NamedTuple):
    """By variable: the importance, its standard error, and whether it stands clear of noise."""

    mean: np.ndarray
    error: np.ndarray
    is_clear: np.ndarray


def measure_importance(
    forest: Forest,
    matrix: np.ndarray,
    y: np.ndarray,
    out_of_bag: bool,
    threads: int,
    groups: np.ndarray | None = None,
) -> Permutation | None:
    """On the forest's own rows, out of bag, or else on held-out rows. None if none can serve."""
    with progress.step("Measuring importance"):
        most_rows = _MOST_ROWS
        if forest.settings.is_boosted:
            most_rows = min(most_rows, max(_FEWEST_ROWS, _MOST_BOOSTED_WALKS // forest.n_trees))
        rows = UnseenRows.draw(forest, matrix, y, groups, out_of_bag, most_rows)
        if not len(rows):
            return None
        importance, error = measure_relevance(forest, rows, threads)
        n_trees = max(_FEWEST_TREES_WEIGHED, _MOST_NODES_WEIGHED // forest.ensemble.mean_nodes)
        rates = false_discovery_rates(weigh_evidence(forest, rows, threads, n_trees).p_values)
    return Permutation(importance, error, (rates <= _FALSE_DISCOVERIES) & (importance > 0))


def rank_variables(
    forest: Forest,
    permutation: Permutation | None,
    by_run: np.ndarray,
    skill_alone: Callable[[int], Figure],
) -> list[Importance]:
    """The most important variable comes first. `skill_alone` is asked of the leaders' columns."""
    impurity = forest.impurity_importance
    ranking = np.nan_to_num(permutation.mean) if permutation else impurity
    return [
        Importance(
            variable=forest.schema.names[column],
            permutation=permutation.mean[column] if permutation else None,
            permutation_std=permutation.error[column] if permutation else None,
            clear_of_noise=permutation.is_clear[column] if permutation else None,
            impurity=impurity[column],
            skill_alone=skill_alone(column) if rank < _VARIABLES_TRIED_ALONE else None,
            over_runs=_box(by_run[:, column]) if len(by_run) > 1 else None,
        )
        for rank, column in enumerate(np.lexsort((-impurity, -ranking)))
    ]


def _box(values: np.ndarray) -> dict[str, Figure]:
    names = ("min", "lower_quartile", "median", "upper_quartile", "max")
    return dict(zip(names, np.quantile(values, [0, 0.25, 0.5, 0.75, 1]), strict=True))
