"""How soon weald reaches the test score of fastforest's defaults, on the same frames.

fastforest grows fewer trees, on samples of the rows, so its time says nothing beside a full
forest's. Here weald adds trees under each of a few settings until it scores as well.
"""

import math
from argparse import Namespace
from functools import partial
from typing import Any

import fastforest

from benchmarks.libraries import make_forest
from benchmarks.tables import Table, load_table
from benchmarks.timing import best_time, header, row

_TREES = (8, 12, 16, 24, 32, 48, 64, 100, 150)
_SETTINGS: list[dict[str, Any]] = [
    {},
    {"kind": "ExtraTrees"},
    {"max_features": 0.6},
    {"max_features": 0.3, "min_samples_leaf": 3},
    {"max_features": 0.6, "min_samples_leaf": 2},
    {"max_features": 0.6, "min_samples_leaf": 5, "max_samples": 0.5},
    {"max_features": 0.3, "min_samples_leaf": 10, "max_samples": 0.5},
]


def run(options: Namespace) -> None:
    header("Table", "fastforest, s", "Its score", "weald, s", "Its score", "Ratio", "Settings")
    for table in map(load_table, options.tables):
        kind = fastforest.FastForestClassifier if table.is_classification else fastforest.FastForest
        their_time, wanted = best_time(partial(_score, kind(seed=0), table))
        reached = [_reach(table, wanted, each, options.threads) for each in _SETTINGS]
        time, score, settings = min(reached, key=lambda found: (found[0], -found[1]))
        scores = f"{wanted:.4f}", time, f"{score:.4f}"
        row(table.name, their_time, *scores, their_time / time, settings)


def _reach(
    table: Table, wanted: float, settings: dict[str, Any], threads: int
) -> tuple[float, float, dict[str, Any]]:
    """The time, score and settings of the smallest such forest; an infinite time if none does."""
    for trees in _TREES:
        chosen = {"n_estimators": trees, **settings}
        forest = make_forest("weald", table.is_classification, threads, **chosen)
        if (score := _score(forest, table)) >= wanted:
            return best_time(partial(_score, forest, table))[0], score, chosen
    return math.inf, score, chosen


def _score(forest: Any, table: Table) -> float:
    """Fit, and predict the test rows."""
    train, test = table.split(table.frame)
    return table.score(forest.fit(train, table.split(table.target)[0]).predict(test))
