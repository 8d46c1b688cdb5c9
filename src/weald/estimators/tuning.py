"""`weald.tune`: an estimator's settings, chosen out of bag."""

import inspect
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.utils import _safe_indexing

from weald.engine.threads import resolve_threads
from weald.errors import WealdError
from weald.estimators.base import ForestEstimator
from weald.estimators.parameters import settings_of
from weald.estimators.scoring import checked_scorer
from weald.forest.dataset import Dataset
from weald.schema.encoding import Schema
from weald.sources import is_collection
from weald.tasks import TASKS
from weald.validation.choosing.contest import Contest
from weald.validation.choosing.losses import Scorer, sample_rows
from weald.validation.choosing.tuning import TUNED, chosen, race

_RACED_SHARE = 0.8  # Of the rows, where the estimator's own trees would see them all.


def tune(estimator: Any, X: Any, y: Any, *, scoring: Any = None, groups: Any = None) -> Any:
    """Fit a clone, with `max_features`, `min_samples_leaf` and `random_thresholds` tuned.

    Parameters
    ----------
    estimator : one of weald's four estimators
        A parameter that is not at its default stays, and so do Extra-Trees' random thresholds.
    X, y, groups
        As for `fit`.
    scoring : str or callable, optional
        As in scikit-learn. By default the Brier score or the squared error, which is faster.

    Returns
    -------
    The fitted clone. Its `tuning_` has a row for each candidate, the estimator's own first. The
    choice flatters those figures and `oob_score_`, so test the clone on other rows.
    """
    if not isinstance(estimator, ForestEstimator):
        raise WealdError(
            f"weald.tune takes one of weald's forests, not a {type(estimator).__name__}. "
            "Give the forest itself, or use scikit-learn's GridSearchCV."
        )
    if is_collection(X):
        raise WealdError("weald.tune needs the rows in memory. Tune on a sample of them.")
    model = clone(estimator)
    model._validate_params()
    settings = settings_of(vars(model), model._task, model.random_thresholds)
    outputs, (schema, matrix) = (
        model._checked_outputs(y),
        Schema.learn(X, model.categorical_features),
    )
    weights = model._row_weights(outputs, None, matrix.shape[0])
    rows = Dataset.read(matrix, schema, outputs, TASKS[model._task], weights, groups)
    sample = sample_rows(rows, rows.counted, settings.seed)
    if not settings.bootstrap and settings.max_samples is None:
        settings = replace(settings, max_samples=_RACED_SHARE)
    elif not settings.bootstrap and isinstance(settings.max_samples, int):
        settings = replace(settings, max_samples=settings.max_samples / len(rows))
    scorer = (
        None
        if scoring is None
        else _scorer(model, scoring, X, outputs, rows, np.flatnonzero(sample))
    )
    defaults = inspect.signature(type(model)).parameters
    free = [
        name
        for name in TUNED
        if name in defaults and repr(getattr(model, name)) == repr(defaults[name].default)
    ]
    contest = Contest(rows.rows(sample), [], settings, resolve_threads(model.n_jobs), scorer)
    found = race(contest, {*TUNED} - {*free})
    model.set_params(**{name: getattr(chosen(found), name) for name in free})
    model.fit(X, y, groups=groups)
    model.tuning_ = pd.DataFrame(
        {
            "max_features": each.settings.features_per_split(len(rows.schema.names)),
            "min_samples_leaf": each.settings.min_samples_leaf,
            "random_thresholds": each.settings.random_thresholds,
            "trees": each.trees,
            **({"loss": each.loss} if scorer is None else {"score": -each.loss}),
            "gain": each.gain,
            "gain_std": each.noise,
            "chosen": each.is_chosen,
        }
        for each in found
    )
    return model


def _scorer(
    model: Any, scoring: Any, X: Any, y: np.ndarray, rows: Dataset, sampled: np.ndarray
) -> Scorer:
    scorer, classes = checked_scorer(model, scoring), rows.task.classes
    if len(classes) > 1:
        raise WealdError("weald.tune cannot use scoring for several outputs of classes. Drop it.")
    reads_table = not type(scorer).__module__.startswith("sklearn.")

    def loss(numbers: np.ndarray, values: np.ndarray) -> float:
        own = sampled[numbers]
        if not len(own):
            return np.nan
        answers = _Answers(model, classes[0] if classes else None, values)
        try:
            return -scorer(answers, _safe_indexing(X, own) if reads_table else own, y[own])
        except (AttributeError, TypeError, ValueError) as error:
            if classes and len(np.unique(y[own])) < len(classes[0]):
                return np.nan
            raise WealdError(
                f"scoring={scoring!r} cannot score this {type(model).__name__}: {error}"
            ) from error

    return loss


class _Answers(BaseEstimator):
    """Stands in for a forest before a scorer, and gives the rows' out-of-bag predictions."""

    def __init__(self, model: Any, classes: np.ndarray | None, values: np.ndarray) -> None:
        self._model, self.classes_, self._values = model, classes, values

    def predict(self, X: Any) -> np.ndarray:
        if self.classes_ is not None:
            return self.classes_[self._values.argmax(axis=1)]
        return self._values[:, 0] if self._values.shape[1] == 1 else self._values

    def predict_proba(self, X: Any) -> np.ndarray:
        if self.classes_ is None:
            raise AttributeError("a regressor has no probabilities")
        return self._values

    def __sklearn_tags__(self) -> Any:
        return self._model.__sklearn_tags__()
