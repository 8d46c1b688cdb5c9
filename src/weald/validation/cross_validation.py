"""Fitting on some rows and testing on others."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np

from weald import progress
from weald.boosting.stopping import Stopping
from weald.errors import WealdError
from weald.forest.fitting import Grow, fit_forest
from weald.forest.forest import Forest
from weald.forest.quantiles import conformal_quantile, conformity
from weald.model.records import Figure, Score, SelectionStep, TuningCandidate
from weald.options.table import COVERAGE, Settings, ValidationOptions
from weald.schema.encoding import Schema
from weald.schema.labels import category_label
from weald.schema.target import read_target
from weald.tasks.decision import Decision, asked_for
from weald.tasks.scoring import metrics
from weald.training.fitting import Fitter
from weald.training.training_set import TrainingSet
from weald.validation.splits import NEVER_TESTED, OUT_OF_BAG, Splits

# On large data a fold's forest has fewer trees, and is tested on a sample of the fold.
LARGE = 100_000
TREES_PER_LARGE_FOLD = 50
_BY_ROW = ("rows", "predicted", "probabilities", "conformity", "covered")
_MOST_ROWS_ALONE = 5_000


@dataclass(frozen=True, eq=False)
class OutOfFold:
    """Predictions of the numbered `rows` by forests that had not seen them."""

    splits: Splits
    trees: int
    rows: np.ndarray
    predicted: np.ndarray
    probabilities: np.ndarray | None = None
    """A column for each of the training set's classes."""
    conformity: np.ndarray | None = None
    """With intervals, how far each row's must stretch to hold it."""
    covered: np.ndarray | None = None
    """Whether it did, as calibrated on the out-of-bag rows of the forest that was tested."""

    @property
    def folds(self) -> np.ndarray:
        return self.splits.folds[self.rows]

    def part(self, chosen: np.ndarray) -> Self:
        arrays = {name: getattr(self, name) for name in _BY_ROW}
        return replace(
            self, **{name: each[chosen] for name, each in arrays.items() if each is not None}
        )

    @classmethod
    def pooled(cls, parts: Sequence[Self]) -> Self:
        arrays = {name: [getattr(part, name) for part in parts] for name in _BY_ROW}
        joined = {
            name: None if any(array is None for array in each) else np.concatenate(each)
            for name, each in arrays.items()
        }
        return cls(parts[0].splits, parts[0].trees, **joined)  # type: ignore[arg-type]


class Choice(NamedTuple):
    """What some rows decided about the model that is to be fitted on them."""

    settings: Settings
    columns: list[str] | None = None  # None for all.
    tuning: list[TuningCandidate] | None = None
    selection: list[SelectionStep] | None = None
    stopping: Stopping | None = None  # For boosted trees, where the trials have shown it.


class CrossValidator:
    """Fits and scores forests on parts of a training set. Classes are indices throughout."""

    def __init__(
        self,
        data: TrainingSet,
        task: str,
        threads: int,
        grow: Grow | None = None,
        options: ValidationOptions | None = None,
    ) -> None:
        self.data, self.threads, self._fitter = data, threads, Fitter(data, threads, grow)
        target = read_target(data.y, len(data), task)
        self.strata = target.single_classes
        self.observed = target.values[:, 0] if self.strata is None else self.strata
        self.labels = target.classes[0] if target.classes else None
        self.classes = None if self.labels is None else [*map(category_label, self.labels.tolist())]
        options = options or ValidationOptions()
        self._asked = asked_for(self.classes, self.observed, options.positive, options.threshold)
        self.positive, self.fits_threshold = self._asked.positive, options.threshold == "best"
        self._fitted: WeakKeyDictionary[Forest, Decision] = WeakKeyDictionary()
        self.chooser: Callable[[np.ndarray, Settings], Choice] | None = None

    def choose(self, rows: np.ndarray, settings: Settings) -> "tuple[CrossValidator, Choice]":
        """What the masked rows choose, and the validator that has just the chosen columns."""
        if self.chooser is None:
            return self, Choice(settings)
        choice, settled = self.chooser(rows, settings), copy.copy(self)
        settled.chooser = None
        if choice.columns is not None:
            settled.data = self.data.only(choice.columns)
            settled._fitter = self._fitter.on(settled.data)
        return settled, choice

    def decision(self, forest: Forest) -> Decision:
        """Each forest has a best threshold of its own, so no tested row has a say in it."""
        return self._fitted[forest] if self.fits_threshold else self._asked

    def fit(self, rows: np.ndarray, settings: Settings, stopping: Stopping | None = None) -> Forest:
        """Fit on the rows that the mask `rows` selects."""
        forest, unseen = self._fitter.fit(rows, settings, self.fits_threshold, stopping)
        if self.fits_threshold:
            own = ~np.isnan(unseen[:, 0])
            if not (own.any() or self._fitted or settings.is_boosted):
                raise WealdError(
                    "--threshold best needs rows that some trees did not see. Drop "
                    "--no-bootstrap, lower --sample-percent, or give a probability."
                )
            shares = self._of_all_classes(forest, unseen[own])
            assert shares is not None
            self._fitted[forest] = self._asked.fitted(self.observed[rows][own], shares)
        return forest

    def predict(self, forest: Forest, matrix: np.ndarray) -> np.ndarray:
        if (decision := self.decision(forest)).threshold is not None:
            shares = self._of_all_classes(forest, forest.probabilities(matrix, self.threads))
            assert shares is not None
            return decision.classes(shares)
        return self._renumbered(forest, forest.predict(matrix, threads=self.threads))

    def out_of_bag(self, forest: Forest) -> tuple[np.ndarray, np.ndarray]:
        """Which of the forest's own rows were ever out of bag, and their plain vote from there."""
        if forest.out_of_bag is None:
            return np.empty(0, dtype=np.intp), self.observed[:0]
        rows = np.flatnonzero(forest.out_of_bag.counts)
        values = forest.out_of_bag.values[rows]
        predicted = values[:, 0] if self.classes is None else values.argmax(axis=1)
        return rows, self._renumbered(forest, predicted)

    def test_out_of_bag(self, forest: Forest, trained: np.ndarray) -> OutOfFold | None:
        """The same as a test with one fold. `trained` is the mask of the forest's rows."""
        own, predicted = self.out_of_bag(forest)
        if forest.out_of_bag is None or not len(own):
            return None
        splits = Splits("out-of-bag rows", OUT_OF_BAG, np.where(trained, 0, NEVER_TESTED))
        rows = np.flatnonzero(trained)[own]
        shares = self._of_all_classes(forest, forest.out_of_bag.values[own])
        if shares is not None and self.fits_threshold:  # The forest's own was fitted to these rows.
            observed, units = self.observed[rows], self.data.units[rows]
            predicted = self._asked.cross_fitted(observed, shares, units, forest.settings.seed)
        elif shares is not None:
            predicted = self._asked.classes(shares)
        return OutOfFold(splits, forest.n_trees, rows, predicted, shares)

    def test(self, forest: Forest, splits: Splits, rows: np.ndarray) -> OutOfFold:
        """Predict the numbered `rows`, which `forest` has not seen."""
        matrix, observed = self.data.matrix[rows], self.observed[rows]
        values = forest.probabilities(matrix, threads=self.threads)
        shares = self._of_all_classes(forest, values)
        predicted = values[:, 0] if shares is None else self.decision(forest).classes(shares)
        tested = OutOfFold(splits, forest.n_trees, rows, predicted, shares)
        if (kept := forest.responses) is None:
            return tested
        needed, covered = conformity(forest, matrix, observed, threads=self.threads), None
        if len(kept.stretches):
            in_reach = (kept.span[0] <= observed) & (observed <= kept.span[1])
            covered = in_reach & (needed <= conformal_quantile(kept.stretches, COVERAGE))
        return replace(tested, conformity=needed, covered=covered)

    def test_fold(
        self, training: np.ndarray, settings: Settings, splits: Splits, rows: np.ndarray
    ) -> OutOfFold | None:
        """Fit on the mask `training`, and test. None where those rows can teach nothing."""
        weights, y = self.data.weights, self.observed[training]
        if not len(y) or (weights is not None and not weights[training].any()):
            return None
        if settings.criterion == "poisson" and not y.any():
            return None
        settings = replace(settings, out_of_bag=False, max_samples=self._draws(settings))
        settled, choice = self.choose(training, settings)
        return settled.test(settled.fit(training, choice.settings, choice.stopping), splits, rows)

    def cross_validate(self, splits: Splits, settings: Settings, label: str) -> OutOfFold | None:
        """Pool the predictions of each fold by its own forest. None where nothing can be tested."""
        folds = splits.folds
        tested = np.flatnonzero(folds >= 0)
        if len(folds) > LARGE:
            settings = settings.smaller(TREES_PER_LARGE_FOLD)
            tested = np.sort(np.random.default_rng(settings.seed).permutation(tested)[:LARGE])
        parts, numbers = [], np.unique(folds[tested])
        with progress.step(label, len(numbers)) as advance:
            for fold in numbers:
                rows = tested[folds[tested] == fold]
                if part := self.test_fold(splits.training_rows(fold), settings, splits, rows):
                    parts.append(part)
                advance(1)
        return OutOfFold.pooled(parts) if parts else None

    def score(
        self, rows: np.ndarray, predicted: np.ndarray, probabilities: np.ndarray | None = None
    ) -> Score:
        observed = self.observed[rows]
        return metrics.score(observed, predicted, self.classes, probabilities, self.positive)

    def skill_alone(self, settings: Settings, column: int) -> Figure:
        """The out-of-bag skill of a small forest that has only this variable."""
        data, schema = self.data, self.data.schema
        rows = np.random.default_rng(settings.seed).permutation(len(data))[:_MOST_ROWS_ALONE]
        forest = fit_forest(
            data.matrix[:, [column]][rows],
            data.y[rows],
            Settings(task=settings.task, n_trees=10, out_of_bag=True, seed=settings.seed),
            Schema((schema.names[column],), (schema.categories[column],)),
            groups=None if data.groups is None else data.units[rows],
            threads=self.threads,
        )
        scored, predicted = self.out_of_bag(forest)
        return metrics.skill(self.score(rows[scored], predicted)) if len(scored) else None

    def _draws(self, settings: Settings) -> float | None:
        """Without replacement, a count that suits all the rows can exceed a fold's."""
        wanted = settings.max_samples
        if settings.bootstrap or not isinstance(wanted, int):
            return wanted
        if settings.row_sampling != "balanced":
            return wanted / len(self.data)
        sizes = np.bincount(self.observed)
        return min(1.0, wanted / int(len(sizes) * sizes.min()))

    def _of_all_classes(self, forest: Forest, values: np.ndarray) -> np.ndarray | None:
        """The forest's probabilities, with zeros for the classes that it never saw."""
        if self.labels is None:
            return None
        if values.shape[1] == len(self.labels):
            return values
        shares = np.zeros((len(values), len(self.labels)))
        shares[:, self._renumbered(forest, np.arange(values.shape[1]))] = values
        return shares

    def _renumbered(self, forest: Forest, predicted: np.ndarray) -> np.ndarray:
        """A fold can lack a class, and its forest then numbers the classes differently."""
        if self.labels is None:
            return predicted
        return np.searchsorted(self.labels, forest.output_classes[0])[predicted]
