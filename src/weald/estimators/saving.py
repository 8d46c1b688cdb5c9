"""An estimator's parameters, as the model file keeps them beside its forest."""

import os
from typing import Any

import numpy as np

from weald.estimators.base import ForestEstimator
from weald.estimators.classifiers import ExtraTreesClassifier, RandomForestClassifier
from weald.estimators.regressors import ExtraTreesRegressor, RandomForestRegressor
from weald.forest.forest import Forest
from weald.forest.storage import StoredModel, save_model


def save_estimator(estimator: ForestEstimator, path: str | os.PathLike[str]) -> None:
    """A subclass is saved as the weald estimator that it extends."""
    forest = estimator.forest_
    estimator._validate_params()  # Or the file could not be loaded.
    parameters = {name: getattr(estimator, name) for name in _kind_of(forest)._get_param_names()}
    parameters["oob_score"] = bool(parameters["oob_score"])  # A scoring function is code.
    if isinstance(parameters["random_state"], np.random.RandomState):
        parameters["random_state"] = forest.settings.seed
    metadata = {
        "parameters": {name: _to_json(value) for name, value in parameters.items()},
        "oob_score": _to_json(vars(estimator).get("oob_score_")),
    }
    save_model(path, forest, "estimator", metadata)


def load_estimator(stored: StoredModel) -> ForestEstimator:
    parameters = {name: _from_json(value) for name, value in stored.metadata["parameters"].items()}
    estimator = _kind_of(stored.forest)(**parameters)
    estimator._validate_params()
    estimator._adopt(stored.forest, _from_json(stored.metadata["oob_score"]))
    return estimator


def _kind_of(forest: Forest) -> Any:
    if forest.settings.random_thresholds:
        return ExtraTreesClassifier if forest.output_classes else ExtraTreesRegressor
    return RandomForestClassifier if forest.output_classes else RandomForestRegressor


def _to_json(value: Any) -> Any:
    """JSON's keys are text, so a mapping such as `class_weight` is kept as pairs."""
    if isinstance(value, dict):
        return {"pairs": list(value.items())}
    if isinstance(value, str) or not np.iterable(value):
        return value
    return [_to_json(item) for item in value]


def _from_json(value: Any) -> Any:
    if isinstance(value, dict):
        return dict(value["pairs"])
    return [_from_json(item) for item in value] if isinstance(value, list) else value
