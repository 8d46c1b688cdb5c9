"""SHAP values and path contributions."""

import itertools
import math

import numpy as np
import pytest
from scipy import sparse

import weald
from tests.engine.naive import fit, full_tree, mixed_forest, table, walk
from tests.needs import need_package
from weald.errors import WealdError
from weald.forest.explanation import expected_value, path_contributions, shap_values


def annotated(forest, place, x, new):
    """A tree's nodes with the new rows that pass them, their bag weights, and their mean values."""
    counts, nodes = forest.bag_counter()(place), walk(forest, place, new)
    weights = [int(counts[node.rows].sum()) for node in walk(forest, place, x)]
    for number, node in reversed(list(enumerate(nodes))):
        if node.column >= 0:
            pair = slice(node.left, node.left + 2)
            assert sum(weights[pair]) == weights[number]
            node.value = np.average([child.value for child in nodes[pair]], 0, weights[pair])
    return nodes, weights


def shapley_by_all_coalitions(forest, x, new):
    n_columns, found = x.shape[1], np.zeros((*new.shape, forest.grown.layout.width))
    for place in range(forest.n_trees):
        nodes, weights = annotated(forest, place, x, new)
        for known in itertools.product([False, True], repeat=n_columns):
            shares, worth = {0: np.ones(len(new))}, 0
            for number, node in enumerate(nodes):
                if node.column < 0:
                    worth += shares[number][:, None] * node.value
                    continue
                right = weights[node.left + 1] / weights[number]
                right = node.sends_right(new) if known[node.column] else right
                shares[node.left] = shares[number] * (1 - right)
                shares[node.left + 1] = shares[number] * right
            for column, is_known in enumerate(known):
                orders = n_columns * math.comb(n_columns - 1, sum(known) - is_known)
                found[:, column] += worth / orders * (1 if is_known else -1)
    return found / forest.n_trees


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize(("n_outputs", "is_wide"), [(1, False), (1, True), (2, False)])
def test_shap_values_equal_the_sum_over_all_coalitions(criterion, n_outputs, is_wide):
    forest, x, _ = mixed_forest(criterion, 100, n_outputs, is_wide, n_trees=2, min_samples_leaf=2)
    found = shap_values(forest, x[:37]).reshape(37, 5, -1)
    np.testing.assert_allclose(found, shapley_by_all_coalitions(forest, x, x[:37]), atol=1e-11)
    total = found.sum(axis=1) + expected_value(forest)
    np.testing.assert_allclose(total, forest.probabilities(x[:37]), atol=1e-11)


@pytest.mark.parametrize("kind", ["RandomForestClassifier", "ExtraTreesRegressor"])
def test_shap_values_equal_those_of_the_shap_package(kind):
    shap = need_package("shap")
    x, y = table(1, 300, "gini")
    x = np.hstack([x, np.random.default_rng(0).normal(size=(300, 12)).astype(np.float32)])
    model = getattr(weald, kind)(4, random_state=0).fit(x, y)
    peer = shap.TreeExplainer(model)
    np.testing.assert_allclose(model.shap_values(x[:20]), peer.shap_values(x[:20]), atol=1e-9)
    np.testing.assert_allclose(model.expected_value_, peer.expected_value)


def test_shap_values_stay_exact_on_a_tree_100_levels_deep():
    """The tree is an OR of 100 columns, so a row of ones has a closed form."""
    x = np.vstack([np.eye(100), np.zeros((150, 100))])
    forest = full_tree(x, x.sum(axis=1))
    assert forest.depths.tolist() == [100]
    new = np.vstack([np.ones(100), np.zeros(100), np.random.default_rng(0).random((30, 100)) < 0.1])
    found = shap_values(forest, new)
    np.testing.assert_allclose(found.sum(axis=1) + 0.4, new.any(axis=1), atol=1e-12)
    # Any known column gives 1, and none gives 0.4: so each gains 0.6 when it comes first.
    np.testing.assert_allclose(found[0], 0.6 / 100, atol=1e-12)
    assert (found[1] < 0).all()


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize("is_wide", [False, True])
def test_path_contributions_credit_each_step_to_its_column(criterion, is_wide):
    forest, x, y = mixed_forest(criterion, 300, is_wide=is_wide, min_samples_leaf=2)
    expected = np.zeros((*x.shape, forest.grown.layout.width))
    for place in range(forest.n_trees):
        nodes = annotated(forest, place, x, x)[0]
        for node in (node for node in nodes if node.column >= 0):
            for child in nodes[node.left : node.left + 2]:
                expected[child.rows, node.column] += (child.value - node.value) / forest.n_trees
    classes = y if criterion == "gini" else None
    expected = expected[np.arange(300), :, 0 if classes is None else classes]
    np.testing.assert_allclose(path_contributions(forest, x, classes), expected, atol=1e-12)


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize("copies", [1, 4, 14])
def test_path_contributions_have_the_same_bits_in_any_batch(criterion, copies):
    x, y = table(7, 9000, criterion, missing=0.02)
    x = np.tile(x, copies)
    forest = fit(x[:900], y[:900], criterion, n_trees=20, max_features=2)
    classes = y if criterion == "gini" else np.zeros(len(y), int)
    found = path_contributions(forest, x, classes)
    for first in range(0, len(x), 500):
        rows = slice(first, first + 7)
        np.testing.assert_array_equal(
            path_contributions(forest, x[rows], classes[rows]), found[rows]
        )
    expected = forest.probabilities(x)[np.arange(len(x)), classes]
    np.testing.assert_allclose(found.sum(1) + expected_value(forest)[classes], expected, atol=1e-12)


@pytest.mark.parametrize("explain", [shap_values, path_contributions])
@pytest.mark.parametrize("options", [{}, {"voting": "hard"}, {"ccp_alpha": 9.0}], ids=str)
@pytest.mark.parametrize("n_classes", [1, 2, 4])
def test_explanations_of_a_class_sum_to_its_probability(explain, options, n_classes):
    x, y = table(2, 150, "gini", n_classes=n_classes)
    forest = fit(x, y, "gini", n_trees=5, min_samples_leaf=3, **options)
    found = explain(forest, x, y)
    expected = forest.probabilities(x)[np.arange(150), y]
    np.testing.assert_allclose(found.sum(axis=1) + expected_value(forest)[y], expected, atol=1e-12)
    np.testing.assert_array_equal(explain(forest, sparse.csr_array(x), y), found)
    assert explain(forest, x[:0], y[:0]).shape == (0, 5)


@pytest.mark.parametrize("explain", [shap_values, path_contributions])
@pytest.mark.parametrize("classes", [[0, 1], [0, 1, 3], [0, 1, -1]], ids=str)
def test_classes_that_do_not_suit_the_rows_are_refused(explain, classes):
    forest, x, _ = mixed_forest("gini")
    with pytest.raises(WealdError, match="for each of the 3 rows"):
        explain(forest, x[:3], np.array(classes))
