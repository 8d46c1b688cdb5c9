"""Fit the model that is saved. A run is one seed's split and forest; the median run is kept."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from weald import progress
from weald.forest.forest import Forest
from weald.importance.ranking import Permutation, measure_importance
from weald.model.records import Figures, RunSummary
from weald.options.table import Settings, ValidationOptions
from weald.tasks.scoring.metrics import merit
from weald.validation.cross_validation import Choice, CrossValidator, OutOfFold
from weald.validation.splits import (
    HOLD_OUT,
    NEVER_TESTED,
    ROW_FOLDS,
    Splits,
    deal_folds,
    draw_holdout,
    own_splits,
)

HOLDOUT = 10
FEWEST_ROWS_FOR_A_HOLDOUT = 2_000
FEWEST_GROUPS_FOR_A_HOLDOUT = 100
_RUN_FIGURES = ("accuracy", "f1", "mcc", "auc", "boyce", "r2", "rmse", "mae")


@dataclass(frozen=True, eq=False)
class Run:
    forest: Forest
    trained: np.ndarray
    """The mask of the rows that the forest was fitted on."""
    validation: OutOfFold | None
    oob: OutOfFold | None
    permutation: Permutation | None
    settings: Settings
    """As they were before any choice, which each fold makes anew."""
    choice: Choice
    validator: CrossValidator
    """It has just the forest's columns."""

    @property
    def importance(self) -> np.ndarray:
        return self.permutation.mean if self.permutation else self.forest.impurity_importance

    def was_validated_on(self, folds: np.ndarray) -> bool:
        return self.validation is not None and np.array_equal(self.validation.splits.folds, folds)


def fit_median_run(
    validator: CrossValidator, settings: Settings, options: ValidationOptions
) -> tuple[Run, list[RunSummary], np.ndarray]:
    """Make runs with consecutive seeds: the median one, and each one's summary and importance."""
    count, summaries, importances = options.runs, [], []
    label, total = ("Validation runs", count) if count > 1 else ("Training", None)
    with progress.step(label, total) as advance:
        for number in range(count):
            run = _fit_run(validator, replace(settings, seed=settings.seed + number), options)
            summaries.append(_summary(validator, run, number + 1))
            importances.append(dict(zip(run.forest.schema.names, run.importance, strict=True)))
            advance(1)
    merits = np.array([merit(summary) for summary in summaries], dtype=float)
    median = int(np.argsort(np.nan_to_num(merits, nan=-np.inf), kind="stable")[(count - 1) // 2])
    if median != count - 1:  # Repeating a run costs less than holding every forest in memory.
        run = _fit_run(validator, replace(settings, seed=settings.seed + median), options)
    summaries[median]["kept"] = True
    by_run = [[each.get(name, 0.0) for name in run.forest.schema.names] for each in importances]
    return run, summaries, np.array(by_run)


def holdout_percent(options: ValidationOptions) -> float:
    return HOLDOUT if options.holdout is None else options.holdout


def _validation_splits(
    validator: CrossValidator, options: ValidationOptions, seed: int
) -> Splits | None:
    """The user's folds; random folds where a hold-out would be mostly noise; or a hold-out."""
    data, rng = validator.data, np.random.default_rng(seed)
    if data.design.folds is not None:
        return own_splits(data.design.folds)
    # After a choice the bags are no test, and on few rows folds cost little.
    needs_folds = validator.chooser is not None and len(data) < FEWEST_ROWS_FOR_A_HOLDOUT
    if options.holdout == 0 and options.folds is None and not needs_folds:
        return None
    is_grouped = data.groups is not None or data.rows_are_polygons
    pooled = is_grouped and data.unit_count < FEWEST_GROUPS_FOR_A_HOLDOUT
    if not options.holdout:
        rows = int(data.y.sum()) if data.is_presence else len(data)
        pooled |= options.folds is not None or rows < FEWEST_ROWS_FOR_A_HOLDOUT
    if not pooled:
        folds = draw_holdout(data.units, validator.strata, holdout_percent(options) / 100, rng)
        return Splits("held-out rows", HOLD_OUT, folds)
    folds = deal_folds(data.units, validator.strata, options.fold_count, rng)
    words = ("grouped folds", "grouped k-fold") if is_grouped else ("random folds", ROW_FOLDS)
    return Splits(*words, folds, is_thinner=True)


def _fit_run(validator: CrossValidator, settings: Settings, options: ValidationOptions) -> Run:
    data, splits = validator.data, _validation_splits(validator, options, settings.seed)
    trained, validation = np.ones(len(data), dtype=bool), None
    if splits and splits.method == HOLD_OUT:
        trained = splits.folds == NEVER_TESTED
    settled, choice = validator.choose(trained, settings)
    forest = settled.fit(trained, choice.settings, choice.stopping)
    if splits and splits.method != HOLD_OUT:
        validation = validator.cross_validate(splits, settings, "Cross-validating")
    elif splits and not trained.all():
        validation = settled.test(forest, splits, np.flatnonzero(~trained))

    oob = settled.test_out_of_bag(forest, trained)
    permutation = _importance(settled, forest, trained, validation, oob is not None)
    if permutation and choice.columns and (oob or trained.all()):
        # Noise that was selected for its luck on these rows would pass for a driver. So each
        # variable must stand clear among all that it was selected from.
        whole = validator.fit(trained, settings)
        among_all = _importance(validator, whole, trained, validation, whole.has_out_of_bag_rows)
        places = data.schema.only(choice.columns)[1]
        is_clear = among_all.is_clear[places] if among_all else False
        permutation = permutation._replace(is_clear=permutation.is_clear & is_clear)
    oob = None if validator.chooser else oob  # Those rows made the choice.
    return Run(forest, trained, validation, oob, permutation, settings, choice, settled)


def _importance(
    validator: CrossValidator,
    forest: Forest,
    trained: np.ndarray,
    validation: OutOfFold | None,
    out_of_bag: bool,
) -> Permutation | None:
    data, settings, shuffled = validator.data, forest.settings, trained if out_of_bag else ~trained
    if validation and not shuffled.any():  # Every tree saw every row, so one fold stands in.
        shuffled = validation.splits.folds == validation.folds[0]
        drawn = settings.max_samples if settings.is_boosted else None
        forest = validator.fit(~shuffled, replace(settings, max_samples=drawn))
    if not shuffled.any():
        return None
    matrix, y, units = data.matrix_of(shuffled), data.y[shuffled], data.units[shuffled]
    return measure_importance(forest, matrix, y, out_of_bag, validator.threads, units)


def _summary(validator: CrossValidator, run: Run, number: int) -> RunSummary:
    """The figures of the hardest test that the run has."""
    if tested := run.validation or run.oob:
        test = "validation" if run.validation else "oob"
        score = validator.score(tested.rows, tested.predicted)
    else:
        predicted = validator.predict(run.forest, run.validator.data.matrix_of(run.trained))
        test, score = "training", validator.score(run.trained, predicted)
    figures = cast(Figures, {name: score.get(name) for name in _RUN_FIGURES if name in score})
    return {"run": number, "seed": run.forest.settings.seed, "test": test, **figures, "kept": False}
