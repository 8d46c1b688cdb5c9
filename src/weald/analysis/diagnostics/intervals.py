"""Calibrates prediction intervals on the hardest folds, and measures what they really cover."""

import math

import numpy as np

from weald.analysis.diagnostics.result import Record, plain
from weald.analysis.diagnostics.runs import Run
from weald.analysis.diagnostics.trials import Bench, Trial
from weald.errors import WealdError
from weald.forest.forest import Forest
from weald.forest.quantiles import calibrated, predict_interval

COVERAGE = 0.9


def calibrate_intervals(bench: Bench, run: Run, spatial: Trial | None) -> tuple[Forest, Record]:
    """The forest with its intervals calibrated, and their coverage in each test."""
    forest, coverage = run.forest, {}
    pooled = run.trial if run.trained.all() else None
    if basis := spatial or pooled:
        assert basis.conformity is not None
        forest = calibrated(forest, basis.conformity[run.trained[basis.rows]])
        tests = {"spatial_validation": spatial, "validation": pooled}
        coverage = {test: _coverage(bench, trial, basis) for test, trial in tests.items() if trial}
    elif run.oob is None:
        raise WealdError(
            "--interval needs rows that some trees did not see. Drop --no-bootstrap, or lower "
            "--sample-percent."
        )
    width = None
    if not run.trained.all():
        matrix, observed = bench.data.matrix[~run.trained], bench.observed[~run.trained]
        low, high = predict_interval(forest, matrix, COVERAGE, threads=bench.threads).T
        coverage["validation"] = np.mean((low <= observed) & (observed <= high))
        width = np.mean(high - low)
    source = "spatial folds" if spatial else "grouped folds" if pooled else "out-of-bag rows"
    figures = {"nominal": COVERAGE, "calibration": source, "coverage": coverage, "width": width}
    return forest, plain(figures)


def _coverage(bench: Bench, trial: Trial, basis: Trial) -> float:
    """The share of rows inside intervals that were calibrated without their own fold."""
    assert trial.conformity is not None and basis.conformity is not None
    inside = np.empty(len(trial.rows), dtype=bool)
    folds = trial.folds[trial.rows]
    for fold in np.unique(folds):
        others = np.sort(basis.conformity[trial.folds[basis.rows] != fold])
        if not len(others):
            return math.nan
        limit = others[min(math.ceil(COVERAGE * (len(others) + 1)), len(others)) - 1]
        # However far it is stretched, an interval ends at the responses that were trained on.
        mine, trained = folds == fold, bench.observed[trial.folds != fold]
        observed = bench.observed[trial.rows[mine]]
        in_reach = (trained.min() <= observed) & (observed <= trained.max())
        inside[mine] = in_reach & (trial.conformity[mine] <= limit)
    return float(inside.mean())
