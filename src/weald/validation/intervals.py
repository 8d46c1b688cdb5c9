"""Calibrate prediction intervals on the headline test, and measure what they really cover."""

import numpy as np

from weald.errors import WealdError
from weald.forest.forest import Forest
from weald.forest.quantiles import calibrated, conformal_quantile, predict_interval
from weald.model.records import Intervals
from weald.options.table import COVERAGE
from weald.validation.cross_validation import OutOfFold
from weald.validation.runs import Run
from weald.validation.splits import HOLD_OUT, OUT_OF_BAG, ROW_FOLDS


def calibrate_intervals(
    run: Run, tests: dict[str, OutOfFold], threads: int
) -> tuple[Forest, Intervals]:
    """The calibrated forest, and its coverage in each of `tests`, which has the headline first."""
    forest, data, basis = run.forest, run.fitted.data, next(iter(tests.values()), None)
    # A hold-out only judges the calibration, and folds of single rows add nothing to the bags.
    if basis and basis.splits.method in (HOLD_OUT, OUT_OF_BAG):
        basis = None
    if basis and basis.splits.method == ROW_FOLDS and run.oob:
        basis = None
    if basis is not None and basis.conformity is not None:
        forest = calibrated(forest, basis.conformity[run.trained[basis.rows]])
    elif not forest.has_out_of_bag_rows and not forest.settings.is_boosted:
        raise WealdError(
            "--interval needs rows that some trees did not see. Drop --no-bootstrap, or lower "
            "--sample-percent."
        )
    own_rows = "folds of the training rows" if forest.settings.is_boosted else "out-of-bag rows"
    calibration = basis.splits.name if basis else own_rows
    found = Intervals(
        nominal=COVERAGE, calibration=calibration, coverage={}, by_fold=[], width=None
    )
    for test, tested in tests.items():
        if tested.splits.method == HOLD_OUT:
            matrix, observed = data.matrix[tested.rows], data.target.observed[tested.rows]
            low, high = predict_interval(forest, matrix, COVERAGE, threads).T
            found["coverage"][test] = np.mean((low <= observed) & (observed <= high))
            found["width"] = np.mean(high - low)
        elif inside := _inside_by_fold(data.target.observed, tested, basis):
            if not found["coverage"]:
                found["by_fold"] = [fold.mean() for fold in inside]
            found["coverage"][test] = np.concatenate(inside).mean()
    return forest, found


def _inside_by_fold(y: np.ndarray, tested: OutOfFold, basis: OutOfFold | None) -> list[np.ndarray]:
    """Which rows of each fold lie inside intervals that were calibrated without that fold."""
    folds, inside = tested.folds, []
    if basis is None or basis.conformity is None or tested.conformity is None:
        covered = tested.covered
        return [] if covered is None else [covered[folds == fold] for fold in np.unique(folds)]
    for fold in np.unique(folds):
        mine, trained = folds == fold, tested.splits.training_rows(fold)
        others = np.sort(basis.conformity[trained[basis.rows]])
        if not len(others):
            continue
        # However far it is stretched, an interval ends at the responses that were trained on.
        observed = y[tested.rows[mine]]
        in_reach = (y[trained].min() <= observed) & (observed <= y[trained].max())
        inside.append(in_reach & (tested.conformity[mine] <= conformal_quantile(others, COVERAGE)))
    return inside
