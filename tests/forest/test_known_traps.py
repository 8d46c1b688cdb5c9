"""Inputs on which other forests have gone wrong."""

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.metrics import r2_score

import weald
from tests.engine.naive import column, fit, full_tree, mixed_forest, table
from tests.model.stored_models import answers
from weald.errors import WealdError
from weald.importance.permutation import KINDS, permutation_importance
from weald.model.storage import load_model, save_model

ONE_FULL_TREE = {"n_estimators": 1, "bootstrap": False, "max_features": None}


def test_missing_values_get_a_leaf_of_their_own():
    x = column(np.nan, np.nan, 10, 20, 30, 40)
    model = weald.RandomForestRegressor(**ONE_FULL_TREE).fit(x, [8, 10, 1, 2, 3, 4])
    assert model.predict(x).tolist() == [9, 9, 1, 2, 3, 4]
    assert (model.estimators_[0].tree_.impurity >= 0).all()


@pytest.mark.parametrize("offset", [0, -1000])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_value_first_missing_in_prediction_follows_the_heavier_child(offset, sign):
    x = column(*range(1, 101))
    forest = fit(sign * (x + offset), np.where(x[:, 0] <= 10, 0, 50))
    assert forest.predict(column(np.nan)).tolist() == [50]


@pytest.mark.parametrize(
    "pair", [(1e-9, 3e-9), (20240131, 20240132), (1e-60, 3e-60), (1e60, 3e60), (1, 1 + 1e-12)]
)
@pytest.mark.parametrize("random_thresholds", [False, True])
def test_close_values_are_told_apart_before_and_after_saving(tmp_path, pair, random_thresholds):
    forest = full_tree(column(*pair), [0, 1], "gini", random_thresholds=random_thresholds)
    save_model(tmp_path / "model.weald", forest)
    for each in (forest, load_model(tmp_path / "model.weald").forest):
        assert each.predict(column(*pair)).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("draw", "needs_float64"),
    [
        (lambda random: random.normal(size=50_000), False),
        (lambda random: random.lognormal(size=50_000).round(2), False),
        (lambda random: random.integers(0, 2**24, 50_000), False),
        (lambda random: random.integers(1.5e9, 1.7e9, 50_000), True),
        (lambda random: random.uniform(5_200_000, 5_210_000, 50_000), True),
        (lambda random: random.uniform(52.1, 52.2, 50_000), True),
        (lambda random: random.choice([0, 20240131, 20240132], 50_000), True),
    ],
    ids=["normal", "rounded", "counts", "times", "metres", "degrees", "date codes"],
)
def test_float64_is_kept_where_float32_would_lose_something(draw, needs_float64):
    x = draw(np.random.default_rng(0)).astype(float)[:, None]
    assert fit(x, x[:, 0], n_trees=1, max_depth=1).needs_float64 == needs_float64


def test_a_heavy_tail_keeps_an_exact_forests_error():
    x, new = np.random.default_rng(0).lognormal(sigma=2, size=(2, 20_000, 1))
    top = new[(new > np.quantile(x, 0.996)) & (new < x.max())][:, None]
    options = {"n_estimators": 12, "random_state": 0}
    found, exact = (
        library.RandomForestRegressor(**options).fit(x, x[:, 0]).predict(top)
        for library in (weald, ensemble)
    )
    assert len(np.unique(found)) > len(top) / 2
    errors = [np.abs(values / top[:, 0] - 1).mean() for values in (found, exact)]
    assert errors[0] < 1.3 * errors[1]


def test_categories_are_matched_by_name():
    soils = pd.DataFrame({"soil": pd.Categorical(["clay", "loam", "sand"] * 30)})
    model = weald.RandomForestRegressor(random_state=0).fit(soils, [1, 5, 9] * 30)
    for kinds in (["sand"], ["sand", "loam", "clay"]):
        assert model.predict(pd.DataFrame({"soil": pd.Categorical(["sand"], kinds)})) == [9]


def test_columns_are_matched_by_name():
    frame = pd.DataFrame(np.random.default_rng(0).random((50, 2)), columns=["rain", "slope"])
    model = weald.RandomForestRegressor(5).fit(frame, frame["rain"])
    np.testing.assert_array_equal(model.predict(frame[["slope", "rain"]]), model.predict(frame))
    with pytest.raises(WealdError, match="'slope'"):
        model.predict(frame[["rain"]])


def test_classes_are_sorted_everywhere():
    x, y = column(0, 1, 2, 0).repeat(10, axis=0), np.repeat(["water", "crop", "urban", "water"], 10)
    model = weald.RandomForestClassifier(random_state=0, oob_score=True).fit(x, y)
    assert model.classes_.tolist() == ["crop", "urban", "water"]
    shares = model.oob_table()[["p_crop", "p_urban", "p_water"]]
    for found in (model.predict_proba(x), model.oob_decision_function_, shares):
        np.testing.assert_array_equal(found, y[:, None] == model.classes_)


def test_rows_never_out_of_bag_are_not_scored():
    x, y = table(0, 300)
    with pytest.warns(UserWarning, match="OOB"):
        model = weald.RandomForestRegressor(1, oob_score=True, random_state=0).fit(x, y + 1000)
    is_out = ~np.isin(np.arange(300), model.estimators_samples_[0])
    np.testing.assert_array_equal(np.isnan(model.oob_prediction_), ~is_out)
    assert model.oob_score_ == pytest.approx(r2_score(y[is_out] + 1000, model.predict(x[is_out])))


def test_probabilities_of_many_trees_sum_to_one():
    x, y = table(1, 1000, "gini", n_classes=6)
    model = weald.RandomForestClassifier(500, min_samples_leaf=3, random_state=0)
    shares = model.fit(x[:500], y[:500]).predict_proba(x)
    np.testing.assert_allclose(shares.sum(axis=1), 1, rtol=0, atol=1e-9)
    np.testing.assert_array_equal(model.predict(x), shares.argmax(axis=1))


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize("random_thresholds", [False, True])
def test_the_number_of_threads_changes_no_bit(criterion, random_thresholds):
    options = {"out_of_bag": True, "quantiles": criterion != "gini", "min_samples_leaf": 2}
    options |= {"random_thresholds": random_thresholds, "n_trees": 9}

    def everything(threads):
        forest, x, y = mixed_forest(criterion, 3000, threads=threads, **options)
        shuffled = [permutation_importance(forest, x, y, kind, 2, threads) for kind in KINDS]
        return answers(forest, x), forest.probabilities(x, threads), np.array(shuffled)

    expected = everything(1)
    for threads in (2, 4):
        np.testing.assert_equal(everything(threads), expected)


def test_quantiles_follow_the_data():
    random = np.random.default_rng(0)
    x = random.uniform(0, 10, (2000, 1))
    y = 10 * x[:, 0] + random.normal(size=2000)
    model = weald.RandomForestRegressor(quantiles=True, min_samples_leaf=10, random_state=0)
    found = model.fit(x, y).predict_quantiles(column(1, 9), [0.05, 0.5, 0.95])
    assert found[:, 1] == pytest.approx([10, 90], abs=1)
    assert (np.diff(found) > 0).all()
    assert y.min() <= found.min() <= found.max() <= y.max()
