"""Quantiles and the calibration of intervals, against Meinshausen's weights written out."""

import numpy as np
import pytest

from tests.engine.naive import fit, mixed_forest, table, tree_predictions
from weald.errors import WealdError
from weald.forest.quantiles import calibrated, conformity, predict_interval, predict_quantiles


def naive_quantiles(shares_leaf, y, levels):
    """`shares_leaf` has, for each tree, the weight of each training row in the query's leaf."""
    shares_leaf = shares_leaf[shares_leaf.any(axis=1)]
    weights = (shares_leaf / shares_leaf.sum(axis=1, keepdims=True)).mean(axis=0)
    found = np.sort(y[weights > 0])
    order = np.argsort(y)
    reached = np.cumsum(weights[order])[np.searchsorted(y[order], found, "right") - 1]
    return [found[np.argmax(reached >= level - 1e-11)] for level in levels]


@pytest.mark.parametrize("min_leaf", [1, 10])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(("n_rows", "decimals"), [(64, 0), (4500, 9)])
def test_quantiles_follow_meinshausen(min_leaf, is_weighted, n_rows, decimals):
    x, y = table(1, n_rows, missing=0.05)
    y, new, levels = y.round(decimals), table(2, 40, missing=0.05)[0], [0.5, 0, 1, 0.25, 0.05, 0.5]
    weights = np.arange(n_rows) % 4 / 2 if is_weighted else np.ones(n_rows)
    forest = fit(x, y, n_trees=4, quantiles=True, min_samples_leaf=min_leaf, weights=weights)
    trained, reached = tree_predictions(forest, x)[1], tree_predictions(forest, new)[1]
    expected = [naive_quantiles((trained == at[:, None]) * weights, y, levels) for at in reached.T]
    np.testing.assert_array_equal(predict_quantiles(forest, new, levels), expected)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("options", [{}, {"max_depth": 1}, {"max_depth": 4}], ids=str)
@pytest.mark.parametrize("ties", [(0, 0), (-9, 1), (-0.5, 0.5), (0, 9)], ids=str)
def test_quantiles_of_large_leaves_and_ties_follow_meinshausen(is_weighted, options, ties):
    x, y = table(5, 3000)
    y[(ties[0] < y) & (y < ties[1])] = np.mean(ties)
    new, levels = table(6, 25)[0], [0, 0.001, 0.05, 0.3, 0.5, 0.95, 1]
    weights = np.arange(3000) % 5 * 0.3 if is_weighted else np.ones(3000)
    forest = fit(x, y, n_trees=5, quantiles=True, weights=weights, max_features=2, **options)
    trained, reached = forest.leaves(x), forest.leaves(new)
    expected = [naive_quantiles((trained == at[:, None]) * weights, y, levels) for at in reached.T]
    np.testing.assert_array_equal(predict_quantiles(forest, new, levels), expected)


def test_long_tables_get_the_same_quantiles():
    forest, x, _ = mixed_forest(quantiles=True)
    expected = np.tile(predict_quantiles(forest, x, 0.3), (200, 1))
    np.testing.assert_array_equal(predict_quantiles(forest, np.tile(x, (200, 1)), [0.3]), expected)
    assert predict_quantiles(forest, x[:0], [0.1, 0.9]).shape == (0, 2)
    assert predict_interval(forest, x[:0]).shape == (0, 2)


@pytest.mark.parametrize("group_size", [1, 5, 40])
@pytest.mark.parametrize("min_leaf", [4, 45])
@pytest.mark.parametrize("weights", [np.ones(200), 1 + np.arange(200) % 3], ids=["equal", "not"])
def test_calibration_uses_neither_a_rows_own_trees_nor_its_groups_responses(
    group_size, min_leaf, weights
):
    units = np.arange(200) // group_size
    options = {"groups": units if group_size > 1 else None, "min_samples_leaf": min_leaf}
    if group_size == 1 and np.ptp(weights):  # As chances, they would be calibrated in folds.
        options |= {"bootstrap": False, "max_samples": 0.6}
    forest, x, y = mixed_forest(quantiles=True, weights=weights, **options)
    values, leaves = tree_predictions(forest, x)
    is_out = np.array(list(map(forest.bag_counter(), range(6)))) == 0
    least, expected = 1e-3 * (np.sort(y)[180] - np.sort(y)[20]), []
    for row in np.flatnonzero(is_out.any(axis=0)):
        shares_leaf = (leaves == leaves[:, [row]]) & (units != units[row]) & is_out[:, [row]]
        low, high = naive_quantiles(shares_leaf * weights, y, [0.05, 0.95])
        centre = values[is_out[:, row], row, 0].mean()
        reach = centre - low if y[row] < centre else high - centre
        expected.append(abs(y[row] - centre) / (max(reach, 0) + least))
    copies = weights[is_out.any(axis=0)].astype(int)
    worth = round(copies.sum() ** 2 / (copies**2).sum())
    places = (2 * np.arange(worth) + 1) * copies.sum() / (2 * worth)
    expected = np.sort(np.repeat(expected, copies))[np.ceil(places).astype(int) - 1]
    np.testing.assert_allclose(forest.responses.stretches, expected, rtol=1e-6)


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_cover_their_share_of_the_rows_that_calibrated_them(coverage):
    x, y = table(3, 1199)
    forest = fit(x[:1000], y[:1000], n_trees=20, quantiles=True, bootstrap=False)
    with pytest.raises(WealdError, match="out-of-bag rows, and this forest has none"):
        predict_interval(forest, x)
    x, y = x[1000:], y[1000:].clip(y[:1000].min(), y[:1000].max())
    low, high = predict_interval(calibrated(forest, conformity(forest, x, y)), x, coverage).T
    assert ((low <= y) & (y <= high)).sum() == 200 * coverage


def test_a_constant_target_has_intervals_of_no_width():
    x = table(4, 50)[0]
    forest = fit(x, np.full(50, 0.1), quantiles=True)
    np.testing.assert_array_equal(predict_interval(forest, x), 0.1)


@pytest.mark.parametrize("level", [-0.1, 1.1, np.nan, 90, [[0.5]], "median", None], ids=str)
def test_impossible_levels_are_refused(level):
    forest, x, _ = mixed_forest(quantiles=True)
    with pytest.raises(WealdError, match="from 0 to 1"):
        predict_quantiles(forest, x, level)
    with pytest.raises(WealdError, match="between 0 and 1"):
        predict_interval(forest, x, level)


def test_quantiles_need_the_responses():
    forest, x, _ = mixed_forest()
    with pytest.raises(WealdError, match="quantiles=True"):
        predict_quantiles(forest, x, [0.5])
