import copy
import json
import pickle
import zipfile

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import is_classifier
from sklearn.metrics import max_error

import weald
from weald import RandomForestClassifier, RandomForestRegressor, WealdError

SHARED = {
    "n_estimators": 30,
    "max_depth": 7,
    "min_samples_split": 0.01,
    "min_samples_leaf": np.int64(2),
    "min_weight_fraction_leaf": 0.001,
    "max_features": 2,
    "max_leaf_nodes": 40,
    "min_impurity_decrease": 1e-5,
    "oob_score": True,
    "n_jobs": 2,
    "random_state": 5,
    "verbose": 1,
    "warm_start": True,
    "ccp_alpha": 1e-6,
    "max_samples": 0.5,
    "monotonic_cst": [1, 0, 0],
    "categorical_features": ["soil"],
    "feature_sampling": "tree",
    "root_feature": "soil",
}
FOR_CLASSES = {
    "criterion": "gain_ratio",
    "class_weight": {False: 1.5, True: 1},
    "row_sampling": "stratified",
    "voting": "hard",
}
FOR_NUMBERS = {"criterion": "poisson", "quantiles": True}


@pytest.fixture
def reloaded(tmp_path):
    def save_and_load(forest):
        forest.save(tmp_path / "forest.weald")
        return weald.load(tmp_path / "forest.weald")

    return save_and_load


def results(forest, table, y):
    own = forest.predict_proba if is_classifier(forest) else forest.predict_interval
    return [
        forest.predict(table),
        own(table),
        forest.apply(table),
        forest.shap_values(table[:5]),
        forest.expected_value_,
        forest.feature_importances_,
        forest.feature_names_in_,
        forest.oob_score_,
        forest.oob_table().to_numpy(float),
        forest.oob_curve().to_numpy(float),
        forest.attribute_statistics().to_numpy(),
        forest.permutation_importance(table, y, kind="oob", n_repeats=1).to_numpy(),
    ]


@pytest.mark.parametrize("route", ["file", "pickle", "joblib", "copy"])
def test_every_parameter_and_result_survives(kind, fields, reloaded, tmp_path, route):
    table, crop = fields
    options = SHARED | (FOR_CLASSES if is_classifier(kind()) else FOR_NUMBERS)
    y = crop > 7 if is_classifier(kind()) else crop
    forest = kind(bootstrap=not kind().bootstrap, **options).fit(table, y)
    wanted = results(forest, table, y)
    loaded = {
        "file": lambda: reloaded(forest),
        "pickle": lambda: pickle.loads(pickle.dumps(forest)),
        "joblib": lambda: joblib.load(joblib.dump(forest, tmp_path / "dump")[0], mmap_mode="r"),
        "copy": lambda: copy.deepcopy(forest),
    }[route]()
    assert type(loaded) is kind
    assert loaded.get_params() == forest.get_params()
    for found, expected in zip(results(loaded, table, y), wanted, strict=True):
        assert_array_equal(found, expected)
    grown = [each.set_params(n_estimators=33).fit(table, y) for each in (loaded, forest)]
    assert_array_equal(grown[0].apply(table), grown[1].apply(table))


def test_parameters_that_json_cannot_hold(fields, reloaded):
    table, crop = fields
    forest = RandomForestRegressor(
        30,
        oob_score=max_error,
        random_state=np.random.RandomState(0),
        categorical_features=pd.Index(["soil"]),
        monotonic_cst=np.array([1, 0, 0]),
    ).fit(table, crop)
    loaded = reloaded(forest)
    assert (loaded.oob_score, loaded.oob_score_) == (True, forest.oob_score_)
    assert_array_equal(loaded.fit(table, crop).predict(table), forest.predict(table))


def test_several_outputs(numbers, reloaded):
    X, y = numbers[0], np.take(["low", "mid", "top"], np.c_[numbers[1], numbers[1] > 0])
    weights = [{"low": 2, "mid": 1, "top": 1}, {"low": 1, "mid": 3}]
    forest = RandomForestClassifier(3, class_weight=weights).fit(X, y)
    loaded = reloaded(forest)
    assert (loaded.class_weight, loaded.n_classes_) == (weights, [3, 2])
    assert_array_equal(loaded.predict(X), forest.predict(X))


def test_a_subclass_is_saved_as_its_estimator(numbers, reloaded):
    class Stumps(RandomForestRegressor):
        def __init__(self, size=3):
            super().__init__(size, max_depth=1)
            self.size = size

    assert repr(reloaded(Stumps().fit(*numbers))) == repr(RandomForestRegressor(3, max_depth=1))


def test_a_file_that_could_not_be_loaded_is_not_written(numbers, tmp_path):
    forest = RandomForestRegressor(2).fit(*numbers).set_params(max_depth=-1)
    with pytest.raises(ValueError, match="max_depth"):
        forest.save(tmp_path / "forest.weald")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("parameters", [{"max_depth": "deep"}, {"colour": 1}, None])
def test_damaged_parameters(numbers, tmp_path, parameters):
    RandomForestRegressor(2).fit(*numbers).save(tmp_path / "sound.weald")
    with (
        zipfile.ZipFile(tmp_path / "sound.weald") as sound,
        zipfile.ZipFile(tmp_path / "damaged.weald", "w") as damaged,
    ):
        header = json.loads(sound.read("model.json"))
        header["metadata"]["parameters"] = parameters
        for name in sound.namelist():
            damaged.writestr(name, json.dumps(header) if name == "model.json" else sound.read(name))
    with pytest.raises(WealdError, match=r"damaged\.weald is damaged"):
        weald.load(tmp_path / "damaged.weald")
