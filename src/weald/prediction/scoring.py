"""Score a prediction whose data holds the target. Only sums are kept, so batches add up."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from weald.data.features import Features
from weald.errors import WealdError
from weald.json_data import plain
from weald.model.records import Figures, Score
from weald.prediction.predictor import Predictor, Results
from weald.schema.categories import places_by_label, places_of
from weald.schema.numbers import as_floats, as_numbers
from weald.tasks.scoring import metrics
from weald.tasks.scoring.probabilities import Ranking, losses

# Two classes are ranked by their probability to five decimals, which bounds the memory.
_LEVELS = 100_000


@dataclass(eq=False)
class Tally:
    """The predicted rows against their true values. `+=` adds a part to the whole."""

    classes: list[str] | None
    rows: int = 0
    blank: int = 0
    unknown: int = 0
    """Rows of a class that training never saw, or whose number is none."""
    sums: Counter[str] = field(default_factory=Counter)
    mean: float = 0.0
    spread: float = 0.0
    """The sum of the true values' squared distances from their mean."""
    pairs: Counter[tuple[int, int]] = field(default_factory=Counter)
    levels: np.ndarray | None = None
    """The other rows and the positive ones, at each level of probability."""

    def __iadd__(self, part: "Tally") -> Self:
        rows, step = self.rows + part.rows, part.mean - self.mean
        self.spread += part.spread + step**2 * self.rows * part.rows / max(rows, 1)
        self.mean += step * part.rows / max(rows, 1)
        self.rows = rows
        self.blank += part.blank
        self.unknown += part.unknown
        self.sums.update(part.sums)
        self.pairs.update(part.pairs)
        if part.levels is not None:
            self.levels = part.levels + (0 if self.levels is None else self.levels)
        return self

    def add(self, truth: np.ndarray, results: Results, positive: int | None) -> None:
        """Add the rows whose `truth` is not NaN."""
        known = ~np.isnan(truth)
        if not known.any():
            return
        observed, predicted = truth[known], results.predicted[known]
        part, by_row = Tally(self.classes, len(observed)), {}
        if results.probabilities is None:
            part.mean, part.spread = observed.mean(), observed.var() * len(observed)
            errors = predicted - observed
            by_row = {"mse": errors**2, "mae": np.abs(errors), "bias": errors}
        else:
            observed, shares = observed.astype(np.intp), results.probabilities[known]
            by_row, width = losses(observed, shares), shares.shape[1]
            codes, counts = np.unique(observed * width + predicted, return_counts=True)
            pairs = [divmod(code, width) for code in codes.tolist()]
            part.pairs.update(dict(zip(pairs, counts.tolist(), strict=True)))
            if positive is not None:
                levels = np.rint(shares[:, positive] * _LEVELS).astype(np.intp)
                places = 2 * levels + (observed == positive)
                part.levels = np.bincount(places, minlength=2 * _LEVELS + 2).reshape(-1, 2).T
        if results.low is not None and results.high is not None:
            by_row["coverage"] = ((results.low <= truth) & (truth <= results.high))[known]
        part.sums.update({name: float(values.sum()) for name, values in by_row.items()})
        self += part

    @property
    def score(self) -> Score | None:
        if not self.rows:
            return None
        means: dict = {name: total / self.rows for name, total in self.sums.items()}
        if self.classes is None:
            means["r2"] = 1 - self.sums["mse"] / self.spread if self.spread else None
            means["rmse"] = means["mse"] ** 0.5
        else:
            means |= self._of_classes(self.classes)
        return plain(Score(rows=self.rows, **means))

    def _of_classes(self, classes: list[str]) -> Figures:
        observed, predicted = np.array(list(self.pairs)).T
        counts = np.array(list(self.pairs.values()))
        figures = metrics.classification(observed, predicted, classes, counts)
        if self.levels is not None and self.levels.any(axis=1).all():
            others, members = self.levels
            ranking = Ranking(np.empty(0), members, others)
            figures |= {"auc": ranking.auc, "average_precision": ranking.average_precision}
        return figures


def read_truth(
    predictor: Predictor, batch: Features, kept: np.ndarray
) -> tuple[np.ndarray, Tally] | None:
    """The `kept` rows' true numbers or places among the classes, and a count of those with none.

    None where the data lacks the target. Nothing in that column ever stops a prediction.
    """
    if predictor.model.is_presence:  # No column holds a true suitability.
        return None
    try:
        column = batch.frame[batch.spelling(predictor.model.target)]
    except WealdError:
        return None
    classes, column = list(predictor.names_of("class")) or None, column[kept]
    if classes is None:
        truth = _numbers(column, batch)
        is_filled = column.notna().to_numpy()
        if column.dtype.kind not in "biuf":
            is_filled = is_filled & (column.astype(str).str.strip() != "").to_numpy(bool)
        unknown = int(np.count_nonzero(np.isnan(truth) & is_filled))
    else:
        try:
            truth, is_new = places_of(column, places_by_label(classes))
        except TypeError:  # Cells such as lists are no labels.
            return None
        unknown = 0 if is_new is None else int(np.count_nonzero(is_new))
    return truth, Tally(classes, blank=int(np.isnan(truth).sum()) - unknown, unknown=unknown)


def _numbers(column: pd.Series, batch: Features) -> np.ndarray:
    try:
        numbers = as_numbers(column, batch.origin)
    except (WealdError, TypeError):
        numbers = pd.to_numeric(column.astype(str), errors="coerce")
    values = as_floats(numbers).astype(float)
    return np.where(np.isfinite(values) & (numbers.dtype.kind != "M"), values, np.nan)
