"""The rows that a choice is made on, and the loss that it goes by."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from weald.forest.fitting import Fit
from weald.options.table import Settings
from weald.schema.encoding import Schema
from weald.schema.target import Target

_MOST_ROWS, _MOST_CELLS, _FEWEST_SAMPLED = 30_000, 2_000_000, 2_000
_FEWEST_ROWS = 10
_MOST_BLOCKS = 40


class Fold(NamedTuple):
    """Two masks of rows."""

    training: np.ndarray
    tested: np.ndarray


class Loss(NamedTuple):
    mean: float
    without: np.ndarray
    """The mean with each block of rows left out in turn."""

    def noise(self, other: "Loss") -> float:
        """The jackknife's standard error of the difference, which is paired row by row."""
        differences = self.without - other.without
        if len(differences) < 2:
            return np.inf
        spread = np.hypot.reduce(differences - differences.mean())  # Squares could overflow.
        return float(spread * np.sqrt(1 - 1 / len(differences)))

    def beats(self, other: "Loss", errors: float) -> bool:
        return other.mean - self.mean > errors * self.noise(other)


Scorer = Callable[[np.ndarray, np.ndarray], float]
"""The loss of some numbered rows, from their predicted numbers or probabilities."""


@dataclass(frozen=True, eq=False)
class Rows:
    matrix: Any
    y: np.ndarray
    target: Target
    schema: Schema
    weights: np.ndarray | None
    groups: np.ndarray | None
    """Rows that share a value enter a bag together."""
    neighbours: np.ndarray
    """Rows that share a value may err together."""

    def __len__(self) -> int:
        return len(self.y)

    @property
    def width(self) -> int:
        return sum(map(len, self.target.classes)) or self.target.values.shape[1]

    @cached_property
    def blocks(self) -> np.ndarray:
        return np.unique(self.neighbours, return_inverse=True)[1] % _MOST_BLOCKS

    @cached_property
    def counted(self) -> np.ndarray:
        return np.ones(len(self), bool) if self.weights is None else self.weights > 0

    def can_teach(self, training: np.ndarray) -> bool:
        """Whether the masked rows are enough to tell one model from another."""
        values = self.target.values[training & self.counted]
        return len(values) >= _FEWEST_ROWS and bool(np.ptp(values, axis=0).any())

    def sample(self, among: np.ndarray, seed: int) -> np.ndarray:
        """A mask of as many of the masked rows as a choice needs."""
        most = int(np.clip(_MOST_CELLS // self.width, _FEWEST_SAMPLED, _MOST_ROWS))
        order = np.random.default_rng(seed).permutation(np.flatnonzero(among & self.counted))
        return np.bincount(order[:most], minlength=len(self)) > 0

    def part(self, chosen: np.ndarray) -> Self:
        rows = np.flatnonzero(chosen)
        arrays = {name: getattr(self, name) for name in ("y", "weights", "groups", "neighbours")}
        taken = {name: each[rows] for name, each in arrays.items() if each is not None}
        return replace(self, matrix=self.matrix[rows], target=self.target.rows(rows), **taken)

    def only(self, columns: Collection[str]) -> Self:
        schema, places = self.schema.only(columns)
        return replace(self, matrix=self.matrix[:, places], schema=schema)

    def fit(self, settings: Settings, threads: int) -> Fit:
        data = self.schema, self.weights, self.groups
        return Fit(self.matrix, self.y, settings, *data, threads, self.target.classes)

    def truths(self, settings: Settings) -> np.ndarray:
        """What a perfect model would say. A transformed target counts as it is fitted."""
        if self.target.classes:
            return self.target.indicators()
        return np.log(self.target.values) if settings.transform else self.target.values

    def mean_loss(self, errors: np.ndarray, judged: np.ndarray, settings: Settings) -> Loss:
        """Rows and classes weigh as they do in the fit."""
        weights = np.ones(len(self)) if self.weights is None else self.weights
        if settings.class_weight or settings.row_sampling == "balanced":
            weights = weights * self.target.balancing_weights(weights)
        blocks = np.unique(self.blocks[judged], return_inverse=True)[1]
        sizes = np.bincount(blocks, weights[judged])
        if self.width == 2 and self.target.classes:  # As in scikit-learn's Brier score.
            errors = errors / 2
        sums = np.bincount(blocks, (weights * errors)[judged])
        with np.errstate(invalid="ignore", divide="ignore"):
            return Loss(sums.sum() / sizes.sum(), (sums.sum() - sums) / (sizes.sum() - sizes))

    def scored_loss(self, values: np.ndarray, judged: np.ndarray, scorer: Scorer) -> Loss:
        blocks = np.unique(self.blocks[judged])
        parts = [judged, *(judged & (self.blocks != block) for block in blocks)]
        losses = np.array([scorer(np.flatnonzero(part), values[part]) for part in parts])
        return Loss(losses[0], np.nan_to_num(losses[1:], nan=losses[0]))
