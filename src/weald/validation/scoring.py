"""From a test's predictions to its score, with its 95% ranges and its parts."""

import math
from dataclasses import replace
from typing import Any, cast

import numpy as np

from weald.model.records import Design, Figures, OutOfBagError, Part, Score
from weald.tasks.scoring.bounds import Growth, bounds
from weald.tasks.scoring.suitability import as_probabilities
from weald.training.design import Timeline
from weald.validation.cross_validation import CrossValidator, OutOfFold
from weald.validation.runs import Run
from weald.validation.splits import OUT_OF_BAG, unvalidated_classes

_PART_FIGURES = (
    "presences",
    "accuracy",
    "balanced_accuracy",
    "auc",
    "boyce",
    "r2",
    "rmse",
    "mae",
    "bias",
)
# Growth is measured on whole folds, until they hold this many rows and this share of them.
_GROWTH_ROWS = 1_000
_GROWTH_SHARE = 0.15


def score_test(validator: CrossValidator, run: Run, tested: OutOfFold) -> Score:
    """The score, with how it was got and the classes that it says nothing true about."""
    splits = tested.splits
    how = Design(method=splits.method, folds=len(np.unique(tested.folds)), trees=tested.trees)
    growth = _growth_with_rows(validator, run, tested) if splits.is_thinner else None
    score: Score = {**how, **_bounded(validator, tested, growth)}
    if validator.classes is not None:
        missed = unvalidated_classes(splits.folds, validator.observed)
        score["not_validated"] = [validator.classes[index] for index in missed]
    return {**score, **splits.evidence}


def score_out_of_bag(
    validator: CrossValidator, tested: OutOfFold, errors: list[OutOfBagError]
) -> Score:
    """A row is out of bag for only about a third of the trees, so all of them do better."""
    if not errors:
        return _bounded(validator, tested, None)
    half, whole = (_figures_of(each, validator.classes) for each in (errors[0], errors[-1]))
    # The excess error is inverse to the trees, so most of the last doubling's gain comes again.
    return _bounded(validator, tested, Growth(half, whole, doublings=1 - 1 / math.e))


def score_parts(
    validator: CrossValidator, tested: OutOfFold, times: Timeline | None = None
) -> list[Part]:
    parts = []
    for fold in np.unique(tested.folds):
        score = _figures(validator, tested.part(tested.folds == fold))
        number = fold + 1 if tested.splits.labels is None else tested.splits.labels[fold]
        part: dict[str, Any] = {"fold": number, "rows": score["rows"]}
        if times is not None:
            values = times.values[tested.splits.folds == fold]
            part |= {"start": values.min(), "end": values.max()}
        part |= {name: score.get(name) for name in _PART_FIGURES if name in score}
        parts.append(cast(Part, part))
    return parts


def _figures(validator: CrossValidator, tested: OutOfFold) -> Score:
    return validator.score(tested.rows, tested.predicted, tested.probabilities)


def _figures_of(record: OutOfBagError, classes: list[str] | None) -> dict[str, Any]:
    error = math.nan if record["error"] is None else record["error"]
    return {"accuracy": 1 - error} if classes else {"r2": record["r2"], "rmse": error**0.5}


def _bounded(validator: CrossValidator, tested: OutOfFold, growth: Growth | None) -> Score:
    score, observed = _figures(validator, tested), validator.observed[tested.rows]
    partitions = [each[tested.rows] for each in (validator.data.units, *tested.splits.blocks)]
    # Regions and periods hold the rows that shape each other's errors. Districts do for classes,
    # but two neighbours across a border share one large squared error.
    is_pooled = tested.splits.is_thinner or tested.splits.method == OUT_OF_BAG
    is_pooled |= "clusters" in tested.splits.evidence and validator.classes is None
    figures: Figures = score
    predicted, shares = tested.predicted, tested.probabilities
    if validator.data.is_presence:  # Its other figures are no sums over rows.
        figures, predicted, shares = {"auc": score["auc"]}, observed, as_probabilities(predicted)
    score["bounds"] = bounds(figures, observed, predicted, shares, partitions, growth, is_pooled)
    return score


def _growth_with_rows(validator: CrossValidator, run: Run, tested: OutOfFold) -> Growth | None:
    """Fit some folds again on half of their rows, to tell what more rows are worth."""
    data, splits, settings = validator.data, tested.splits, run.settings
    rng, folds = np.random.default_rng(settings.seed), np.unique(tested.folds)
    rows_per_fold = np.mean([splits.training_rows(fold).sum() for fold in folds])
    doublings = math.log2(run.trained.sum() / rows_per_fold)
    if doublings <= 0:
        return None
    units = data.places.units if "clusters" in splits.evidence and data.places else data.units
    # Where the folds' forests had fewer trees too, that gain is measured along with the rows'.
    trees = tested.trees if tested.trees == settings.n_trees else max(1, tested.trees // 2)
    settings = replace(settings.smaller(trees), quantiles=False)
    wanted, halves = max(_GROWTH_ROWS, _GROWTH_SHARE * len(tested.rows)), []
    for fold in folds:
        training = splits.training_rows(fold) & (rng.permutation(units.max() + 1) % 2 == 0)[units]
        rows = tested.rows[tested.folds == fold]
        if half := validator.test_fold(training, settings, splits, rows):
            halves.append(half)
        if sum(len(half.rows) for half in halves) >= wanted:
            break
    if not halves:
        return None
    at_half = OutOfFold.pooled(halves)
    at_whole = tested.part(np.isin(tested.rows, at_half.rows))
    return Growth(_figures(validator, at_half), _figures(validator, at_whole), doublings)
