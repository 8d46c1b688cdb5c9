"""Put the fitted model through its tests, and gather what is known of it."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from weald import progress
from weald.errors import WealdWarning
from weald.forest.fitting import Grow
from weald.importance.ranking import rank_variables
from weald.json_data import plain
from weald.model.applicability import Applicability, fit_applicability
from weald.model.diagnostics import Diagnostics
from weald.model.ranges import training_ranges
from weald.model.records import Score
from weald.model.trained_model import TrainedModel
from weald.options.table import FOLDS, Choosing, Extras, Settings, ValidationOptions
from weald.report.findings import find
from weald.report.kinds_of_test import TESTS
from weald.tasks.scoring import curves
from weald.tasks.scoring.suitability import as_probabilities
from weald.training.design import Timeline
from weald.training.training_set import TrainingSet
from weald.validation import characteristics
from weald.validation.choosing.chooser import Chooser
from weald.validation.cross_validation import CrossValidator, OutOfFold
from weald.validation.dependence import partial_dependence
from weald.validation.forward import forward_splits, timeline_of
from weald.validation.intervals import calibrate_intervals
from weald.validation.presence_validation import PresenceValidator, around_presences
from weald.validation.row_results import row_results
from weald.validation.runs import Run, fit_median_run, holdout_percent
from weald.validation.scoring import score_out_of_bag, score_parts, score_test
from weald.validation.spatial import (
    errors_by_square,
    region_splits,
    residual_autocorrelation,
    spatial_splits,
    why_no_spatial_folds,
)
from weald.validation.splits import Splits, deal_folds

# Above this many rows, the tests that only stand beside the headline use smaller forests.
MANY_ROWS = 20_000
TREES_BESIDE_THE_HEADLINE = 20
_DEPENDENCE_VARIABLES = 6


def fit_and_evaluate(
    data: TrainingSet,
    settings: Settings,
    validation: ValidationOptions,
    extras: Extras,
    threads: int,
    grow: Grow | None = None,
    given: Mapping[str, Any] | None = None,
    choosing: Choosing | None = None,
) -> tuple[TrainedModel, pd.DataFrame]:
    """The model with its diagnostics, and what it says of each row, which it does not keep.

    `given` has the fields of `settings` that the user set, which no choice may change.
    """
    validator = (
        PresenceValidator(data, threads, grow)
        if data.is_presence
        else CrossValidator(data, settings.task, threads, grow, validation)
    )
    settings = replace(settings, out_of_bag=True, quantiles=extras.interval)
    if settings.monotone and validator.classes and validator.positive is not None:
        settings = replace(settings, monotone_class=validator.positive)
        if validation.positive is None and validator.positive == 0:
            _warn_of_monotone_class(*validator.classes)
    given, choosing = given or {}, choosing or Choosing()
    if choosing.tune or choosing.select or given.get("model") == "best":
        validator.chooser = Chooser(validator, settings, given, choosing, validation)
    run, summaries, importances = fit_median_run(validator, settings, validation)
    data = run.validator.data
    skill_alone = partial(run.validator.skill_alone, run.forest.settings)
    importance = rank_variables(run.forest, run.permutation, importances, skill_alone)
    times = timeline_of(data, importance)
    tests = _run_tests(validator, run, validation, times)
    headline_test, headline = next(iter(tests.items()), ("training", None))
    spatial, classes = tests.get("spatial_validation"), validator.classes

    with progress.step("Summarising"):
        forest, intervals = run.forest, None
        if extras.interval:
            forest, intervals = calibrate_intervals(validator, run, tests)
        area = _fit_applicability(run.validator, run, spatial) if extras.applicability else None
        predicted = validator.predict(forest, data.matrix)
        leaders = [record["variable"] for record in importance[:_DEPENDENCE_VARIABLES]]
        oob_errors, oob_curve = (
            ([], [])
            if data.is_presence or validator.chooser
            else characteristics.out_of_bag_errors(forest, validator.observed[run.trained], classes)
        )
        curve_names = ["background", data.target] if data.is_presence else classes
        scores = _score_folds(validator, run, tests, times)
        facts, decision = data.facts(run.trained, validator.strata), validator.decision(run.forest)
        positive = decision.positive
        diagnostics = Diagnostics(
            seed=int(settings.seed),
            task="presence" if data.is_presence else settings.task,
            target=data.target,
            variables=list(data.schema.names),
            classes=classes,
            findings=[],
            data={**facts, "no_spatial_folds": why_no_spatial_folds(data)},
            model=characteristics.model_facts(
                forest, 0 if run.trained.all() else holdout_percent(validation)
            ),
            oob=score_out_of_bag(validator, run.oob, oob_errors) if run.oob else None,
            training=validator.score(run.trained, predicted[run.trained]),
            validation=scores.get("validation"),
            spatial_validation=scores.get("spatial_validation"),
            new_region=scores.get("new_region"),
            time_validation=scores.get("time_validation"),
            headline_test=headline_test,
            positive_class=classes[positive] if classes and positive is not None else None,
            threshold=decision.threshold,
            threshold_is_best=validator.fits_threshold,
            residual_autocorrelation=residual_autocorrelation(validator, headline),
            intervals=intervals,
            applicability={"threshold": area.threshold} if area else None,
            runs=summaries,
            oob_errors=oob_errors,
            oob_curve=oob_curve,
            importance=importance,
            partial_dependence=partial_dependence(
                forest,
                data.matrix_of(run.trained),
                leaders,
                curve_names,
                validator.threads,
                positive,
            ),
            ranges=training_ranges(data.matrix, data.schema, run.trained, data.locations),
            attribute_statistics=characteristics.attribute_records(forest),
            tuning=run.choice.tuning,
            selection=run.choice.selection,
            squares=errors_by_square(validator, tests),
        )
        if headline is not None:
            diagnostics = _with_curves(diagnostics, validator, headline)
        # The findings read the figures as they are stored, with None for an undefined one.
        diagnostics = replace(diagnostics, **plain(diagnostics.to_dict()))
        diagnostics = replace(diagnostics, findings=find(diagnostics))
        rows = row_results(validator, run, headline, predicted)
    forest = forest.without_training_data()
    model = TrainedModel(forest, data.target, diagnostics=diagnostics, applicability=area)
    return replace(model, decision=decision, is_presence=data.is_presence), rows


def _warn_of_monotone_class(rarer: str, later: str) -> None:
    """Other tools constrain the later class, such as "yes" or 1, which is the reverse."""
    message = (
        f"--monotone holds for the probability of {rarer!r}, since the rarer class is positive. "
        f"If you meant that of {later!r}, give --positive {later!r}."
    )
    warnings.warn(message, WealdWarning, stacklevel=2)


def _run_tests(
    validator: CrossValidator, run: Run, options: ValidationOptions, times: Timeline | None
) -> dict[str, OutOfFold]:
    """The predictions of every test that applies, the headline's first."""
    data, settings = validator.data, run.settings
    beside = settings
    if len(data) > MANY_ROWS:
        beside = settings.smaller(TREES_BESIDE_THE_HEADLINE)
    found = {"validation": run.validation, "oob": run.oob}

    def split(make: Callable[[CrossValidator], Splits | None]) -> Splits | None:
        return (
            around_presences(validator, make, settings.seed)
            if data.is_presence
            else make(validator)
        )

    if splits := split(partial(spatial_splits, seed=settings.seed, count=options.fold_count)):
        if run.validation and run.was_validated_on(splits.folds):
            splits.evidence["is_validation"] = True
            found["spatial_validation"] = replace(run.validation, splits=splits)
        else:
            chosen = beside if data.design.times or data.design.folds is not None else settings
            label = "Cross-validating in space"
            found["spatial_validation"] = validator.cross_validate(splits, chosen, label)
    if splits := split(partial(region_splits, seed=settings.seed)):
        found["new_region"] = validator.cross_validate(splits, beside, "Testing in new regions")
    if splits := forward_splits(times):
        chosen = settings if data.design.times else beside
        found["time_validation"] = validator.cross_validate(splits, chosen, "Testing on later rows")

    # The user's own design leads. Otherwise regions and periods never do.
    wanted = ["time_validation"] if data.design.times else []
    wanted += ["spatial_validation"] if data.design.folds is None else []
    leader = next((test for test in [*wanted, "validation", "oob"] if found.get(test)), None)
    if leader is None:
        leader = next((test for test in TESTS if found.get(test)), "training")
    return {test: tested for test in [leader, *TESTS] if (tested := found.get(test))}


def _score_folds(
    validator: CrossValidator, run: Run, tests: dict[str, OutOfFold], times: Timeline | None
) -> dict[str, Score]:
    scores: dict[str, Score] = {}
    for test in sorted(tests.keys() - {"oob"}, key=lambda test: test != "validation"):
        splits = tests[test].splits
        if splits.evidence.get("is_validation"):
            scores[test] = {**scores["validation"], "method": splits.method, **splits.evidence}
        else:
            scores[test] = score_test(validator, run, tests[test])
    if "new_region" in tests:
        scores["new_region"]["by_region"] = score_parts(validator, tests["new_region"])
    if forward := tests.get("time_validation"):
        scores["time_validation"]["by_period"] = score_parts(validator, forward, times)
    return scores


def _fit_applicability(
    validator: CrossValidator, run: Run, spatial: OutOfFold | None
) -> Applicability:
    data, seed = validator.data, run.forest.settings.seed
    if spatial is None:
        folds = deal_folds(data.units, None, FOLDS, np.random.default_rng(seed))
    else:
        folds = spatial.splits.folds
    matrix = data.matrix_of(run.trained)
    if not run.forest.needs_float64:  # As in prediction, or a training row would not match itself.
        matrix = matrix.astype(np.float32, copy=False)
    return fit_applicability(
        matrix, data.schema, run.importance, folds[run.trained], seed, validator.threads
    )


def _with_curves(found: Diagnostics, validator: CrossValidator, tested: OutOfFold) -> Diagnostics:
    observed, shares, positive = (
        validator.observed[tested.rows],
        tested.probabilities,
        validator.positive,
    )
    if found.is_presence:
        shares = as_probabilities(tested.predicted)
        return replace(found, roc=curves.roc_curves(observed, shares, ["", "Presences"], positive))
    if shares is None or validator.classes is None:
        return replace(found, calibration=curves.calibration_of_numbers(observed, tested.predicted))
    return replace(
        found,
        roc=curves.roc_curves(observed, shares, validator.classes, positive),
        calibration=curves.calibration_of_classes(observed, shares, positive),
    )
