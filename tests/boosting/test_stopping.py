"""How long to boost, and how far to trust the scores."""

import numpy as np
import pytest
from scipy.special import expit

from weald.boosting.fitting import fit_boosted
from weald.boosting.stopping import Stopping, _best_shrinkage, judged, run_trials
from weald.forest.dataset import Dataset
from weald.forest.fitting import Fit
from weald.options.table import Settings
from weald.schema.encoding import Schema
from weald.tasks import TASKS


def fit_of(X, y, weights=None):
    task = "regression" if y.dtype.kind == "f" else "classification"
    schema, matrix = Schema.learn(X)
    settings = Settings.for_task(task, {"model": "boosted", "learning_rate": 0.3})
    return Fit(Dataset.read(matrix, schema, y, TASKS[task], weights), settings)


@pytest.mark.parametrize("has_classes", [False, True])
def test_the_rounds_are_those_with_the_least_weighted_squared_error(has_classes):
    random = np.random.default_rng(0)
    X, weights = random.normal(size=(900, 3)), random.random(900)
    y = 100 + X.sum(axis=1) + random.normal(size=900)
    fit, watched = fit_of(X, y > 100 if has_classes else y, weights), np.arange(900) < 300
    (trial,) = run_trials([(fit, ~watched, watched)], 1)
    losses = []
    for n_rounds in range(1, len(trial.losses) + 1):
        scores = trial.booster.scores(watched, n_rounds, 1)[:, 0]
        errors = expit(scores) - (y[:300] > 100) if has_classes else scores - y[:300]
        losses.append(weights[:300] @ errors**2)
    stopping, scores = judged(fit, [trial], 1)
    assert 1 < stopping.n_rounds == 1 + np.argmin(losses) == len(losses) - 10
    assert (np.isnan(scores[:, 0]) == ~watched).all()


def test_boosting_ends_once_the_classes_are_told_apart():
    X = np.random.default_rng(0).integers(9, size=(200, 3)).astype(float)
    fit, watched = fit_of(X, X[:, 0] > 4), np.arange(200) < 50
    stopping, scores = judged(fit, run_trials([(fit, ~watched, watched)], 1), 1)
    assert stopping.n_rounds < 40
    np.testing.assert_allclose(expit(scores[:50, 0]), X[:50, 0] > 4, atol=0.005)


def test_scores_that_are_too_sure_are_shrunk_to_the_true_ones():
    random = np.random.default_rng(0)
    steps, priors = 4 * random.normal(size=(20_000, 1)), np.full((20_000, 1), -2.0)
    y = random.random(20_000) < expit(priors + 0.6 * steps)[:, 0]
    assert _best_shrinkage(fit_of(steps, y), priors, steps) == 0.6


def test_a_known_stopping_is_carried_over_to_another_rate_and_more_rows():
    X = np.random.default_rng(0).normal(size=(400, 2))
    y, rows = X[:, 0] > 1, np.arange(400)
    known = Stopping(n_rounds=3, shrinkage=0.0, rate=0.6, n_rows=100)
    forest, unseen = fit_boosted(fit_of(X, y), rows % 5, rows, 2, True, known)
    assert forest.n_rounds == 3 * 2 * 2
    np.testing.assert_allclose(forest.probabilities(X)[:, 1], y.mean())
    np.testing.assert_allclose(unseen[:, 1], [y[rows % 5 != row % 5].mean() for row in rows])
