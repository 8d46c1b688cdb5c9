"""Which of two classes is looked for, and the best probability from which to predict it."""

from typing import Any

import numpy as np

from weald.errors import WealdError, listed
from weald.options.table import ValidationOptions
from weald.schema.categories import places_by_label
from weald.schema.labels import category_label
from weald.tasks.scoring.weights import Weights, of_rows

_EVEN = 0.5
_FOLDS = 10


def check_two_classes(options: ValidationOptions, instead: str) -> None:
    """Refuse the options for two classes, saying what the target is or has `instead`."""
    for flag, given in (("--positive", options.positive), ("--threshold", options.threshold)):
        if given is not None:
            raise WealdError(
                f"{flag} is for a target of two classes, and this one {instead}. Drop it."
            )


def positive_class(names: list[str], observed: np.ndarray, asked: Any) -> int:
    """The place of the class that was `asked` for, or else of the rarer, or the later of equals."""
    if asked is None:
        return int(2 * observed.sum() <= len(observed))
    if (place := places_by_label(names).get(category_label(asked))) is None:
        raise WealdError(
            f"--positive {category_label(asked)!r} is no class of the target. "
            f"Choose from {listed(names)}."
        )
    return place


def best(is_positive: np.ndarray, probability: np.ndarray, weights: Weights = None) -> float:
    """The threshold that gives these rows the highest TSS."""
    levels, places = np.unique(probability, return_inverse=True)
    if len(levels) < 2 or is_positive.all() or not is_positive.any():
        return _EVEN
    found, others = (
        np.bincount(places[rows], of_rows(weights, rows), minlength=len(levels)).cumsum()
        for rows in (is_positive, ~is_positive)
    )
    # The TSS of a cut above each level, in whole numbers if unweighted, so that ties are exact.
    merits = (others * found[-1] - found * others[-1])[:-1]
    cuts = np.flatnonzero(merits == merits.max())
    cut = cuts[len(cuts) // 2]
    return float(levels[cut : cut + 2].mean())


def folds(units: np.ndarray, seed: int) -> list[np.ndarray]:
    """Masks of whole units, each to be decided by a threshold that the others gave."""
    numbers = (np.random.default_rng(seed).permutation(units.max() + 1) % _FOLDS)[units]
    return [numbers == fold for fold in np.unique(numbers)]
