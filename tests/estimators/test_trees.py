"""The trees in `estimators_`, and the tools that read them."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import shap
import treelite
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, tree
from sklearn.base import clone, is_classifier
from sklearn.inspection import PartialDependenceDisplay, partial_dependence

from weald import RandomForestClassifier, RandomForestRegressor, WealdError


@pytest.fixture(params=["complete", "with_blanks"])
def rows(request, numbers):
    X, y = numbers
    if request.param == "with_blanks":
        X[(y == 2) & (X[:, 3] > 0), 4] = X[::7, 0] = np.nan
    return X.astype(np.float32), y


def values_of(forest, X):
    return forest.predict_proba(X) if is_classifier(forest) else forest.predict(X)


def test_scikit_learns_code_routes_rows_as_weald_does(kind, rows):
    X, y = rows
    forest = kind(4, min_samples_leaf=2, random_state=0).fit(X, y)
    X[::5, 1] = np.nan
    paths, firsts = forest.decision_path(X)
    for place, member in enumerate(forest):
        assert_array_equal(member.tree_.apply(X), forest.apply(X)[:, place])
        assert_array_equal(member.tree_.apply(X), member.apply(X))
        wanted = member.tree_.decision_path(X).toarray()
        assert_array_equal(paths[:, firsts[place] : firsts[place + 1]].toarray(), wanted)
        assert_array_equal(member.decision_path(X).toarray(), wanted)
        assert_allclose(member.tree_.compute_feature_importances(), member.feature_importances_)
    means = np.mean([member.tree_.predict(X) for member in forest], axis=0)
    assert_allclose(means.squeeze(), values_of(forest, X))


@pytest.mark.parametrize(
    ("kind", "criterion"),
    [
        (RandomForestClassifier, "gini"),
        (RandomForestClassifier, "entropy"),
        (RandomForestRegressor, "squared_error"),
        (RandomForestRegressor, "poisson"),
    ],
)
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_the_arrays_of_a_tree_are_scikit_learns(numbers, kind, criterion, n_outputs):
    X, y = numbers[0].round(1), numbers[1] + 1
    y = y if n_outputs == 1 else np.c_[y, 1 + (X[:, 3] + y > 2)]
    options = {"bootstrap": False, "max_features": None, "min_samples_leaf": 25}
    ours, theirs = (
        each(1, criterion=criterion, max_depth=3, **options).fit(X, y, np.linspace(1, 2, 300))[0]
        for each in (kind, getattr(ensemble, kind.__name__))
    )
    names = "children_left children_right feature threshold value impurity n_node_samples"
    for name in [*names.split(), "weighted_n_node_samples", "max_depth", "n_leaves"]:
        wanted = getattr(theirs.tree_, name)
        assert_allclose(getattr(ours.tree_, name), wanted, atol=1e-6, err_msg=name)


def test_shap(kind, rows):
    X, y = rows
    forest = kind(5, random_state=0).fit(X, y)
    explainer = shap.TreeExplainer(forest)
    assert_allclose(explainer.shap_values(X[:30]), forest.shap_values(X[:30]), atol=1e-9)
    assert_allclose(explainer.expected_value, forest.expected_value_)


def test_shap_and_treelite_follow_hard_votes(numbers):
    X, y = numbers[0].astype(np.float32), numbers[1]
    forest = RandomForestClassifier(5, max_depth=3, voting="hard").fit(X, y)
    assert_allclose(shap.Explainer(forest)(X[:9]).values, forest.shap_values(X[:9]), atol=1e-9)
    found = treelite.gtil.predict(treelite.sklearn.import_model(forest), X)
    assert_allclose(found.squeeze(), forest.predict_proba(X), atol=1e-6)


def test_treelite(kind, rows):
    X, y = rows
    forest = kind(5, min_samples_leaf=2, random_state=0).fit(X, y)
    found = treelite.gtil.predict(treelite.sklearn.import_model(forest), X)
    assert_allclose(found.squeeze(), values_of(forest, X), atol=1e-6)


def test_scikit_learns_pictures_of_a_tree(kind, rows):
    member = kind(1, max_depth=2, random_state=0).fit(*rows)[0]
    root = f"x[{member.tree_.feature[0]}] <= "
    assert tree.plot_tree(member, filled=True)[0].get_text().startswith(root)
    plt.close()
    assert root in tree.export_graphviz(member)
    assert tree.export_text(member).startswith(f"|--- feature_{member.tree_.feature[0]} <=")


def test_partial_dependence_by_brute_force(kind, rows):
    X, y = rows
    forest = kind(3, random_state=0).fit(X, y)
    found = partial_dependence(forest, X, [1], method="brute", custom_values={1: [-1.0, 1.0]})
    wanted = [values_of(forest, np.where(np.arange(5) == 1, at, X)).mean(axis=0) for at in (-1, 1)]
    assert_allclose(found.average.T.squeeze(), wanted)


@pytest.mark.parametrize("features", [[0], [0, 4]])
def test_partial_dependence_where_scikit_learn_cannot_hold_the_trees(rows, features):
    """A constant column of text changes no tree, so scikit-learn's traversal is the reference."""
    table = pd.DataFrame(rows[0], columns=list("abcde"))
    options = {"custom_values": {0: [-1.0, 0.1, 2.0], 4: [-0.5, 0.5]}}
    found, wanted = (
        partial_dependence(
            RandomForestRegressor(4, min_samples_leaf=9, random_state=0).fit(data, rows[1]),
            data,
            features,
            **options,
        ).average
        for data in (table.assign(f="same"), table.assign(f=0.0))
    )
    assert_allclose(found, wanted)


def test_partial_dependence_on_categories(fields):
    table, crop = fields[0].fillna({"soil": "peat"}), fields[1]
    forest = RandomForestRegressor(10, random_state=0).fit(table, crop)
    found, wanted = (
        partial_dependence(forest, table, ["soil"], categorical_features=["soil"], method=method)
        for method in ("auto", "brute")
    )
    assert_allclose(found.average, wanted.average, atol=0.3)
    display = PartialDependenceDisplay.from_estimator(
        forest, table, ["slope", "soil"], categorical_features=["soil"], grid_resolution=5
    )
    assert_allclose(display.pd_results[1].average, found.average)
    plt.close()


def test_trees_with_no_scikit_learn_form_say_why_and_still_predict(fields):
    table, crop = fields
    dates = 20240101.0 + np.arange(400)[:, None]
    for X, cause in [(table, "categories, such as 'soil'"), (dates, "float32")]:
        forest = RandomForestRegressor(3).fit(X, crop)
        with pytest.raises(WealdError, match=cause):
            shap.TreeExplainer(forest)
        assert_allclose(np.mean([member.predict(X) for member in forest], 0), forest.predict(X))
        assert forest[0].decision_path(X).sum(axis=1).max() == forest[0].get_depth() + 1


def test_a_tree_pickles_and_clones(numbers):
    X, y = numbers
    member = RandomForestClassifier(2, max_depth=3).fit(X, y)[1]
    assert_array_equal(pickle.loads(pickle.dumps(member)).predict(X), member.predict(X))
    assert clone(member).fit(X, y).get_depth() == 3


def test_choosing_among_the_trees(numbers):
    X, y = numbers
    forest = RandomForestRegressor(6).fit(X, y)
    votes, bags = np.array([member.predict(X) for member in forest]), forest.estimators_samples_
    forest.estimators_ = forest.estimators_[1:5]
    assert_allclose(forest.predict(X), votes[1:5].mean(axis=0))
    del forest.estimators_[0]
    forest.estimators_.reverse()
    assert_allclose(pickle.loads(pickle.dumps(forest)).predict(X), votes[2:5].mean(axis=0))
    assert_array_equal(forest.estimators_samples_, bags[4:1:-1])
    assert forest.apply(X).shape == (300, 3)


def test_merging_forests(numbers):
    X, y = numbers
    first, second = (RandomForestClassifier(size).fit(X, y) for size in (2, 6))
    wanted = 0.25 * first.predict_proba(X) + 0.75 * second.predict_proba(X)
    first.estimators_ += second.estimators_
    assert_allclose(first.predict_proba(X), wanted)
    with pytest.raises(WealdError, match="bags"):
        first.estimators_samples_  # noqa: B018


def test_unsuitable_trees_are_refused(numbers):
    X, y = numbers
    forest = RandomForestClassifier(2).fit(X, y)
    own, wanted = list(forest), forest.predict_proba(X)
    others = [
        RandomForestClassifier(1).fit(X, y + 1),
        RandomForestClassifier(1).fit(X[:, 1:], y),
        ensemble.RandomForestClassifier(1).fit(X, y),
        [],
    ]
    for other in others:
        with pytest.raises(WealdError, match="estimators_"):
            forest.estimators_ = list(other)
    forest.estimators_.append(others[0][0])
    with pytest.raises(WealdError, match="estimators_"):
        forest.predict(X)
    forest.estimators_ = own
    assert_array_equal(forest.predict_proba(X), wanted)
