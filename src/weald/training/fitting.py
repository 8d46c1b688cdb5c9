"""The kinds of model: what each needs, and the one place where one is fitted from its settings."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from weald.boosting.fitting import fit_boosted
from weald.boosting.stopping import Stopping
from weald.errors import WealdError
from weald.forest.fitting import Fit, Grow, fit_forest
from weald.forest.forest import Forest
from weald.options.table import FOLDS, Settings
from weald.training.training_set import TrainingSet
from weald.validation.splits import deal_folds

_DISTRICTS = 25, 100  # The fewest and the most.


def check_model(given: Mapping[str, Any], has_cluster: bool) -> None:
    """Refuse what the kind of model cannot do, from the fields of `Settings` that were `given`."""
    model, declared = given.get("model", Settings.model), Settings.declared()
    for name, value in given.items():
        option = declared[name]
        kinds = ("", "boosted" if model == "best" else model)
        if option.model not in kinds and value != option.default:
            raise WealdError(
                f"{option.flags[0]} is only for --model {option.model}. Drop it, or use that model."
            )
    if model == "forest":
        return
    if given.get("class_weight") == "balanced_subsample":
        raise WealdError(
            "--class-weight balanced_subsample is only for --model forest. "
            "Give --class-weight balanced."
        )
    if has_cluster:
        raise WealdError(
            "--scheduler trains only --model forest. Boost on this machine, and give the cluster "
            "when you predict or map."
        )
    if find_spec("lightgbm") is None:
        raise WealdError(f"--model {model} needs LightGBM. Run: pip install 'weald[boost]'")


class Fitted(NamedTuple):
    forest: Forest
    unseen: np.ndarray
    """Its rows' `probabilities` by trees that did not see them. NaN where those were not found."""


class Fitter:
    """Fits models to parts of one training set."""

    def __init__(
        self,
        data: TrainingSet,
        threads: int,
        grow: Grow | None = None,
        first: "Fitter | None" = None,
    ) -> None:
        self._data, self._threads, self._grow = data, threads, grow
        self._first = first  # It finds the neighbourhoods, once.

    def on(self, data: TrainingSet) -> "Fitter":
        """For other columns of the same rows."""
        return Fitter(data, self._threads, self._grow, self._first or self)

    def fit(
        self,
        rows: np.ndarray,
        settings: Settings,
        with_unseen: bool = False,
        stopping: Stopping | None = None,
    ) -> Fitted:
        """Fit on the rows that the mask `rows` selects. No other row's target has any say."""
        data, threads = self._data, self._threads
        matrix, y = data.matrix_of(rows), data.y[rows]
        weights = None if data.weights is None else data.weights[rows]
        if settings.is_boosted:
            fit = Fit(matrix, y, settings, data.schema, weights, threads=threads)
            units, rng = self._stopping_units(rows), np.random.default_rng(settings.seed)
            folds = deal_folds(units, fit.target.single_classes, FOLDS, rng)
            return Fitted(*fit_boosted(fit, folds, units, threads, with_unseen, stopping))
        forest = fit_forest(
            matrix,
            y,
            replace(settings, out_of_bag=True) if with_unseen else settings,
            data.schema,
            weights=weights,
            groups=None if data.groups is None else data.units[rows],
            threads=threads,
            grow=self._grow,
        )
        if forest.out_of_bag is None:
            return Fitted(forest, np.broadcast_to(np.nan, (len(y), forest.width)))
        return Fitted(forest, forest.out_of_bag.values)

    def _stopping_units(self, rows: np.ndarray) -> np.ndarray:
        """Numbers the rows that are left out together, or a near twin would reward overfitting."""
        choices = [(units, FOLDS) for units in (self._first or self)._neighbourhoods] + [
            (self._data.units, 2)
        ]
        for units, fewest in choices:
            names, numbers = np.unique(units[rows], return_inverse=True)
            if len(names) >= fewest:
                return numbers
        return np.arange(np.count_nonzero(rows))

    @cached_property
    def _neighbourhoods(self) -> list[np.ndarray]:
        """Districts, where the data is more clustered than the prediction area; and then places."""
        data = self._data
        if data.locations is None or (places := data.places) is None:
            return []
        if places.are_scattered or places.unit_count < FOLDS:
            return [places.units]
        from weald.training.space.folds import spatial_folds

        clusters = spatial_folds(
            data.locations, crs=data.crs, area=data.area, groups=data.groups, threads=self._threads
        ).clusters
        if clusters is None:
            return [places.units]
        districts = places.regions(int(np.clip(clusters, *_DISTRICTS)), np.random.default_rng(0))
        return [districts, places.units]
