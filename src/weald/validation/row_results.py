"""What the model and its tests say of each training row."""

from typing import Any

import numpy as np
import pandas as pd

from weald.tasks import outputs
from weald.validation.cross_validation import CrossValidator, OutOfFold
from weald.validation.runs import Run


def row_results(
    validator: CrossValidator, run: Run, headline: OutOfFold | None, fitted: np.ndarray
) -> pd.DataFrame:
    """`fitted` holds the saved model's predictions. A test is blank in rows that it left out."""
    labels, unseen = validator.labels, run.forest.out_of_bag
    counts, confidence = np.zeros(len(fitted), dtype=np.int32), np.full(len(fitted), np.nan)
    if unseen is not None:
        counts[run.trained] = unseen.counts
    if (oob := run.oob) and oob.probabilities is not None:
        confidence[oob.rows] = oob.probabilities[np.arange(len(oob.rows)), oob.predicted]
    columns = {
        outputs.PREDICTED: fitted if labels is None else labels[fitted],
        outputs.TRAINED: run.trained.astype(np.int32),
        outputs.OOB_PREDICTED: _predictions(validator, run.oob),
        outputs.OOB_COUNT: counts,
        **({} if labels is None else {outputs.OOB_CONFIDENCE: confidence}),
        **_probabilities(validator, run.oob, outputs.OOB_PROB),
        outputs.TEST_FOLD: _folds(headline, len(fitted)),
        outputs.TEST_PREDICTED: _predictions(validator, headline),
        **_probabilities(validator, headline, outputs.TEST_PROB),
    }
    if run.forest.settings.is_boosted or validator.chooser:  # It has no bags that are a test.
        columns = {name: each for name, each in columns.items() if not name.startswith("OOB_")}
    return pd.DataFrame(columns)


def _named(names: Any, rows: Any, places: Any, size: int) -> Any:
    """Each of `rows` gets the name at its place. A pandas array keeps its type beside blanks."""
    taken = np.full(size, -1)
    taken[rows] = places
    return pd.array(names).take(taken, allow_fill=True)


def _folds(tested: OutOfFold | None, size: int) -> Any:
    if tested is None:
        return _named([1], [], [], size)
    labels = tested.splits.labels
    names = np.arange(1, tested.folds.max() + 2) if labels is None else labels
    return _named(names, tested.rows, tested.folds, size)


def _predictions(validator: CrossValidator, tested: OutOfFold | None) -> Any:
    rows = tested.rows if tested else np.empty(0, dtype=np.intp)
    predicted = tested.predicted if tested else rows
    if validator.labels is not None:
        return _named(validator.labels, rows, predicted, len(validator.data))
    values = np.full(len(validator.data), np.nan)
    values[rows] = predicted
    return values


def _probabilities(
    validator: CrossValidator, tested: OutOfFold | None, prefix: str
) -> dict[str, np.ndarray]:
    classes = validator.classes or []
    shares = np.full((len(classes), len(validator.data)), np.nan)
    if tested and tested.probabilities is not None:
        shares[:, tested.rows] = tested.probabilities.T
    return {prefix + name: column for name, column in zip(classes, shares, strict=True)}
