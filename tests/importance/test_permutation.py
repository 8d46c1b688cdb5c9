"""Permutation importance: its expectation worked out in full, and what it is known to show."""

import numpy as np
import pytest
from scipy import sparse

from tests.engine.naive import fit, mixed_forest, table, tree_predictions
from weald.errors import WealdError
from weald.importance.conditioning import associated_columns
from weald.importance.permutation import KINDS, permutation_importance
from weald.schema.encoding import Schema


def expected_rise(predict, x, y, is_classes):
    """A shuffle gives each row the value of any row with equal chance, so try all the pairs."""

    def loss(rows, truth):
        values, truth = predict(rows), truth.reshape(len(truth), -1)
        if is_classes:
            return (values.round(10).reshape(len(truth), -1, 3).argmax(axis=2) != truth).mean()
        return ((values - truth) ** 2).mean()

    rises = []
    for place in range(x.shape[1]):
        pairs = x.repeat(len(x), axis=0)
        pairs[:, place] = np.tile(x[:, place], len(x))
        rises.append(loss(pairs, y.repeat(len(x), axis=0)) - loss(x, y))
    return np.array(rises)


@pytest.mark.parametrize("kind", ["held_out", "oob"])
@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize(("n_outputs", "is_wide"), [(1, False), (2, True)])
def test_many_shuffles_approach_the_mean_over_all_pairs(kind, criterion, n_outputs, is_wide):
    forest, x, y = mixed_forest(criterion, 90, n_outputs, is_wide, n_trees=3, min_samples_leaf=2)
    is_classes = criterion == "gini"
    if kind == "held_out":
        expected = expected_rise(forest.probabilities, x, y, is_classes)
    else:
        expected = 0
        for place in range(3):
            is_out = forest.bag_counter()(place) == 0

            def predict(rows, place=place):
                return tree_predictions(forest, rows)[0][place]

            expected += expected_rise(predict, x[is_out], y[is_out], is_classes) / 3
    found = permutation_importance(forest, x, y, kind, n_repeats=400)
    assert found.index.tolist() == list(forest.schema.names)
    expected /= 1 if is_classes else y.var(axis=0).mean()
    assert (np.abs(found["mean"] - expected) <= 4 * found["std"] / 20 + 1e-12).all()
    assert 0 < found["std"].max() < 0.3


@pytest.mark.parametrize("kind", KINDS)
def test_noise_fools_impurity_importance_but_not_permutation(kind):
    random = np.random.default_rng(0)
    x = np.column_stack([random.integers(0, 2, 3000), random.normal(size=3000), np.ones(3000)])
    y = (x[:, 0] > 0) ^ (random.random(3000) < 0.3)
    forest = fit(x[:1500], y[:1500], "gini", n_trees=30, min_samples_leaf=3)
    assert forest.impurity_importance[1] > forest.impurity_importance[0]
    rows = slice(1500, None) if kind == "held_out" else slice(1500)
    signal, noise, constant = permutation_importance(forest, x[rows], y[rows], kind)["mean"]
    assert signal > 0.07
    assert abs(noise) < 0.05
    assert constant == 0


@pytest.mark.parametrize("is_categorical", [False, True])
def test_conditioning_takes_the_credit_from_a_mere_correlate(is_categorical):
    random = np.random.default_rng(1)
    cause, other, blur, noise = random.normal(size=(4, 3000))
    cause = np.digitize(cause, [-1.5, -1, -0.5, 0, 0.5, 1, 1.5])
    x, y = np.column_stack([cause, cause + blur / 2, other]), cause / 2 + other + noise / 4
    forest = fit(x, y, n_trees=20, max_features=1, levels={0: 8} if is_categorical else None)
    plain, conditional = (permutation_importance(forest, x, y, kind)["mean"] for kind in KINDS[1:])
    assert plain["x1"] > 0.1
    assert abs(conditional["x1"]) < plain["x1"] / 8
    assert conditional["x0"] > 2 * conditional["x1"]
    assert conditional["x2"] == pytest.approx(plain["x2"], rel=0.05)


def test_only_related_columns_are_conditioned_on():
    x = np.random.default_rng(3).normal(size=(2000, 150))
    x[:, 149], x[:, 70], x[:, 5] = x[:, 0] ** 2, x[:, 63] + x[:, 70], 1
    pairs = np.argwhere(associated_columns(x, Schema.learn(x)[0]))
    assert pairs.tolist() == [[0, 149], [63, 70], [70, 63], [149, 0]]


@pytest.mark.parametrize("kind", KINDS)
def test_threads_sparseness_and_the_targets_scale_change_nothing(kind):
    x, y = table(2, 900, missing=0.02)
    forest = fit(x, y, n_trees=4)
    expected = permutation_importance(forest, x, y, kind, threads=1)
    found = permutation_importance(forest, sparse.csr_array(x), y, kind, threads=3)
    assert found.equals(expected)
    for scale in (2.0**-450, 2.0**450):
        found = permutation_importance(fit(x, y * scale, n_trees=4), x, y * scale, kind)
        np.testing.assert_allclose(found, expected)


def test_a_class_that_the_forest_never_saw_is_always_wrong():
    forest, x, y = mixed_forest("gini")
    assert not permutation_importance(forest, x, y + 10)["mean"].any()


@pytest.mark.parametrize(
    ("options", "rows", "arguments", "message"),
    [
        ({}, slice(None), {"kind": "gini"}, "kind must be"),
        ({}, slice(None), {"n_repeats": 0}, "n_repeats must be"),
        ({}, slice(50), {"kind": "oob"}, "the 200 training rows"),
        ({}, slice(0), {}, "shape"),
        ({"bootstrap": False}, slice(None), {"kind": "conditional"}, "No tree left any row out"),
    ],
)
def test_impossible_requests_are_refused(options, rows, arguments, message):
    forest, x, y = mixed_forest(**options)
    with pytest.raises(WealdError, match=message):
        permutation_importance(forest, x[rows], y[rows], **arguments)
