"""Forests that predict numbers."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from sklearn import ensemble
from sklearn.metrics import r2_score

from weald.engine.threads import resolve_threads
from weald.estimators.analyses import AnalysedForest
from weald.estimators.dask_tables import lazy_on_collections
from weald.estimators.parameters import constraints, without_choice_of_thresholds
from weald.estimators.traversal import partial_dependence
from weald.forest.forest import Forest
from weald.options.table import Settings


class _Regressor(AnalysedForest):
    _task, _default_scoring, _default_metric = "regression", "r2", staticmethod(r2_score)
    _parameter_constraints: ClassVar[dict[str, Any]] = constraints(
        ensemble.RandomForestRegressor._parameter_constraints, _task
    )

    @lazy_on_collections
    def predict(self, X: Any) -> np.ndarray:
        """The mean of the trees' predictions."""
        return self.forest_.predict(*self._to_predict(X))

    @property
    def expected_value_(self) -> Any:
        """The baseline that a row's SHAP values are added to, to give its prediction."""
        values = super().expected_value_
        return values if len(values) > 1 else float(values[0])

    def _compute_partial_dependence_recursion(self, grid: Any, features: Any) -> np.ndarray:
        """The hook of scikit-learn's `partial_dependence`, and its default for a random forest."""
        forest = self.forest_
        if forest.needs_float64 or forest.schema.dates or not forest.schema.is_plain:
            return partial_dependence(forest, grid, features, resolve_threads(self.n_jobs))
        return super()._compute_partial_dependence_recursion(grid, features)  # type: ignore[misc]

    def _describe(self, forest: Forest) -> dict[str, Any]:
        if forest.out_of_bag is None:
            return {}
        return {"oob_prediction_": forest.task.decide(forest.out_of_bag.values.copy()).predicted}


class RandomForestRegressor(_Regressor, ensemble.RandomForestRegressor):
    """A random forest of regression trees, with all the parameters of scikit-learn's.

    It also takes text columns and blanks as they are, and uses every core unless `n_jobs` or an
    enclosing limit says otherwise. docs/estimators.md has the details.

    Other Parameters
    ----------------
    categorical_features : "from_dtype", or names, indices or a mask
        Columns of numbers to treat as categories, as text columns are.
    feature_sampling : {"node", "tree"}
        Whether `max_features` columns are drawn for each split, or once for each tree.
    random_thresholds : bool
        Draw each column's threshold at random, as Extra-Trees do. `weald.tune` may set it.
    root_feature : str or int, optional
        The column that every root splits on.
    max_samples : int or float, optional
        Also valid with `bootstrap=False`, where it draws rows without replacement.
    quantiles : bool
        Keep the training responses, for `predict_quantiles` and `predict_interval`.
    """

    def __init__(
        self,
        n_estimators: int = Settings.n_trees,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: str | float | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        row_sampling: str = Settings.row_sampling,
        feature_sampling: str = Settings.feature_sampling,
        root_feature: str | int | None = None,
        voting: str = Settings.voting,
        quantiles: bool = False,
        random_thresholds: bool = False,
        device: str = Settings.device,
    ) -> None:
        self._set_parameters(locals())


class ExtraTreesRegressor(_Regressor, ensemble.ExtraTreesRegressor):
    """`RandomForestRegressor` with random thresholds, and by default all rows in each tree."""

    random_thresholds = True
    _parameter_constraints = without_choice_of_thresholds(_Regressor._parameter_constraints)

    def __init__(
        self,
        n_estimators: int = Settings.n_trees,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: str | float | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: bool | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        row_sampling: str = Settings.row_sampling,
        feature_sampling: str = Settings.feature_sampling,
        root_feature: str | int | None = None,
        voting: str = Settings.voting,
        quantiles: bool = False,
        device: str = Settings.device,
    ) -> None:
        self._set_parameters(locals())
