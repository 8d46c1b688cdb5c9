"""The race of small forests, and `weald.tune`."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import Ridge

import weald
from weald.forest.dataset import Dataset
from weald.options.table import Settings
from weald.schema.encoding import Schema
from weald.tasks.numbers import Numbers
from weald.validation.choosing.contest import Contest, Entry


def noisy(rows=600, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4))
    return X, np.sign(X[:, 0]) + 2 * rng.normal(size=rows)


def test_a_few_trees_foretell_the_loss_of_many():
    X, y = noisy(3_000)
    schema, matrix = Schema.learn(X)
    rows = Dataset.read(matrix, schema, y, Numbers())
    settings = Settings(n_trees=100, max_features=2)
    entry = Entry(contest := Contest(rows, [], settings, 1), contest.settings)
    entry.grow(1)
    # A row is out of 100 of these bags.
    many = weald.RandomForestRegressor(270, max_features=2, oob_score=True, random_state=1)
    loss = np.mean((many.fit(X, y).oob_prediction_ - y) ** 2)
    assert entry.trees == 12
    assert entry.loss.mean == pytest.approx(loss, rel=0.03)


def test_tune_returns_a_fitted_clone_that_does_better():
    X, y = noisy()
    estimator = weald.RandomForestRegressor(40, random_state=0, n_jobs=1)
    tuned = weald.tune(estimator, X, y)
    assert not hasattr(estimator, "n_features_in_")
    table = tuned.tuning_
    assert table.loc[0, ["max_features", "min_samples_leaf"]].tolist() == [4, 1]
    assert table[table.chosen].min_samples_leaf.item() == tuned.min_samples_leaf > 1
    test = noisy(2_000, seed=1)
    assert tuned.score(*test) > estimator.fit(X, y).score(*test) + 0.03
    pd.testing.assert_frame_equal(weald.tune(estimator.set_params(n_jobs=2), X, y).tuning_, table)


def test_chosen_random_thresholds_are_a_parameter_of_the_clone(tmp_path):
    X = np.random.default_rng(0).random((400, 3))
    y = X.sum(axis=1)  # Random thresholds draw a slope more smoothly.
    tuned = weald.tune(weald.RandomForestRegressor(60, random_state=0), X, y)
    assert tuned.get_params()["random_thresholds"] is True
    assert tuned.tuning_[tuned.tuning_.chosen].random_thresholds.item()
    tuned.save(tmp_path / "tuned.weald")
    loaded = weald.load(tmp_path / "tuned.weald")
    assert type(loaded) is type(tuned) is weald.RandomForestRegressor
    parameters = {name: getattr(tuned, name) for name in ("max_features", "min_samples_leaf")}
    extra = weald.ExtraTreesRegressor(60, bootstrap=True, random_state=0, **parameters)
    for again in (loaded, clone(loaded).fit(X, y), extra.fit(X, y)):
        np.testing.assert_array_equal(again.predict(X), tuned.predict(X))


def test_the_default_stays_where_nothing_clearly_beats_it():
    X, _ = noisy(200)
    X[:, 0] = np.sign(X[:, 0])
    tuned = weald.tune(weald.RandomForestRegressor(10, random_state=0), X, X[:, 0])
    assert (tuned.max_features, tuned.min_samples_leaf) == (1.0, 1)


@pytest.mark.parametrize("unit", [2.0**-300, 2.0**300])
def test_the_unit_of_the_target_changes_no_choice(unit):
    X, y = noisy(200)
    estimator = weald.RandomForestRegressor(10, random_state=0)
    usual, scaled = (weald.tune(estimator, X, y * each).tuning_ for each in (1, unit))
    np.testing.assert_allclose(scaled.gain_std / unit**2, usual.gain_std)
    assert scaled.chosen.equals(usual.chosen)


def test_a_given_parameter_stays():
    tuned = weald.tune(weald.ExtraTreesRegressor(10, min_samples_leaf=3), *noisy(200))
    assert {*tuned.tuning_.min_samples_leaf} == {tuned.min_samples_leaf} == {3}
    assert tuned.tuning_.max_features.nunique() > 1
    assert tuned.tuning_.random_thresholds.all()


def test_groups_keep_twins_from_rewarding_small_leaves():
    X, y = (each.repeat(5, axis=0) for each in noisy(150))
    estimator = weald.RandomForestRegressor(20, random_state=0)
    assert weald.tune(estimator, X, y).min_samples_leaf == 1
    assert weald.tune(estimator, X, y, groups=np.arange(750) // 5).min_samples_leaf >= 10


@pytest.mark.parametrize("scoring", ["roc_auc", lambda model, X, y: np.mean(model.predict(X) == y)])
def test_scoring(scoring):
    X, y = noisy(150)
    labels = np.where(X[:, 0] + 0.1 * y > 0, "yes", "no")
    estimator = weald.RandomForestClassifier(10, max_features=2, random_state=0)
    assert 0.9 < weald.tune(estimator, X, labels, scoring=scoring).tuning_.score[0] <= 1


def test_sparse_rows_several_outputs_and_tiny_tables():
    X, y = noisy(80)
    outputs = np.column_stack([y > 0, X[:, 1] > 0])
    tuned = weald.tune(weald.RandomForestClassifier(5), sparse.csc_array(X), outputs)
    assert tuned.predict(X).shape == (80, 2)
    assert weald.tune(weald.RandomForestRegressor(5), X[:1], y[:1]).predict(X[:1]) == y[0]


def test_mistakes():
    X, y = noisy(50)
    with pytest.raises(weald.WealdError, match="not a Ridge"):
        weald.tune(Ridge(), X, y)
    with pytest.raises(weald.WealdError, match="is no scorer"):
        weald.tune(weald.RandomForestRegressor(), X, y, scoring="best")
    with pytest.raises(weald.WealdError, match="cannot score"):
        weald.tune(weald.RandomForestRegressor(), X, y, scoring="accuracy")
