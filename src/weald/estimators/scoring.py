"""Permutation importance with scikit-learn's scorers, and with columns shuffled together."""

import copy
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.metrics import check_scoring, get_scorer_names
from sklearn.utils import _safe_indexing

from weald.errors import WealdError
from weald.estimators.base import ForestEstimator
from weald.estimators.columns import ColumnFinder
from weald.forest.forest import Forest
from weald.importance import permutation as importance
from weald.importance import shuffling
from weald.schema import tables

if TYPE_CHECKING:
    import pandas as pd


def scored_importance(
    estimator: ForestEstimator,
    X: Any,
    y: Any,
    kind: str,
    n_repeats: int,
    scoring: Any,
    features: Any,
) -> "pd.DataFrame | dict[str, pd.DataFrame]":
    """A frame, or one by name for each of several scores."""
    forest, matrix = estimator.forest_, estimator._encode(X)
    finder = ColumnFinder(forest.schema, X)
    sets = None if features is None else _variable_sets(finder, features)
    default = "accuracy" if forest.output_classes else "r2"

    def table_of(score: Any) -> "pd.DataFrame":
        # With several outputs, scikit-learn's names combine them in another way than the default.
        is_default = score is None or (score == default and forest.n_outputs == 1)
        judge = None if is_default else _judge(estimator, score, finder, matrix, y, kind)
        return importance.permutation_importance(
            forest, matrix, y, kind, n_repeats, estimator.n_jobs, sets, judge
        )

    if isinstance(scoring, Mapping):
        return {name: table_of(score) for name, score in scoring.items()}
    if isinstance(scoring, list | tuple | set):
        return {name: table_of(name) for name in scoring}
    return table_of(scoring)


def _variable_sets(finder: ColumnFinder, features: Any) -> dict[Any, np.ndarray]:
    if not (isinstance(features, Mapping) and features):
        raise WealdError("features must map each name to its columns, as in {'place': ['x', 'y']}.")
    sets = {}
    for name, columns in features.items():
        is_single = isinstance(columns, str) or not np.iterable(columns)
        found = [
            finder.variables(each, "features") for each in ([columns] if is_single else columns)
        ]
        if not found:
            raise WealdError(f"features gives no column for {name!r}. Give it some, or drop it.")
        sets[name] = np.unique(np.concatenate(found))
    return sets


def checked_scorer(estimator: ForestEstimator, scoring: Any) -> Any:
    if not (callable(scoring) or scoring in get_scorer_names()):
        raise WealdError(
            f"scoring={scoring!r} is no scorer. Give a name from "
            "sklearn.metrics.get_scorer_names(), or a function of (estimator, X, y)."
        )
    return check_scoring(estimator, scoring)


def _judge(
    estimator: ForestEstimator, scoring: Any, finder: ColumnFinder, matrix: Any, y: Any, kind: str
) -> importance.Judge:
    scorer = checked_scorer(estimator, scoring)
    # scikit-learn's scorers only hand X on, so they can have it encoded. Others may read it.
    reads_table = not type(scorer).__module__.startswith("sklearn.")
    whole = finder.table if reads_table else matrix
    if not (tables.is_pandas(whole) or tables.is_sparse(whole) or isinstance(whole, np.ndarray)):
        whole = whole.to_pandas()

    def on_rows(forest: Forest, rows: np.ndarray) -> importance.Score | None:
        model: Any = copy.copy(estimator)
        if forest is not estimator.forest_:
            model._adopt(forest, None)
        if not reads_table:
            model._encode = lambda encoded, keeps_type=False: encoded
        table, truth = _safe_indexing(whole, rows), _safe_indexing(y, rows)

        def score(variables: np.ndarray, donors: np.ndarray) -> float:
            if reads_table:
                return scorer(
                    model, _with_shuffled_columns(finder, table, variables, donors), truth
                )
            return scorer(model, shuffling.with_shuffled(table, variables, donors), truth)

        try:
            is_defined = np.isfinite(score(np.empty(0, int), np.arange(len(rows))))
        except (AttributeError, TypeError, ValueError) as error:
            if kind != "held_out" and _lacks_a_class(forest, truth, y):
                return None
            raise WealdError(
                f"scoring={scoring!r} cannot score this {type(estimator).__name__}: {error}"
            ) from error
        return score if is_defined else None

    return on_rows


def _lacks_a_class(forest: Forest, some: Any, everyone: Any) -> bool:
    return bool(forest.output_classes) and len(np.unique(some)) < len(np.unique(everyone))


def _with_shuffled_columns(
    finder: ColumnFinder, table: Any, variables: np.ndarray, donors: np.ndarray
) -> Any:
    """A copy of the user's table, whose rows take these variables' columns from `donors`."""
    chosen, places = set(variables.tolist()), []
    for name, span in finder.schema.columns.items():
        if own := chosen.intersection(range(span.start, span.stop)):
            if len(own) < span.stop - span.start:
                raise WealdError(
                    f"A function as scoring cannot have single positions of {name!r} shuffled. "
                    "Name whole columns in features, or use make_scorer."
                )
            places.append(finder.place_in_table(name))
    if isinstance(table, np.ndarray) or tables.is_sparse(table):
        return shuffling.with_shuffled(table, np.array(places, int), donors)
    shuffled = table.copy()
    for place in places:
        shuffled.isetitem(place, table.iloc[:, place].array.take(donors))
    return shuffled
