"""The target, the weights and the groups, checked and in the form that the engine takes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from weald import limits
from weald.engine.threads import slices
from weald.errors import WealdError
from weald.schema.columns import ARRAYS, Origin

_LABELS_AT_ONCE = 2**16


@dataclass(frozen=True)
class Target:
    values: np.ndarray  # (rows, outputs) of float64: numbers, or places among the classes.
    classes: tuple[np.ndarray, ...]  # For each output, sorted; empty for numbers.

    @property
    def task(self) -> str:
        return "classification" if self.classes else "regression"

    @property
    def known(self) -> np.ndarray:
        """The rows that have a target. Only a command's table may leave some blank."""
        return ~np.isnan(self.values[:, 0])

    @property
    def labels(self) -> np.ndarray:
        """The classes or numbers of the first output, as they were given."""
        return self.classes[0][self.values[:, 0].astype(int)] if self.classes else self.values[:, 0]

    def rows(self, chosen: Any) -> "Target":
        return replace(self, values=self.values[chosen])

    @property
    def single_classes(self) -> np.ndarray | None:
        return self.values[:, 0].astype(np.int64) if len(self.classes) == 1 else None

    def indicators(self) -> np.ndarray:
        """A column of 0 and 1 for each class of each output."""
        pairs = zip(self.values.T, self.classes, strict=True)
        columns = [places[:, None] == np.arange(len(kinds)) for places, kinds in pairs]
        return np.hstack(columns).astype(float)

    def responses(self) -> np.ndarray:
        """What the trees fit, with a row for each output, or for each class of several outputs."""
        if len(self.classes) < 2:
            return self.values.T
        pairs = zip(self.values.T, self.classes, strict=True)
        return np.concatenate([values == np.arange(len(kinds))[:, None] for values, kinds in pairs])

    def balancing_weights(self, weights: np.ndarray | None) -> np.ndarray:
        """What gives the classes of each output the same total weight."""
        factors = np.ones(len(self.values))
        for labels in self.values.T.astype(np.int64):
            totals = np.bincount(labels, weights)
            share = totals.sum() / np.count_nonzero(totals)
            factors *= np.divide(share, totals, np.zeros(len(totals)), where=totals > 0)[labels]
        return factors


def read_target(y: Any, n_rows: int, task: str, known: tuple[np.ndarray, ...] = ()) -> Target:
    """With `known` classes, other labels get the place -1."""
    outputs = np.asarray(y)
    if outputs.ndim not in (1, 2) or outputs.size == 0:
        raise WealdError(f"y must have one or two dimensions, not the shape {outputs.shape}.")
    outputs = outputs.reshape(len(outputs), -1)
    if task == "regression":
        return Target(_numbers(outputs, n_rows), ())
    values, classes = np.empty(outputs.shape), []
    for place, output in enumerate(outputs.T):
        kinds, numbers = number_labels(output, "y", n_rows)
        limits.refuse_above(limits.MAX_CLASSES, len(kinds), "classes", "Is the target a number?")
        if known:
            places = {label: number for number, label in enumerate(known[place].tolist())}
            numbers = np.array([places.get(label, -1) for label in kinds.tolist()])[numbers]
        values[:, place] = numbers
        classes.append(kinds)
    return Target(values, known or tuple(classes))


def number_labels(labels: Any, name: str, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct labels in order, and each row's place among them."""
    labels = np.asarray(labels)
    _check_length(name, labels, n_rows)
    if labels.dtype.kind in "OU":
        import pandas as pd

        first_seen, distinct = pd.factorize(labels)
        refuse_rows(first_seen < 0, f"{name} contains NaN or a blank")
        try:
            kinds, places = np.unique(distinct.astype(labels.dtype), return_inverse=True)
        except TypeError:
            raise WealdError(f"Unknown label type: {name} mixes text and numbers.") from None
        return kinds, places[first_seen]
    if labels.dtype.kind in "fmM":
        _refuse_non_finite(labels, f"Input {name}")
    kinds, places = np.unique(labels), np.empty(len(labels), np.int32)
    # `return_inverse` would sort every row, and one search would leave a large hole in the heap.
    for rows in slices(len(labels), _LABELS_AT_ONCE):
        places[rows] = np.searchsorted(kinds, labels[rows])
    return kinds, places


def read_weights(
    weights: Any, n_rows: int, name: str = "sample_weight", origin: Origin = ARRAYS
) -> np.ndarray | None:
    if weights is None:
        return None
    try:
        values = np.asarray(weights, np.float64)
    except (TypeError, ValueError) as error:
        raise WealdError(f"{name} needs a number in every row: {error}.") from None
    values = np.full(n_rows, values) if values.ndim == 0 else values
    _check_length(name, values, n_rows)
    _refuse_non_finite(values, name, origin)
    refuse_rows(values < 0, f"{name} is negative", origin)
    if not values.any():
        raise WealdError("Every sample weight is zero. Give at least one row a positive weight.")
    # Scores multiply three weights, which must stay in range. Their scale changes no split.
    values = values if 1e-30 < values.max() < 1e30 else values / values.max()
    return np.where(values < values.max() * 1e-60, 0.0, values)


def _numbers(outputs: np.ndarray, n_rows: int) -> np.ndarray:
    _check_length("y", outputs[:, 0], n_rows)
    if outputs.dtype.kind == "c":
        raise WealdError("Complex data not supported: y must be real.")
    try:
        values = np.array(outputs, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise WealdError(f"A regression needs a number in every row of y: {error}.") from None
    _refuse_non_finite(values, "Input y")
    return values


def _check_length(name: str, values: np.ndarray, n_rows: int) -> None:
    if values.shape != (n_rows,):
        raise WealdError(
            f"Found inconsistent numbers of samples: X has {n_rows} rows, "
            f"but {name} has the shape {values.shape}."
        )


def _refuse_non_finite(values: np.ndarray, name: str, origin: Origin = ARRAYS) -> None:
    refuse_rows(np.isnan(values), f"{name} contains NaN, a missing value,", origin)
    refuse_rows(np.isinf(values), f"{name} contains infinity", origin)


def refuse_rows(is_wrong: np.ndarray, fault: str, origin: Origin = ARRAYS) -> None:
    if is_wrong.any():
        where = f"In {origin.source}, " if origin.source else ""
        row = origin.row(np.argwhere(is_wrong)[0, 0])
        raise WealdError(f"{where}{fault} in {row}. Correct or drop that row.")
