"""A forest's results in the shapes that scikit-learn gives them."""

from typing import Any

import numpy as np

from weald.forest.forest import Forest


def labels_of(forest: Forest, predictions: np.ndarray) -> np.ndarray:
    classes = forest.output_classes
    if len(classes) < 2:
        return classes[0].take(predictions) if classes else predictions
    return np.stack(list(map(np.take, classes, predictions.T)), axis=1)


def probabilities_of(forest: Forest, values: np.ndarray) -> Any:
    if len(forest.output_classes) == 1:
        return values
    return np.split(values, forest.ensemble.class_bounds[1:-1], axis=1)
