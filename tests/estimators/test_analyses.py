"""Scored and grouped importance, its test, and partial dependence, against brute force."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn import inspection, metrics

from weald import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from weald.errors import WealdError
from weald.forest import dependence
from weald.importance.permutation import KINDS


@pytest.fixture(scope="module")
def plots():
    rng, n = np.random.default_rng(0), 300
    sizes = pd.CategoricalDtype(["small", "medium", "large"], ordered=True)
    table = pd.DataFrame(
        {
            "rain": np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n)),
            "soil": rng.choice(np.array(["clay", "sand", "loam", None]), n),
            "size": pd.Series(rng.choice(sizes.categories, n), dtype=sizes),
            "sown": pd.Timestamp("2020", tz="Asia/Tokyo")
            + pd.to_timedelta(rng.integers(9, size=n), "D"),
            "wet": rng.random(n) < 0.5,
            "noise": rng.integers(1000, size=n),
        }
    ).set_axis(np.arange(n)[::-1] // 2)
    y = 2 * table.rain.fillna(1) + 2 * (table.soil == "clay") + table.wet + table.sown.dt.day / 4
    return table, (y + rng.normal(0, 0.5, n)).to_numpy()


def fitted(table, y, **options):
    model = RandomForestRegressor if y.dtype.kind == "f" else RandomForestClassifier
    return model(**{"n_estimators": 6, "random_state": 0} | options).fit(table, y)


@pytest.mark.parametrize("scoring", ["roc_auc", "neg_log_loss", "neg_mean_absolute_error"])
def test_named_scores_agree_with_scikit_learn(plots, scoring):
    table, y = plots[0][["rain", "wet"]].astype(float).to_numpy(), plots[1]
    y = y if "error" in scoring else np.where(y > 2, "high", "low")
    forest = fitted(table, y, min_samples_leaf=30)
    ours = forest.permutation_importance(table, y, scoring=scoring, n_repeats=30)
    theirs = inspection.permutation_importance(
        forest, table, y, scoring=scoring, n_repeats=30, random_state=0
    )
    assert (abs(ours["mean"] - theirs.importances_mean) <= theirs.importances_std + 1e-12).all()
    assert ours["mean"].iloc[0] > 5 * theirs.importances_std[0]


@pytest.mark.parametrize("kind", KINDS)
def test_every_route_gives_the_same_figures(plots, kind):
    table, y = plots
    forest = fitted(table, y, n_estimators=3)

    def own(model, rows, truth):
        assert rows.dtypes[table.columns].equals(table.dtypes)
        return -metrics.mean_squared_error(truth, model.predict(rows))

    def of(rows=table, **options):
        return forest.permutation_importance(rows, y, kind=kind, n_repeats=2, **options)

    expected = of()
    assert_allclose(of(features={name: name for name in table}), expected, atol=1e-9)
    several = of(table.iloc[:, ::-1], scoring={"name": "neg_mean_squared_error", "own": own})
    for found in several.values():
        assert_allclose(found / y.var(), expected, atol=1e-9)
    labels = np.where(y > 2, "high", "low")
    forest, y = fitted(table, labels, n_estimators=3), labels
    assert_allclose(of(scoring=metrics.make_scorer(metrics.accuracy_score)), of(), atol=1e-9)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pl.DataFrame])
@pytest.mark.parametrize("scoring", [None, lambda model, X, y: model.score(X, y)])
def test_columns_of_a_set_move_together(form, scoring):
    x = np.random.default_rng(0).integers(2, size=(600, 3)).astype(float)
    y = 1.0 * (x[:, 0] == x[:, 1])
    forest = fitted(form(x), y)
    sets = {"pair": [0, 1], "one": 0, "rest": [-1], "all": range(3)}
    found = forest.permutation_importance(form(x), y, features=sets, scoring=scoring)["mean"]
    assert found.index.tolist() == list(sets)
    assert_allclose(found, [2, 2, 0, 2], atol=0.15)
    assert found["pair"] == pytest.approx(found["all"])


def test_a_set_is_not_conditioned_on_its_own_columns():
    cause, blur, noise = np.random.default_rng(0).normal(size=(3, 1000))
    x, y = np.column_stack([cause, cause + blur / 10]), cause + noise / 4
    forest, sets = fitted(x, y, max_features=1), {"both": [0, 1], "one": [0]}
    found = forest.permutation_importance(x, y, kind="conditional", features=sets)["mean"]
    assert found["both"] > 1.7 and found["one"] < 0.2


def test_trees_whose_rows_lack_a_class_are_passed_over():
    x = np.arange(40.0)[:, None]
    y = (x[:, 0] > 37).astype(int)
    forest = fitted(x, y, n_estimators=20)
    assert (
        forest.permutation_importance(x, y, kind="oob", scoring="neg_log_loss")["mean"].item() > 0
    )


@pytest.mark.parametrize("kind", KINDS[:2])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scoring": "auc"}, "is no scorer"),
        ({"scoring": "roc_auc"}, "cannot score this RandomForestRegressor"),
        ({"scoring": "accuracy"}, "cannot score this RandomForestRegressor"),
        ({"scoring": lambda *_: np.nan}, "undefined"),
        ({"features": ["rain"]}, "must map"),
        ({"features": {"a": []}}, "no column for 'a'"),
        ({"features": {"a": ["rain", "snow"]}}, "'snow', which is no column"),
    ],
)
def test_scores_and_sets_without_a_meaning_are_refused(plots, kind, options, message):
    with pytest.raises(WealdError, match=message):
        fitted(*plots).permutation_importance(*plots, kind=kind, **options)


@pytest.mark.parametrize("is_classes", [False, True])
@pytest.mark.parametrize("feature", ["rain", "soil", "size", "sown", "wet", "noise"])
def test_partial_dependence_is_the_mean_with_the_column_set(plots, feature, is_classes):
    table, y = plots
    forest = fitted(table, np.digitize(y, [1, 3]) if is_classes else y)
    found = forest.partial_dependence(table.iloc[:, ::-1], feature, grid_resolution=10)
    assert list(found)[1:] == (["p_0", "p_1", "p_2"] if is_classes else ["prediction"])
    values, column = found.pop("value"), table[feature]
    assert values.dtype == column.dtype and values.dropna().is_monotonic_increasing
    assert len(values) == min(10, column.nunique()) + column.hasnans
    assert values.dropna().iloc[[0, -1]].tolist() == column.dropna().agg(["min", "max"]).tolist()
    predict = forest.predict_proba if is_classes else forest.predict
    for place, means in enumerate(found.to_numpy()):
        altered = table.assign(**{feature: values.array.take([place] * len(table))})
        assert_allclose(means, predict(altered).mean(axis=0))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_partial_dependence_in_batches_agrees_with_scikit_learn(monkeypatch, form):
    monkeypatch.setattr(dependence, "_MOST_CELLS", 100)
    x = np.random.default_rng(0).normal(size=(70, 3))
    forest = fitted(x, x[:, :2] ** 2)
    found = forest.partial_dependence(form(x), 1, grid_resolution=5)
    peer = inspection.partial_dependence(
        forest, x, [1], method="brute", custom_values={1: found["value"]}
    )
    assert_allclose(found[["prediction_0", "prediction_1"]].T, peer["average"])


def test_partial_dependence_at_given_values(plots):
    forest, table = fitted(*plots), plots[0]
    own = forest.partial_dependence(table, "soil")["prediction"]
    given = forest.partial_dependence(table, "soil", values=[None, "clay"])["prediction"]
    assert_allclose(given, own.iloc[[-1, 0]])
    with pytest.raises(WealdError, match="never saw 'peat'"):
        forest.partial_dependence(table, "soil", values=["peat"])
    vectors = pd.DataFrame({"bits": [[0, 1], [1, 1], [1, 0]] * 9})
    forest = fitted(vectors, np.tile([0.0, 1, 1], 9))
    assert forest.partial_dependence(vectors, "bits_0").to_numpy().tolist() == [[0, 0], [1, 1]]
    with pytest.raises(WealdError, match="such as 'bits_0'"):
        forest.partial_dependence(vectors, "bits")


def test_the_test_finds_five_signals_among_200_columns_and_none_in_shuffled_labels():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 200))
    y = x[:, :5].sum(axis=1) + rng.normal(size=500) > 0
    forest = RandomForestClassifier(random_state=0)
    found = forest.importance_test(x, y)
    assert list(found) == ["importance", "p_value", "q_value"] and found.index[7] == "x7"
    assert_allclose(found.q_value, stats.false_discovery_control(found.p_value))
    assert (found.q_value[:5] < 0.05).all() and (found.q_value[5:] < 0.05).sum() <= 1
    shuffled = pd.concat(forest.importance_test(x, rng.permutation(y)) for _ in range(3))
    assert 0.025 < (shuffled.p_value < 0.05).mean() < 0.075
    assert (shuffled.q_value < 0.05).sum() <= 1


def test_sparse_columns_do_not_make_dense_ones_look_significant():
    rng = np.random.default_rng(0)
    x = np.hstack([rng.normal(size=(300, 100)), rng.random((300, 500)) < 0.02])
    forest = RandomForestClassifier(random_state=0)
    tests = [forest.importance_test(x, rng.random(300) < 0.5).p_value[:100] for _ in range(5)]
    assert 0.02 < (np.array(tests) < 0.05).mean() < 0.08
    found = forest.importance_test(sparse.csr_array(x), x[:, 0] > 0)
    assert found.q_value.idxmin() == "x0" and found.q_value.min() < 0.001


@pytest.mark.parametrize("kind", ["groups", "categories", "correlated"])
def test_p_values_of_awkward_noise_hold_beside_a_signal(kind):
    def p_values(seed):
        rng, n = np.random.default_rng(seed), 300
        x, noise, groups = rng.normal(size=(n, 40)), rng.normal(size=n), None
        if kind == "groups":
            groups = rng.integers(50, size=n)
            x, noise = x[groups] + rng.normal(0, 0.1, x.shape), noise[groups]
        elif kind == "categories":
            x = rng.integers(60, size=x.shape).astype(float)
        else:
            x += 3 * rng.normal(size=(n, 8)).repeat(5, axis=1)
        x[:, 0] = rng.normal(size=n)
        codes = list(range(1, 40)) if kind == "categories" else None
        forest = RandomForestRegressor(
            20, max_features=0.2, categorical_features=codes, random_state=seed
        )
        return forest.importance_test(x, 2 * x[:, 0] + noise, groups=groups).p_value

    found = np.array([p_values(seed) for seed in range(4)])
    assert (found[:, 0] < 0.001).all() and (found[:, 1:] < 0.05).mean() < 0.1


def test_the_test_takes_the_groups_of_fit_needs_no_bags_and_ignores_threads(plots):
    (table, y), groups = plots, np.arange(300) // 5
    table = table.assign(flat=1)
    forest = ExtraTreesRegressor(10, random_state=0, n_jobs=1)
    expected = forest.importance_test(table, y, groups=groups)
    assert expected.loc["flat"].tolist() == [0, 1, 1] and expected.q_value["rain"] < 0.01
    forest.set_params(n_jobs=2).fit(table, y, groups=groups)
    assert forest.importance_test(table, y).equals(expected)
    with pytest.raises(WealdError, match="needs 10 groups, but got 3"):
        forest.importance_test(table, y, groups=groups % 3)
