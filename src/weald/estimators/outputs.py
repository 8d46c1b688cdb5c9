"""A forest's results in the shapes that scikit-learn gives them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from weald.forest.forest import Forest


def labels_of(classes: Sequence[np.ndarray], places: np.ndarray) -> np.ndarray:
    """The labels at these places among each output's classes."""
    if len(classes) == 1:
        return classes[0].take(places)
    return np.stack(list(map(np.take, classes, places.T)), axis=1)


def probabilities_of(forest: Forest, values: np.ndarray) -> Any:
    if len(forest.output_classes) == 1:
        return values
    return np.split(values, forest.ensemble.class_bounds[1:-1], axis=1)
