"""What the textbooks say of forests."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification, make_moons
from sklearn.exceptions import DataConversionWarning
from sklearn.inspection import permutation_importance
from sklearn.model_selection import train_test_split

from weald import ExtraTreesClassifier, RandomForestClassifier, RandomForestRegressor

SMALL_TABLE = pd.DataFrame(
    {
        "feature_1": list(map(int, "0011111223333344455566666")),
        "feature_2": list(map(int, "4512643025301612402516420")),
        "label": list(map(int, "1111011110011010010000000")),
    }
)


def test_a_bootstrap_holds_63_percent_of_the_rows():
    forest = RandomForestRegressor(50, random_state=0).fit(np.zeros((2000, 1)), np.zeros(2000))
    shares = [len(np.unique(rows)) / 2000 for rows in forest.estimators_samples_]
    assert np.mean(shares) == pytest.approx(0.632, abs=0.003)


@pytest.mark.parametrize(
    ("kind", "options", "accuracy", "out_of_bag"),
    [
        (RandomForestClassifier, {"oob_score": True}, 0.934, 0.887),
        (RandomForestClassifier, {"oob_score": True, "max_features": None}, 0.937, 0.886),
        (RandomForestClassifier, {"bootstrap": False, "max_features": None}, 0.882, None),
        (ExtraTreesClassifier, {}, 0.931, None),
    ],
    ids=["random forest", "bagging", "all rows", "extra trees"],
)
def test_moons(kind, options, accuracy, out_of_bag):
    """The figures are scikit-learn 1.9.1's means over 20 seeds."""
    moons = make_moons(800, noise=0.32, random_state=4)
    X, X_test, y, y_test = train_test_split(*moons, test_size=0.3, random_state=0)
    forests = [kind(random_state=seed, **options).fit(X, y) for seed in range(20)]
    scores = [forest.score(X_test, y_test) for forest in forests]
    # Without sampling the trees are all but one tree. Three test rows turn on an exact tie, which
    # weald breaks at random and scikit-learn by rounding error.
    tolerance = 0.005 if options.get("bootstrap", True) else 0.01
    assert np.mean(scores) == pytest.approx(accuracy, abs=tolerance)
    if out_of_bag:
        assert np.mean([each.oob_score_ for each in forests]) == pytest.approx(
            out_of_bag, abs=0.005
        )


def test_the_stump_of_25_rows():
    options = {"criterion": "entropy", "max_depth": 1, "max_features": None, "bootstrap": False}
    X, y = SMALL_TABLE.drop(columns="label"), SMALL_TABLE.label
    stump = RandomForestClassifier(1, **options).fit(X, y)
    assert (stump[0].tree_.feature[0], stump[0].tree_.threshold[0]) == (0, 2.5)
    assert stump.predict(X).tolist() == (X.feature_1 <= 2.5).tolist()


def test_the_prediction_is_the_most_probable_class():
    X, y = SMALL_TABLE.to_numpy()[:, :2], SMALL_TABLE.to_numpy()[:, 2:]
    with pytest.warns(DataConversionWarning):
        forest = RandomForestClassifier(4, criterion="entropy", max_features=2).fit(X=X, y=y)
    assert forest.predict(X).tolist() == forest.predict_proba(X).argmax(axis=1).tolist()


def test_two_rows_are_enough():
    rows = [[0, 0], [1, 1]]
    assert RandomForestClassifier(random_state=0).fit(rows, [0, 1]).predict(rows).tolist() == [0, 1]


def test_noise_fools_impurity_importance_and_not_permutation():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"signal": random.integers(0, 2, 2000), "noise": random.random(2000)})
    y = table.signal ^ (random.random(2000) < 0.25)
    X, X_test, y, y_test = train_test_split(table, y, test_size=0.5, random_state=0)
    forest = RandomForestClassifier(40, random_state=0).fit(X, y)
    assert forest.feature_importances_[1] > forest.feature_importances_[0]
    for signal, noise in [
        forest.permutation_importance(X_test, y_test)["mean"],
        forest.permutation_importance(X, y, kind="oob")["mean"],
        permutation_importance(forest, X_test, y_test, random_state=0).importances_mean,
    ]:
        assert signal > 0.08 and abs(noise) < 0.03


@pytest.mark.parametrize("max_features", ["sqrt", "log2", None])
@pytest.mark.filterwarnings("ignore:Some inputs")
def test_one_fit_gives_the_curve_that_warm_starts_trace(max_features):
    X, y = make_classification(500, 25, n_informative=15, n_clusters_per_class=1, random_state=123)
    forest = RandomForestClassifier(
        warm_start=True, oob_score=True, max_features=max_features, random_state=123
    )
    traced = {
        size: 1 - forest.set_params(n_estimators=size).fit(X, y).oob_score_
        for size in range(15, 151, 5)
    }
    curve = forest.set_params(warm_start=False).fit(X, y).oob_curve().set_index("trees")
    assert curve.error[list(traced)].tolist() == pytest.approx(list(traced.values()))
    assert curve.error[150] < curve.error[15] < curve.tree_error[15]
