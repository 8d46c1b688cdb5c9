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

from weald import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor, WealdError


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


def test_tools_that_would_misread_a_tree_are_refused(fields):
    table, crop = fields
    codes = 20240101.0 + np.arange(400)[:, None]
    days = pd.DataFrame({"day": pd.date_range("2024", periods=400)})
    for X, cause in [(table, "categories, such as 'soil'"), (codes, "float32"), (days, "'day'")]:
        forest = RandomForestRegressor(3).fit(X, crop)
        for tool in (shap.TreeExplainer, treelite.sklearn.import_model):
            with pytest.raises(WealdError, match=cause):
                tool(forest)
        for misread in (pickle.dumps, lambda arrays: np.array(arrays.threshold)):
            with pytest.raises(WealdError, match=cause):
                misread(forest[0].tree_)
        assert_array_equal(pickle.loads(pickle.dumps(forest[0])).predict(X), forest[0].predict(X))
        assert_allclose(np.mean([member.predict(X) for member in forest], 0), forest.predict(X))
        assert forest[0].decision_path(X).sum(axis=1).max() == forest[0].get_depth() + 1


@pytest.mark.parametrize("n_levels", [2, 40, 256, 257])
def test_scikit_learns_code_routes_categories_where_it_can_hold_them(kind, n_levels):
    random = np.random.default_rng(n_levels)
    codes = np.arange(1000) % n_levels
    X = np.c_[codes, random.normal(size=1000)].astype(np.float32)
    y = random.permutation(n_levels)[codes] % 2 + (X[:, 1] > 0)
    X[random.choice(np.arange(300, 1000), 50), 0] = np.nan
    member = kind(1, categorical_features=[0], max_features=None).fit(X, y)[0]
    if not hasattr(member.tree_, "split_kind") or n_levels > 256:
        with pytest.raises(WealdError, match="categories"):
            member.tree_.predict(X)
        return
    assert_array_equal(member.tree_.apply(X), member.apply(X))
    assert_allclose(member.tree_.predict(X).squeeze(), values_of(member, X))
    assert_array_equal(member.tree_.split_kind == 1, member.tree_.feature == 0)
    assert clone(member).fit(X[:200], y[:200] > 0).is_categorical_.tolist() == [True, False]


def test_scikit_learns_pictures_show_a_subset_and_keep_its_text():
    labels = ['<5 "cm"', "$a$", "deep"]
    table = pd.DataFrame({"soil": labels * 9})
    member = RandomForestRegressor(1, bootstrap=False).fit(table, [1, 1, 7] * 9)[0]
    assert tree.export_text(member, feature_names=["soil"]).splitlines()[:2] == [
        '|--- soil <= {$a$, <5 "cm"}',
        "|   |--- value: [1.00]",
    ]
    root = "x[0] <= {%24a%24, %3C5 %22cm%22}"
    assert root in tree.export_graphviz(member)
    assert tree.plot_tree(member)[0].get_text().startswith(root)
    plt.close()


def test_scikit_learns_pictures_show_a_float64_threshold():
    days = 20240101.0 + np.arange(8)[:, None]
    member = RandomForestRegressor(1, bootstrap=False).fit(days, np.arange(8) > 2)[0]
    assert tree.export_text(member).startswith("|--- feature_0 <= 20240103.50")


def test_shap_takes_coordinates_and_timestamps_after_the_remedy(numbers):
    random, y = np.random.default_rng(0), numbers[1]
    X = pd.DataFrame({"lat": 52.37 + random.uniform(0, 1e-3, 300), "time": 1.7e9 + np.arange(300)})
    with pytest.raises(WealdError, match=r"X.astype\('float32'\)"):
        shap.TreeExplainer(RandomForestRegressor(3).fit(X, y))
    forest = RandomForestRegressor(3).fit(X.astype("float32"), y)
    assert_allclose(shap.TreeExplainer(forest).shap_values(X), forest.shap_values(X), atol=1e-9)


@pytest.mark.parametrize("kind", [RandomForestRegressor, ExtraTreesRegressor])
def test_other_tools_read_ordered_numbers_as_numbers(kind, numbers):
    X, y = numbers
    doses = np.array([0.1, 20, 300])[y]
    table = pd.DataFrame({"dose": pd.Categorical(doses, ordered=True), "other": X[:, 3]})
    forest = kind(3).fit(table, y + X[:, 3])
    wanted = forest.shap_values(table)
    assert_allclose(shap.TreeExplainer(forest).shap_values(table), wanted, atol=1e-9)

    table["dose"] = table.dose.cat.reorder_categories([20, 0.1, 300])
    with pytest.raises(WealdError, match="'dose'"):
        shap.TreeExplainer(kind(3).fit(table, y))


def test_partial_dependence_on_ordered_numbers_and_of_one_tree():
    table = pd.DataFrame({"dose": pd.Categorical([30.0, 10.0, 20.0] * 9, [30.0, 10.0, 20.0], True)})
    forest = RandomForestRegressor(2, bootstrap=False).fit(table, [5, 6, 7] * 9)
    for model in (forest, forest[0]):
        found = partial_dependence(model, table, ["dose"], categorical_features=["dose"])
        assert_allclose(found.average, [[6, 7, 5]])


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
