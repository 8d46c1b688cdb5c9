"""LightGBM's own model, with the `predict` that the window loop calls."""

from dataclasses import dataclass

import lightgbm
import numpy as np
from scipy.special import expit, softmax


@dataclass
class NativeBooster:
    booster: lightgbm.Booster
    origins: np.ndarray
    base: float | np.ndarray
    unit: float
    classes: np.ndarray | None
    threads: int

    def values(self, rows: np.ndarray) -> np.ndarray:
        found = self.booster.predict(rows - self.origins, raw_score=True, num_threads=self.threads)
        scores = self.base + self.unit * found.reshape(len(rows), -1)
        if self.classes is None:
            return scores
        return expit(scores) if len(self.classes) == 2 else softmax(scores, axis=1)

    def predict(self, rows: np.ndarray) -> np.ndarray:
        values = self.values(rows)
        return values[:, 0] if self.classes is None else self.classes[values.argmax(axis=1)]
