"""Fit a forest: check the data, grow the trees on all threads, and finish what needs them all."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from weald import limits, progress
from weald.engine.bags import Bags
from weald.engine.encoding import Columns, encode
from weald.engine.growth.grower import Grower
from weald.engine.prediction.ensemble import Ensemble
from weald.engine.threads import parallel_map, resolve_threads
from weald.engine.trees import Layout, Tree
from weald.errors import WealdError
from weald.forest.constraints import column_constraints
from weald.forest.forest import Forest
from weald.forest.out_of_bag import assess_out_of_bag
from weald.forest.precision import in_least_precision
from weald.forest.quantiles import keep_responses
from weald.forest.sampling import make_sampler
from weald.options.table import Settings
from weald.schema.columns import ARRAYS, Origin
from weald.schema.encoding import Schema
from weald.schema.target import Target, read_target, read_weights, refuse_rows
from weald.tasks.links import Link

Grow = Callable[["Fit", Sequence[int], int], Ensemble]


def fit_forest(
    matrix: Any,
    y: Any,
    settings: Settings,
    schema: Schema,
    *,
    weights: Any = None,
    groups: Any = None,
    threads: int | None = None,
    previous: Forest | None = None,
    grow: Grow | None = None,
) -> Forest:
    """Fit on a matrix that `schema` encoded. The trees of a `previous` forest are kept.

    `grow` stands in for `Fit.grow`, to have the trees grown elsewhere.
    """
    threads, grow = resolve_threads(threads), grow or Fit.grow
    fit = Fit(matrix, y, settings, schema, weights, groups, threads)
    if previous is None:
        return fit.finish(grow(fit, range(settings.n_trees), threads), threads)
    fit.check_continues(previous)
    first = max(tree.number for tree in previous.grown.trees) + 1
    added = grow(fit, range(first, first + settings.n_trees - previous.n_trees), threads)
    return fit.finish(previous.grown.joined(added), threads)


class Fit:
    """Checked training data. Any of its trees can be grown anywhere, with the same result."""

    def __init__(
        self,
        matrix: Any,
        y: Any,
        settings: Settings,
        schema: Schema,
        weights: Any = None,
        groups: Any = None,
        threads: int = 1,
        classes: tuple[np.ndarray, ...] = (),  # Given where these rows may lack some.
    ) -> None:
        check_matrix(matrix, schema)
        n_rows = matrix.shape[0]
        self.settings, self.schema = settings, schema
        self._root, self.directions = column_constraints(settings, schema)
        self.target = read_target(y, n_rows, settings.task, classes)
        self._check_options()
        self.link = Link.of(settings, sum(map(len, self.target.classes)))
        self.span = np.array([self.target.values.min(), self.target.values.max()])
        self.target = replace(self.target, values=self.link.scores(self.target.values))
        self.weights = read_weights(weights, n_rows)
        self._balances_bags = settings.class_weight == "balanced_subsample" and settings.bootstrap
        if settings.class_weight and not self._balances_bags:
            factors = self.target.balancing_weights(self.weights)
            self.weights = factors if self.weights is None else factors * self.weights
        is_uneven = self.weights is not None or groups is not None
        self._has_plain_bags = not is_uneven and settings.row_sampling == "random"
        strata = None if self._has_plain_bags else self.target.single_classes
        self.sampler = make_sampler(settings, n_rows, strata, self.weights, groups)
        self.matrix = in_least_precision(matrix, threads)

    def grow(self, numbers: Sequence[int], threads: int) -> Ensemble:
        return self.prepared(threads)(numbers)

    def varied(self, settings: Settings) -> Self:
        """The same rows and bags, for settings that differ only in how a tree is grown."""
        other = copy.copy(self)
        other.settings = settings
        return other

    def prepared(
        self, threads: int, encodings: dict[bool, Columns] | None = None
    ) -> Callable[[Sequence[int]], Ensemble]:
        """Encode the columns once, and return a function that grows the trees of some numbers.

        Fits of one matrix can share their `encodings`.
        """
        responses, classes = self.target.responses(), self.target.classes
        n_classes = len(classes[0]) if len(classes) == 1 else 0
        rounds, levels = self.matrix.dtype == np.float32, self.schema.levels
        layout = Layout(len(levels), n_classes, n_classes or len(responses), is_wide=not rounds)
        layout = layout._replace(is_wide=layout.is_wide or not layout.holds(responses.shape[1]))
        encodings = {} if encodings is None else encodings
        if (is_ranked := not self.settings.random_thresholds) not in encodings:
            encodings[is_ranked] = encode(self.matrix, levels, is_ranked, threads)
        columns, n_outputs = encodings[is_ranked], self.target.values.shape[1]
        grower = Grower(
            columns, responses, n_outputs, layout, self.settings, self._root, self.directions
        )
        bags = Bags(self.sampler, self.settings.stream_seed)
        level_columns = tuple(np.flatnonzero(levels).tolist())

        def grow(numbers: Sequence[int]) -> Ensemble:
            with progress.step("Growing trees", len(numbers)) as advance:

                def grow_tree(number: int) -> Tree:
                    tree = grower.grow_tree(number, self._row_weights(bags.counts(number)))
                    advance(1)
                    return tree

                trees = parallel_map(grow_tree, numbers, threads, cancel=grower.cancel)
            return Ensemble(trees, layout, rounds, level_columns, tuple(map(len, classes)))

        return grow

    def finish(self, grown: Ensemble, threads: int) -> Forest:
        forest = Forest(
            self.schema,
            replace(self.settings, n_trees=len(grown.trees)),
            self.target.classes,
            grown,
            n_training_rows=self.matrix.shape[0],
            sampler=self.sampler,
            has_plain_bags=self._has_plain_bags,
        )
        if self.sampler.leaves_rows_out and (self.settings.out_of_bag or self.settings.quantiles):
            bags = Bags(self.sampler, self.settings.stream_seed)
            results = assess_out_of_bag(forest.ensemble, bags, self.matrix, self.target, threads)
            forest = replace(forest, out_of_bag=results)
        if self.settings.quantiles:
            y = self.target.values[:, 0]
            kept = keep_responses(forest, self.matrix, y, self.weights, threads)
            forest = replace(forest, responses=replace(kept, span=self.span))
        if (unseen := forest.out_of_bag) is None or not self.settings.out_of_bag:
            return replace(forest, out_of_bag=None)
        unseen = replace(unseen, values=self.link.predictions(unseen.values))
        return replace(forest, out_of_bag=unseen)

    def check_continues(self, previous: Forest) -> None:
        mine, theirs = self.target.classes, previous.output_classes
        is_same = len(mine) == len(theirs) and all(map(np.array_equal, mine, theirs))
        if not is_same or previous.n_outputs != self.target.values.shape[1]:
            raise WealdError(
                "A warm start needs the same outputs and classes as the first fit. "
                "Pass those, or set warm_start=False."
            )

    def _row_weights(self, counts: np.ndarray) -> np.ndarray:
        weights = counts if self.sampler.row_weights is None else counts * self.sampler.row_weights
        return weights * self.target.balancing_weights(weights) if self._balances_bags else weights

    def _check_options(self) -> None:
        n_outputs, classes = self.target.values.shape[1], self.target.classes
        if self.settings.monotonic_cst is not None:
            if n_outputs > 1:
                raise WealdError(
                    "Monotonicity constraints are not supported with multiple outputs."
                )
            if classes and len(classes[0]) > 2:
                raise WealdError(
                    "Monotonicity constraints are not supported with multiclass classification."
                )
        if self.settings.monotone and classes and len(classes[0]) > 2:
            raise WealdError(
                f"--monotone needs a number or two classes, and this target has {len(classes[0])} "
                "classes. Drop it."
            )
        check_transform(self.settings, self.target, "y")
        if self.settings.criterion == "poisson" and (self.target.values < 0).any():
            raise WealdError(
                "Some value(s) of y are negative which is not allowed for Poisson regression."
            )
        if self.settings.criterion == "poisson" and not self.target.values.any():
            raise WealdError(
                "Sum of y is not strictly positive which is necessary for Poisson regression."
            )
        if self.settings.quantiles and n_outputs > 1:
            raise WealdError("Quantiles need a single output. Fit a forest for each.")


def check_transform(settings: Settings, target: Target, name: str, origin: Origin = ARRAYS) -> None:
    if settings.transform:
        fault = f"--transform log needs values above 0, but {name} is 0 or less"
        refuse_rows(target.values <= 0, fault, origin)


def check_matrix(matrix: Any, schema: Schema) -> None:
    for axis, unit in enumerate(["sample", "feature"]):
        if matrix.shape[axis] == 0:
            raise WealdError(
                f"Found array with 0 {unit}(s) (shape={matrix.shape}) while a minimum of 1 is "
                f"required. There are no {('rows', 'columns')[axis]} to train on."
            )
    if matrix.shape[1] != len(schema.names):
        raise WealdError(f"There are {matrix.shape[1]} columns for {len(schema.names)} variables.")
    limits.refuse_above(limits.MAX_ROWS, matrix.shape[0], "rows", "Train on a sample.")
    values = matrix if isinstance(matrix, np.ndarray) else matrix.data
    extremes = (extreme.reduce(values, axis=None, initial=0) for extreme in (np.fmin, np.fmax))
    if not all(map(np.isfinite, extremes)):
        rows, columns = (abs(matrix) == np.inf).nonzero()
        raise WealdError(
            f"Input X contains infinity: column {schema.names[columns[0]]!r}, row {rows[0] + 1}. "
            "Replace it with a number, or leave it blank."
        )
