"""The scores of predictions against observations. Every row counts once."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from weald.json_data import plain
from weald.model.records import ClassScore, Figure, Figures, Score
from weald.tasks.scoring import probabilities as of_probabilities

MOST_CLASSES_IN_A_MATRIX = 300


def score(
    observed: np.ndarray,
    predicted: np.ndarray,
    classes: Sequence[str] | None,
    probabilities: np.ndarray | None = None,
    positive: int | None = None,
) -> Score:
    """Score numbers, or indices into `classes`. A figure that is undefined is None."""
    with np.errstate(divide="ignore", invalid="ignore"):
        if classes is None:
            figures = _regression(observed.astype(float), predicted.astype(float))
        else:
            figures = classification(observed.astype(np.intp), predicted.astype(np.intp), classes)
    if probabilities is not None:
        figures |= of_probabilities.score(observed, probabilities, positive)
    found: Score = {"rows": len(observed), **figures}
    return plain(found)


def merit(figures: Figures) -> Figure:
    """The one figure by which scores are compared: accuracy, R², or a suitability's AUC."""
    if "boyce" in figures:
        return figures["auc"]
    return figures["accuracy"] if "accuracy" in figures else figures["r2"]


def skill(figures: Figures) -> Figure:
    """The share of a constant guess's error that the predictions remove."""
    if "r2" in figures:
        return figures["r2"]
    baseline = figures["baseline_accuracy"]
    return (figures["accuracy"] - baseline) / (1 - baseline) if baseline < 1 else None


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


def r2(mse: float, observed: np.ndarray) -> Figure:
    return 1 - mse / observed.var() if np.ptp(observed) else None


def _regression(observed: np.ndarray, predicted: np.ndarray) -> Figures:
    errors = predicted - observed
    mse = np.mean(errors**2)
    return {
        "r2": r2(mse, observed),
        "rmse": np.sqrt(mse),
        "mae": np.mean(np.abs(errors)),
        "mse": mse,
        "bias": errors.mean(),
        **_fitted_line(observed, predicted),
    }


def _fitted_line(observed: np.ndarray, predicted: np.ndarray) -> Figures:
    """The least-squares line of predicted on observed, and the t-test of its slope."""
    from scipy.special import stdtr

    across, up = observed - observed.mean(), predicted - predicted.mean()
    spread = np.sum(across**2) if np.ptp(observed) else np.float64(np.nan)
    slope = np.sum(across * up) / spread
    freedom = len(observed) - 2 if len(observed) > 2 else np.nan
    standard_error = np.sqrt(np.sum((up - slope * across) ** 2) / freedom / spread)
    return {
        "slope": slope,
        "intercept": predicted.mean() - slope * observed.mean(),
        "line_r2": slope**2 * spread / np.sum(up**2),
        "standard_error": standard_error,
        "p_value": 2 * stdtr(freedom, -np.abs(slope / standard_error)),
    }


@np.errstate(divide="ignore", invalid="ignore")
def classification(
    observed: np.ndarray, predicted: np.ndarray, classes: Sequence[str], times: np.ndarray | int = 1
) -> Figures:
    """Each pair of an observed and a predicted class stands for `times` rows."""
    count, weights = len(classes), np.broadcast_to(np.asarray(times, float), observed.shape)
    actual = np.bincount(observed, weights, count)
    called = np.bincount(predicted, weights, count)
    hits = np.bincount(observed, weights * (observed == predicted), count)
    rows = actual.sum()
    sensitivity, precision, f1 = hits / actual, hits / called, 2 * hits / (actual + called)
    accuracy = (rows - actual - called + 2 * hits) / rows
    mcc = (hits * rows - actual * called) / np.sqrt(
        actual * called * (rows - actual) * (rows - called)
    )
    by_class: list[ClassScore] = [
        {
            "class": name,
            "rows": int(actual[index]),
            "sensitivity": sensitivity[index],
            "precision": precision[index],
            "f1": f1[index],
            "accuracy": accuracy[index],
            "mcc": mcc[index],
        }
        for index, name in enumerate(classes)
    ]
    chance = np.sum(actual * called)
    spreads = (rows**2 - np.sum(actual**2)) * (rows**2 - np.sum(called**2))
    return {
        **cast(Figures, agreement(actual, called, hits)),
        "baseline_accuracy": actual.max() / rows,
        "f1": float(np.nanmean(f1)),
        "mcc": (hits.sum() * rows - chance) / np.sqrt(spreads) if spreads else 0.0,
        "classes": by_class,
        "confusion_matrix": _confusion(observed * count + predicted, weights, count),
    }


def _confusion(pairs: np.ndarray, weights: np.ndarray, count: int) -> list[list[int]] | None:
    """A row for each observed class, and a column for each predicted one."""
    if count > MOST_CLASSES_IN_A_MATRIX:
        return None
    return np.bincount(pairs, weights, count**2).astype(np.int64).reshape(count, count).tolist()
