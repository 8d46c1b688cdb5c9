"""How probabilities become classes. Every prediction of a command's model passes through here."""

from typing import Any, NamedTuple

import numpy as np

from weald.errors import WealdError, listed
from weald.schema.categories import places_by_label
from weald.schema.labels import category_label

_EVEN = 0.5
_FOLDS = 10


class Decision(NamedTuple):
    """Without a threshold, the likeliest class wins."""

    positive: int | None = None
    """Of two classes, the place of the one that is looked for."""
    threshold: float | None = None
    """The least probability at which that one is predicted."""

    def classes(self, probabilities: np.ndarray) -> np.ndarray:
        if self.positive is None or self.threshold is None:
            return probabilities.argmax(axis=1)
        is_positive = probabilities[:, self.positive] >= self.threshold
        return np.where(is_positive, self.positive, 1 - self.positive)

    def fitted(self, observed: np.ndarray, probabilities: np.ndarray) -> "Decision":
        """With the threshold that gives these rows the highest TSS."""
        is_positive = observed == self.positive
        levels, places = np.unique(probabilities[:, self.positive], return_inverse=True)
        if len(levels) < 2 or is_positive.all() or not is_positive.any():
            return self._replace(threshold=_EVEN)
        found, others = (
            np.bincount(places[rows], minlength=len(levels)).cumsum()
            for rows in (is_positive, ~is_positive)
        )
        # The TSS of a cut above each level, in whole numbers so that ties are exact.
        merits = (others * found[-1] - found * others[-1])[:-1]
        best = np.flatnonzero(merits == merits.max())
        cut = best[len(best) // 2]
        return self._replace(threshold=float(levels[cut : cut + 2].mean()))

    def cross_fitted(
        self, observed: np.ndarray, probabilities: np.ndarray, units: np.ndarray, seed: int
    ) -> np.ndarray:
        """Each row's class by a threshold that was fitted without it, or any row of its unit."""
        folds = (np.random.default_rng(seed).permutation(units.max() + 1) % _FOLDS)[units]
        predicted = np.empty(len(observed), dtype=np.intp)
        for fold in np.unique(folds):
            mine = folds == fold
            decision = self.fitted(observed[~mine], probabilities[~mine])
            predicted[mine] = decision.classes(probabilities[mine])
        return predicted


def asked_for(
    classes: list[str] | None, observed: np.ndarray, positive: Any, threshold: float | str | None
) -> Decision:
    """By default the rarer class is positive, or the later of equals. "best" is fitted later."""
    if classes is None or len(classes) != 2:
        if positive is None and threshold is None:
            return Decision()
        has = "is a number" if classes is None else f"has {len(classes):,}"
        flag = "--threshold" if positive is None else "--positive"
        raise WealdError(f"{flag} is for a target of two classes, and this one {has}. Drop it.")
    counts = np.bincount(observed, minlength=2)
    place: int | None = int(counts[1] <= counts[0])
    if positive is not None:
        place = places_by_label(classes).get(category_label(positive))
    if place is None:
        raise WealdError(
            f"--positive {category_label(positive)!r} is no class of the target. "
            f"Choose from {listed(classes)}."
        )
    return Decision(place, None if isinstance(threshold, str) else threshold)
