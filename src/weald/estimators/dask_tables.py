"""The estimators on Dask's DataFrames and Arrays, which are never gathered in one place."""

import copy
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar

import numpy as np

from weald.cluster.connection import connected
from weald.cluster.lazy import map_rows
from weald.engine.threads import resolve_threads
from weald.errors import WealdError
from weald.estimators import parameters
from weald.forest.forest import Forest
from weald.sources import is_collection

Method = TypeVar("Method", bound=Callable[..., Any])


def lazy_on_collections(method: Method) -> Method:
    """Make a method take a Dask collection and return one, which predicts when it is computed."""

    @wraps(method)
    def predict(self: Any, X: Any, *arguments: Any, **keywords: Any) -> Any:
        if not is_collection(X):
            return method(self, X, *arguments, **keywords)
        gives_classes = method.__name__ == "predict_proba"
        if gives_classes and self.forest_.n_outputs > 1:
            raise WealdError("Lazy probabilities need a single output. Use predict.")
        function = partial(_call, _for_tasks(self), method.__name__, arguments, keywords)
        return map_rows(function, X, self.classes_ if gives_classes else None)

    return predict  # type: ignore[return-value]


def fit_collection(
    estimator: Any, X: Any, columns: tuple[Any, Any, Any], client: Any
) -> tuple[Forest, float | None]:
    """Fit a forest, and find its out-of-bag score. `columns` are y, the weights and the groups."""
    from weald.cluster.partitioned.fitting import fit_partitioned

    if columns[0] is None:
        estimator._checked_outputs(None)
    if estimator.warm_start and estimator.__sklearn_is_fitted__():
        raise WealdError("A warm start needs the table in memory. Set warm_start=False.")
    with connected(client) as cluster:
        forest, out_of_bag = fit_partitioned(
            X,
            columns,
            parameters.settings_of(estimator),
            categorical=estimator.categorical_features,
            weigh_classes=estimator._weigh_classes,
            client=cluster and cluster.client,
            threads=resolve_threads(estimator.n_jobs),
        )
    if out_of_bag is None:
        return forest, None
    values, truth = out_of_bag
    if not len(values):
        raise WealdError("No row is out of any bag. Lower max_samples, or set bootstrap=True.")
    return forest, estimator._score_values(forest, values, truth)


def _for_tasks(estimator: Any) -> Any:
    """A copy to send to workers, safe from later fits, with one thread and no data by row."""
    forest = estimator.forest_.without_training_data()
    light = copy.copy(estimator)
    light._adopt(forest, None)
    light.n_jobs = 1
    return light


def _call(estimator: Any, name: str, arguments: Any, keywords: Any, rows: Any) -> np.ndarray:
    return getattr(estimator, name)(rows, *arguments, **keywords)
