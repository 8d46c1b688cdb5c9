"""The scores of predicted classes, from how often each was taken for each other."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from weald.tasks.scoring.records import ClassScore, Figures
from weald.tasks.scoring.weights import Weights

MOST_CLASSES_IN_A_MATRIX = 300


def agreement(actual: np.ndarray, called: np.ndarray, hits: np.ndarray) -> dict[str, np.ndarray]:
    """Figures from each class's observed, predicted and right rows, along the last axis."""
    rows, sensitivity = actual.sum(axis=-1), hits / actual
    accuracy, chance = hits.sum(axis=-1) / rows, (actual * called).sum(axis=-1) / rows**2
    figures = {
        "accuracy": accuracy,
        "balanced_accuracy": np.nanmean(sensitivity, axis=-1),
        "kappa": (accuracy - chance) / (1 - chance),
    }
    return figures | ({"tss": sensitivity.sum(axis=-1) - 1} if actual.shape[-1] == 2 else {})


@np.errstate(divide="ignore", invalid="ignore")
def score(
    observed: np.ndarray,
    predicted: np.ndarray,
    classes: Sequence[str],
    times: np.ndarray | int = 1,
    weights: Weights = None,
) -> Figures:
    """Score places among `classes`. Each observed and predicted pair stands for `times` rows.

    `weights` bear on the figures, but the matrix and each class's rows stay counts.
    """
    count, times = len(classes), np.broadcast_to(np.asarray(times, float), observed.shape)
    sizes = np.bincount(observed, times, count)
    weights = times if weights is None else times * weights / weights.mean()
    actual = np.bincount(observed, weights, count)
    called = np.bincount(predicted, weights, count)
    hits = np.bincount(observed, weights * (observed == predicted), count)
    rows = actual.sum()
    sensitivity, precision, f1 = hits / actual, hits / called, 2 * hits / (actual + called)
    accuracy = (rows - actual - called + 2 * hits) / rows
    mcc = (hits * rows - actual * called) / np.sqrt(
        actual * called * (rows - actual) * (called.sum() - called)
    )
    by_class: list[ClassScore] = [
        {
            "class": name,
            "rows": int(sizes[index]),
            "sensitivity": sensitivity[index],
            "precision": precision[index],
            "f1": f1[index],
            "accuracy": accuracy[index],
            "mcc": mcc[index],
        }
        for index, name in enumerate(classes)
    ]
    chance = np.sum(actual * called)
    spreads = (rows**2 - np.sum(actual**2)) * (called.sum() ** 2 - np.sum(called**2))
    return {
        **cast(Figures, agreement(actual, called, hits)),
        "baseline_accuracy": actual.max() / rows,
        "f1": float(np.nanmean(f1)),
        "mcc": (hits.sum() * rows - chance) / np.sqrt(spreads) if spreads else 0.0,
        "classes": by_class,
        "confusion_matrix": _confusion(observed * count + predicted, times, count),
    }


def _confusion(pairs: np.ndarray, times: np.ndarray, count: int) -> list[list[int]] | None:
    """The matrix, with a row for each observed class and a column for each predicted one."""
    if count > MOST_CLASSES_IN_A_MATRIX:
        return None
    return np.bincount(pairs, times, count**2).astype(np.int64).reshape(count, count).tolist()
