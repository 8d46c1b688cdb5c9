"""Links: how the trees' mean, which is called a score, becomes a prediction."""

from enum import Enum

import numpy as np

from weald.options.table import Settings


class Link(Enum):
    """Each value says what the score is, and so what explanations add up to."""

    IDENTITY = "the prediction"
    LOG = "the natural logarithm of the prediction"
    LOGIT = "the log-odds of the predicted class"
    SOFTMAX = "the raw score of the predicted class"

    @classmethod
    def of(cls, settings: Settings, n_classes: int) -> "Link":
        if settings.is_boosted and n_classes:
            return cls.LOGIT if n_classes == 2 else cls.SOFTMAX
        return cls.LOG if settings.transform == "log" else cls.IDENTITY

    def predictions(self, scores: np.ndarray) -> np.ndarray:
        """Along the last axis. Two classes have one score, which is the second's log-odds."""
        if self is Link.IDENTITY:
            return scores
        if self is Link.LOG:
            with np.errstate(over="ignore"):
                return np.exp(scores)
        if self is Link.LOGIT:
            scores = np.concatenate([np.zeros_like(scores), scores], axis=-1)
        odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
        return odds / odds.sum(axis=-1, keepdims=True)

    def scores(self, numbers: np.ndarray) -> np.ndarray:
        """A numeric target on the scale that the trees fit."""
        return np.log(numbers) if self is Link.LOG else numbers
