"""How a test divides the rows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from weald.tasks.scoring.records import Design
from weald.wording import quoted

HOLD_OUT, ROW_FOLDS, OWN_FOLDS, OUT_OF_BAG = "hold-out", "k-fold", "own folds", "out-of-bag"


@dataclass(frozen=True, eq=False)
class Splits:
    """How one test divides the rows."""

    name: str
    method: str
    folds: np.ndarray
    evidence: Design = field(default_factory=Design)
    """What the test's score is to say about the choice of these folds."""
    trains_on: Callable[[np.ndarray, int], np.ndarray] = np.not_equal
    """Whether to train on a row, from its fold and the tested one. By default, if they differ."""
    blocks: tuple[np.ndarray, ...] = ()
    """Numberings of rows that may err together, beyond the groups. They widen the ranges."""
    is_thinner: bool = False
    """Whether a fold's training rows are just fewer than the saved model's, and no further off."""
    labels: Any = None
    """The array of the folds' names, where they are not numbered from 1."""

    def training_rows(self, fold: int) -> np.ndarray:
        return self.trains_on(self.folds, fold)


def own_splits(column: pd.Series) -> Splits:
    """The user's folds. Their blanks become `NEVER_TESTED`."""
    folds, labels = pd.factorize(column.convert_dtypes())
    name, evidence = f"the folds of {quoted(str(column.name))}", Design(column=str(column.name))
    return Splits(
        name, OWN_FOLDS, folds, evidence, blocks=(folds,), is_thinner=True, labels=labels.array
    )
