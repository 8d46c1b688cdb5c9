"""Test scores beside scikit-learn's, and the coverage of intervals, averaged over seeds."""

from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.libraries import make_forest
from benchmarks.tables import Table, load_table, public_names
from benchmarks.timing import header, row

_MANY_LEVELS = "1,000 levels with signal"


def run(options: Namespace) -> None:
    header("Table", "Seeds", "scikit-learn", "weald", "Native categories", "90% intervals cover")
    for name in [*public_names(), "classes2_10000x28", _MANY_LEVELS]:
        if options.only in name:
            n_train = _table(name, 0).n_train
            seeds = range(2 if n_train > 100_000 else 5 if n_train > 10_000 else 10)
            means = np.mean(
                [_scores(_table(name, seed), seed, options.threads) for seed in seeds], axis=0
            )
            row(name, len(seeds), *("" if np.isnan(mean) else f"{mean:.4f}" for mean in means))


def _scores(table: Table, seed: int, threads: int) -> list[float]:
    """Each seed has its own split. Intervals are those of the forest with native categories."""
    target, truth = table.split(table.target)

    def fit(library: str, rows: Any, **options: Any) -> tuple[Any, float]:
        forest = make_forest(
            library, table.is_classification, threads, random_state=seed, **options
        )
        train, test = table.split(rows)
        return forest, table.score(forest.fit(train, target).predict(test))

    numbers = table.numbers()
    scores = [fit(library, numbers)[1] for library in ("scikit-learn", "weald")]
    if table.frame.select_dtypes(exclude="number").empty:
        return [*scores, np.nan, np.nan]
    forest, native = fit("weald", table.frame, quantiles=not table.is_classification)
    if table.is_classification:
        return [*scores, native, np.nan]
    lower, upper = forest.predict_interval(table.split(table.frame)[1]).T
    return [*scores, native, np.mean((lower <= truth) & (truth <= upper))]


def _table(name: str, seed: int) -> Table:
    if name != _MANY_LEVELS:
        return load_table(name, seed)
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(20_000, 4))).add_prefix("x")
    levels = random.integers(0, 1000, len(frame))
    target = random.normal(size=1000)[levels] + frame["x0"] + random.normal(size=len(frame))
    return Table(name, False, frame.assign(level=levels.astype(str)), target.to_numpy())
