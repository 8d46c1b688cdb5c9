"""Test a presence-only model. Its forest has two classes, but what it predicts is a number."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from weald.forest.fitting import Grow
from weald.forest.forest import Forest
from weald.model.records import Figure, Score
from weald.options.table import Settings
from weald.tasks.scoring import suitability
from weald.training.training_set import TrainingSet
from weald.validation.cross_validation import CrossValidator, OutOfFold
from weald.validation.splits import Splits


class PresenceValidator(CrossValidator):
    """`observed` is 1 for a presence and 0 for the background."""

    def __init__(self, data: TrainingSet, threads: int, grow: Grow | None = None) -> None:
        super().__init__(data, "classification", threads, grow)
        self.classes = self.labels = None

    def predict(self, forest: Forest, matrix: np.ndarray) -> np.ndarray:
        return forest.probabilities(matrix, threads=self.threads)[:, 1]

    def out_of_bag(self, forest: Forest) -> tuple[np.ndarray, np.ndarray]:
        rows, predicted = super().out_of_bag(forest)
        return rows, predicted if forest.out_of_bag is None else forest.out_of_bag.values[rows, 1]

    def test(self, forest: Forest, splits: Splits, rows: np.ndarray) -> OutOfFold:
        return OutOfFold(splits, forest.n_trees, rows, self.predict(forest, self.data.matrix[rows]))

    def test_fold(
        self, training: np.ndarray, settings: Settings, splits: Splits, rows: np.ndarray
    ) -> OutOfFold | None:
        if len(np.unique(self.observed[training])) < 2:
            return None
        return super().test_fold(training, settings, splits, rows)

    def score(
        self, rows: np.ndarray, predicted: np.ndarray, probabilities: np.ndarray | None = None
    ) -> Score:
        return suitability.score(self.observed[rows] == 1, predicted)

    def skill_alone(self, settings: Settings, column: int) -> Figure:
        """No layer can give away where the background was drawn."""
        return None


def around_presences(
    validator: CrossValidator, split: Callable[[CrossValidator], Splits | None], seed: int
) -> Splits | None:
    """Split the presences alone. The background joins its nearest, unless their folds are random.

    The background lies everywhere, so with it any folds would seem to match the area.
    """
    from weald.training.space.places import search_tree

    data, places = validator.data, validator.data.places
    assert places is not None
    assert data.locations is not None
    is_presence = validator.observed == 1
    own = replace(
        data,
        matrix=data.matrix[is_presence],
        y=data.y[is_presence],
        locations=data.locations[is_presence],
        area=data.locations[~is_presence] if data.design.area is None else data.area,
    )
    if (splits := split(CrossValidator(own, "regression", validator.threads))) is None:
        return None
    positions = np.nan_to_num(places.positions)
    nearest = search_tree(positions[is_presence]).query(positions)[1]
    folds, blocks = splits.folds[nearest], tuple(each[nearest] for each in splits.blocks)
    if splits.is_thinner:
        dealt = np.random.default_rng(seed).permutation(len(folds)) % (folds.max() + 1)
        folds, blocks = np.where(is_presence, folds, dealt), ()
    evidence = splits.evidence.copy()
    if "area" in evidence and data.design.area is None:
        evidence["area"] = "background"
    return replace(splits, folds=folds, blocks=blocks, evidence=evidence)
