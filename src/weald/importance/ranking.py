"""The importance that a report gives: each variable's, and whether it stands clear of noise."""

from typing import NamedTuple

import numpy as np

from weald import progress
from weald.forest.dataset import Dataset
from weald.forest.forest import Forest
from weald.importance.evidence import false_discovery_rates, weigh_evidence
from weald.importance.relevance import measure_relevance
from weald.importance.unseen_rows import UnseenRows

_MOST_ROWS = 10_000
_MOST_NODES_WEIGHED, _FEWEST_TREES_WEIGHED = 5_000_000, 20
# Boosted trees can number many thousands, and each tested row walks all of them.
_MOST_BOOSTED_WALKS, _FEWEST_ROWS = 10_000_000, 500
_FALSE_DISCOVERIES = 0.025


class Permutation(NamedTuple):
    """Each variable's importance, its standard error, and whether it stands clear of noise."""

    mean: np.ndarray
    error: np.ndarray
    is_clear: np.ndarray


def measure_importance(
    forest: Forest, data: Dataset, out_of_bag: bool, threads: int
) -> Permutation | None:
    """Measure importance out of bag, or else on held-out rows. None if no row can serve."""
    with progress.step("Measuring importance"):
        most_rows = _MOST_ROWS
        if forest.settings.is_boosted:
            most_rows = min(most_rows, max(_FEWEST_ROWS, _MOST_BOOSTED_WALKS // forest.n_trees))
        rows = UnseenRows.draw(forest, data, out_of_bag, most_rows)
        if not len(rows):
            return None
        importance, error = measure_relevance(forest, rows, threads)
        n_trees = max(_FEWEST_TREES_WEIGHED, _MOST_NODES_WEIGHED // forest.ensemble.mean_nodes)
        rates = false_discovery_rates(weigh_evidence(forest, rows, threads, n_trees).p_values)
    return Permutation(importance, error, (rates <= _FALSE_DISCOVERIES) & (importance > 0))
