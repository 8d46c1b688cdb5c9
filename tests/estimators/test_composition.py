"""The estimators inside scikit-learn's other tools."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.impute import IterativeImputer
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from weald import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor


def test_a_search_over_a_pipeline_in_worker_processes(fields):
    table, crop = fields
    encoder = make_column_transformer((OneHotEncoder(), ["soil"]), remainder="passthrough")
    pipeline = make_pipeline(encoder, RandomForestRegressor(5, random_state=0))
    grid = {"randomforestregressor__max_depth": [1, 6]}
    serial, parallel = (
        GridSearchCV(pipeline, grid, cv=2, n_jobs=jobs).fit(table, crop) for jobs in (1, 2)
    )
    assert parallel.best_params_ == {"randomforestregressor__max_depth": 6}
    assert parallel.best_score_ == serial.best_score_ > 0.7


def test_text_columns_pass_through_validation_and_inspection(fields):
    table, crop = fields
    forest = RandomForestRegressor(10, random_state=0)
    assert cross_val_score(forest, table, crop, cv=3).min() > 0.7
    found = permutation_importance(forest.fit(table, crop), table, crop, random_state=0)
    assert table.columns[found.importances_mean.argsort()].tolist() == ["slope", "rain", "soil"]


def test_groups_reach_the_forest_only_on_request(numbers):
    groups = np.arange(300) // 10
    options = {"cv": GroupKFold(2), "params": {"groups": groups}, "return_estimator": True}

    def draws_whole_groups(forest):
        fitted = cross_validate(forest, *numbers, **options)["estimator"][0]
        counts = np.bincount(fitted.estimators_samples_[0], minlength=150).reshape(-1, 10)
        return not np.ptp(counts, axis=1).any()

    with sklearn.config_context(enable_metadata_routing=True):
        assert not draws_whole_groups(RandomForestRegressor(1))
        assert draws_whole_groups(RandomForestRegressor(1).set_fit_request(groups=True))


def test_weights_are_routed(numbers):
    X, y = numbers
    with sklearn.config_context(enable_metadata_routing=True):
        forest = RandomForestClassifier(3).set_fit_request(sample_weight=True)
        assert 2 not in make_pipeline(forest).fit(X, y, sample_weight=y < 2).predict(X)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda forest: CalibratedClassifierCV(forest, cv=2),
        lambda forest: ensemble.AdaBoostClassifier(forest, n_estimators=2, random_state=0),
        lambda forest: ensemble.BaggingClassifier(forest, n_estimators=2, random_state=0),
        lambda forest: ensemble.StackingClassifier([("forest", forest)], cv=2),
        lambda forest: ensemble.VotingClassifier([("forest", forest)], voting="soft"),
        OneVsRestClassifier,
    ],
)
def test_inside_other_classifiers(numbers, wrap):
    X, y = numbers
    ours, theirs = (
        wrap(kind(20, max_depth=5, random_state=0)).fit(X[:200], y[:200]).score(X[200:], y[200:])
        for kind in (RandomForestClassifier, ensemble.RandomForestClassifier)
    )
    assert ours > max(0.5, theirs - 0.1)


def test_selecting_features(numbers):
    forest = RandomForestRegressor(10, random_state=0)
    for selector in (
        RFE(forest, n_features_to_select=3),
        SelectFromModel(forest, threshold=0, max_features=3),
    ):
        assert_array_equal(selector.fit(*numbers).get_support(indices=True), [0, 1, 2])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_imputing():
    whole = np.linspace(0, 1, 100)[:, None] * [1, 2]
    holed = whole.copy()
    holed[5::10, 1] = np.nan
    imputer = IterativeImputer(ExtraTreesRegressor(10, random_state=0), max_iter=2)
    assert_allclose(imputer.fit_transform(holed), whole, atol=0.03)


def test_display(kind, fields):
    forest = kind(3, feature_sampling="tree")
    assert repr(forest) == f"{kind.__name__}(feature_sampling='tree', n_estimators=3)"
    assert "feature_sampling" in forest.fit(fields[0], fields[1] // 4)._repr_html_()
