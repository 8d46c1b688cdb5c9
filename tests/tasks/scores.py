"""Scores of plain arrays."""

import numpy as np

from weald.tasks.classes import Classes
from weald.tasks.numbers import Numbers
from weald.tasks.task import Predictions


def task_of(classes, positive=None):
    return Numbers() if classes is None else Classes((np.array(classes),), positive)


def score(observed, predicted, classes, shares=None, positive=None):
    return task_of(classes, positive).score(observed, Predictions(predicted, shares))
