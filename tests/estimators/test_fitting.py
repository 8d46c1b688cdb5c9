"""Inputs, weights, warm starts, bad input and threads."""

import copy
import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble
from sklearn.metrics import f1_score, r2_score
from threadpoolctl import threadpool_limits

from weald import RandomForestClassifier, RandomForestRegressor, WealdError, WealdWarning
from weald.engine import threads
from weald.forest import fitting

NAMES = list("abcde")
NUMERIC_FORMS = {
    "array": np.copy,
    "column_major": np.asfortranarray,
    "list": np.ndarray.tolist,
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES),
    "nullable": lambda X: pd.DataFrame(X, columns=NAMES, dtype="Float64"),
    "polars": lambda X: pl.DataFrame(X, NAMES).fill_nan(None),
    "arrow": lambda X: pa.table(list(X.T), NAMES),
    "csr": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "coo": sparse.coo_array,
    "lil": sparse.lil_matrix,
}
TEXT_FORMS = {
    "category": lambda table: table.astype({"soil": "category"}),
    "object": lambda table: table.astype({"soil": object}),
    "polars": pl.from_pandas,
    "enum": lambda table: pl.from_pandas(table).cast(
        {"soil": pl.Enum(["sand", "peat", "loam", "clay"])}
    ),
    "arrow": pa.Table.from_pandas,
    "list": lambda table: table.to_numpy().tolist(),
}


def contents(data):
    return pickle.dumps(data.to_dict() if isinstance(data, pd.DataFrame) else copy.deepcopy(data))


@pytest.mark.parametrize("form", NUMERIC_FORMS)
def test_every_form_of_numbers_gives_one_forest_and_is_not_altered(numbers, form):
    X, y = numbers
    X[X < -0.3], X[::9, 0] = 0, np.nan
    data, fresh = NUMERIC_FORMS[form](X), NUMERIC_FORMS[form](X)
    found = RandomForestClassifier(5, random_state=0).fit(data, y).predict_proba(data)
    assert_array_equal(found, RandomForestClassifier(5, random_state=0).fit(X, y).predict_proba(X))
    if sparse.issparse(data):
        assert_array_equal(data.toarray(), X)
    else:
        assert contents(data) == contents(fresh)


@pytest.mark.parametrize("form", TEXT_FORMS)
def test_every_form_of_text_gives_one_forest_and_is_not_altered(fields, form):
    table, crop = fields
    data, fresh = TEXT_FORMS[form](table), TEXT_FORMS[form](table.copy())
    found = RandomForestRegressor(5, random_state=0).fit(data, crop).predict(data)
    wanted = RandomForestRegressor(5, random_state=0).fit(table, crop).predict(table)
    assert_array_equal(found, wanted)
    assert repr(data) == repr(fresh)


@pytest.mark.parametrize("form", [list, pd.Series, pd.Categorical, pl.Series, pa.array])
def test_every_form_of_labels(numbers, form):
    X, y = numbers
    labels = np.take(["water", "crop", "urban"], y).tolist()
    forest = RandomForestClassifier(3, bootstrap=False).fit(X, form(labels))
    assert forest.classes_.tolist() == ["crop", "urban", "water"]
    assert forest.predict(X).tolist() == labels


def test_outputs_of_several_numeric_types(numbers):
    X, y = numbers
    outputs = pd.DataFrame({"rich": y > 1, "poor": 1 * (y < 1)})
    assert RandomForestClassifier(3, bootstrap=False).fit(X, outputs).predict(X).dtype == int


def test_read_only_input(numbers):
    X, y = numbers
    y, weights = y.astype(float), np.linspace(1, 2, len(y))
    wanted = RandomForestRegressor(3, random_state=0).fit(X, y, weights).predict(X)
    for array in (X, y, weights):
        array.flags.writeable = False
    found = RandomForestRegressor(3, random_state=0).fit(X, y, weights).predict(X)
    assert_array_equal(found, wanted)


def test_sparse_input_too_large_to_be_dense():
    size = 200_000
    X = sparse.eye_array(size, format="csr")[:, ::-1]
    X = sparse.hstack([np.arange(size)[:, None] % 2, X])
    forest = RandomForestClassifier(1, max_features=None, max_depth=1).fit(X, np.arange(size) % 2)
    assert forest.predict(X.tocsr()[:40]).tolist() == [0, 1] * 20


def test_columns_go_by_name(fields):
    table, crop = fields
    forest = RandomForestRegressor(3).fit(table, crop)
    assert forest.feature_names_in_.tolist() == ["rain", "soil", "slope"]
    shuffled = table[["slope", "soil", "rain"]].assign(remark="none")
    assert_array_equal(forest.predict(shuffled), forest.predict(table))
    with pytest.raises(WealdError, match="'rain'"):
        forest.predict(table.drop(columns="rain"))
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        forest.predict(table.to_numpy())
    assert not hasattr(forest.fit(table.to_numpy(), crop), "feature_names_in_")
    with pytest.warns(UserWarning, match="fitted without feature names"):
        forest.predict(table)


def test_a_vector_column_gives_a_variable_for_each_position():
    bits = np.random.default_rng(0).integers(0, 2, (100, 4))
    table = pd.DataFrame({"mass": np.ones(100), "print": list(bits)})
    forest = RandomForestClassifier(5, max_features=None).fit(table, bits[:, 2])
    assert forest.n_features_in_ == 2
    importance = dict(zip(forest.variables_, forest.feature_importances_, strict=True))
    assert importance == {"mass": 0, "print_0": 0, "print_1": 0, "print_2": 1, "print_3": 0}


def test_renamed_classes_are_predicted(numbers):
    X, y = numbers
    forest = RandomForestClassifier(3, bootstrap=False).fit(X, y)
    forest.classes_ = np.array(["low", "middle", "high"])
    assert_array_equal(forest.predict(X), forest.classes_[y])


@pytest.mark.parametrize("bootstrap", [True, False])
def test_class_weights_multiply_sample_weights(numbers, bootstrap):
    X, y = numbers
    weights = np.linspace(1, 3, len(y))

    def shares(weights, class_weight=None):
        options = {"bootstrap": bootstrap, "class_weight": class_weight, "random_state": 0}
        return RandomForestClassifier(5, max_depth=3, **options).fit(X, y, weights).predict_proba(X)

    assert_allclose(shares(weights, {1: 100}), shares(weights * np.where(y == 1, 100, 1)))
    assert_allclose(shares(weights, "balanced"), shares(weights / np.bincount(y, weights)[y]))


@pytest.mark.parametrize(
    "options",
    [
        {"max_depth": 4},
        {"max_leaf_nodes": 9},
        {"min_impurity_decrease": 0.01},
        {"ccp_alpha": 0.01},
        {"min_samples_split": 0.2},
        {"min_weight_fraction_leaf": 0.05},
        {"max_depth": 3, "criterion": "poisson"},
        {"max_depth": 2, "criterion": "absolute_error"},
        {"max_depth": 3, "monotonic_cst": [1, 0, -1, 0, 0]},
    ],
    ids=str,
)
def test_a_tree_without_chance_is_scikit_learns(numbers, options):
    X, y = numbers
    X, y = X.round(1), y + np.random.default_rng(1).random(len(y))
    ours, theirs = (
        kind(1, bootstrap=False, min_samples_leaf=5, **options).fit(X, y)
        for kind in (RandomForestRegressor, ensemble.RandomForestRegressor)
    )
    assert_allclose(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize(("size", "draws"), [(None, 300), (0.5, 150), (1.5, 450), (450, 450)])
def test_bags_are_what_the_trees_grew_on(numbers, size, draws):
    X, y = numbers
    forest = RandomForestRegressor(3, max_samples=size, max_depth=3).fit(X, y)
    for tree, rows in zip(forest, forest.estimators_samples_, strict=True):
        assert len(rows) == draws
        means = pd.Series(y[rows]).groupby(tree.apply(X[rows])).mean()
        assert_allclose(tree.tree_.value[means.index, 0, 0], means)


def test_a_share_of_weighted_rows_is_scikit_learns(numbers):
    for kind in (RandomForestRegressor, ensemble.RandomForestRegressor):
        forest = kind(1, max_samples=0.5).fit(*numbers, np.full(300, 3))
        assert len(forest.estimators_samples_[0]) == 450


@pytest.mark.parametrize("sampling", [{}, {"bootstrap": False, "max_samples": 0.5}], ids=str)
def test_out_of_bag_predictions_of_several_outputs(numbers, sampling):
    X, y = numbers[0], np.c_[numbers[1], numbers[0][:, 4]]
    forest = RandomForestRegressor(40, oob_score=True, random_state=0, **sampling).fit(X, y)
    is_out = np.array([~np.isin(np.arange(300), rows) for rows in forest.estimators_samples_])
    votes = np.array([tree.predict(X) for tree in forest])
    wanted = (votes * is_out[..., None]).sum(axis=0) / is_out.sum(axis=0)[:, None]
    assert_allclose(forest.oob_prediction_, wanted, atol=1e-12)
    assert forest.oob_score_ == pytest.approx(r2_score(y, wanted))


def test_rows_never_out_of_bag_are_not_scored(numbers):
    X, y = numbers[0], numbers[1] + 1000
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        forest = RandomForestRegressor(1, oob_score=True).fit(X, y)
    is_out = ~np.isin(np.arange(300), forest.estimators_samples_[0])
    assert_array_equal(np.isnan(forest.oob_prediction_), ~is_out)
    assert forest.oob_score_ == pytest.approx(forest.score(X[is_out], y[is_out]))


def test_an_out_of_bag_scoring_function(numbers):
    X, y = numbers[0], numbers[1] > 0
    forest = RandomForestClassifier(40, oob_score=f1_score, random_state=0).fit(X, y)
    assert forest.oob_score_ == f1_score(y, forest.oob_table().prediction)


@pytest.mark.parametrize("seed", [lambda: 3, lambda: np.random.RandomState(3)])
@pytest.mark.filterwarnings("ignore:Some inputs")
def test_a_warm_start_equals_one_fit(kind, fields, seed):
    table, y = fields[0], fields[1] // 4
    options = {"bootstrap": True, "oob_score": True}
    whole = kind(20, random_state=seed(), **options).fit(table, y)
    grown = kind(random_state=seed(), warm_start=True, **options)
    for size in (3, 4, 20):
        grown = pickle.loads(pickle.dumps(grown.set_params(n_estimators=size).fit(table, y)))
    assert_array_equal(grown.apply(table), whole.apply(table))
    assert_array_equal(grown.feature_importances_, whole.feature_importances_)
    pd.testing.assert_frame_equal(grown.oob_table(), whole.oob_table())
    pd.testing.assert_frame_equal(grown.oob_curve(), whole.oob_curve())


def test_a_warm_start_on_other_rows_keeps_the_earlier_trees(numbers):
    X, y = numbers
    forest = RandomForestRegressor(20, warm_start=True, random_state=0).fit(X[:200], y[:200])
    before = forest.apply(X)
    with pytest.warns(WealdWarning, match="other bags"):
        forest.set_params(n_estimators=40, oob_score=True).fit(X[200:], y[200:])
    assert_array_equal(forest.apply(X)[:, :20], before)


def spoilt(array, value):
    array = array.astype(object if value is None else float)
    array.flat[7] = value
    return array


BAD_INPUT = {
    "infinite target": (lambda X, y: (X, spoilt(y, np.inf)), "infinity in row 8"),
    "missing target": (lambda X, y: (X, spoilt(y, np.nan)), "NaN.* row 8"),
    "blank target": (lambda X, y: (X, spoilt(y, None)), "NaN.* row 8"),
    "no target": (lambda X, y: (X, None), "y is None"),
    "infinite value": (lambda X, y: (spoilt(X, -np.inf), y), "infinity: column 'x2', row 2"),
    "no rows": (lambda X, y: (X[:0], y[:0]), "no rows"),
    "no columns": (lambda X, y: (X[:, :0], y), "no columns"),
    "flat": (lambda X, y: (X[:, 0], y), "Reshape"),
    "short target": (lambda X, y: (X, y[1:]), "300 rows"),
    "short weights": (lambda X, y: (X, y, y[1:]), "sample_weight"),
    "negative weight": (lambda X, y: (X, y, spoilt(y, -1)), "negative in row 8"),
    "zero weights": (lambda X, y: (X, y, y * 0), "zero"),
    "short groups": (lambda X, y: (X, y, None, y[1:]), "groups"),
}
BAD_OPTIONS = [
    ({"max_depth": 0}, "max_depth"),
    ({"criterion": "luck"}, "criterion"),
    ({"oob_score": True, "bootstrap": False}, "bootstrap=True"),
    ({"max_samples": 301, "bootstrap": False}, "max_samples"),
    ({"root_feature": "height"}, "root_feature"),
    ({"categorical_features": [9]}, "categorical_features"),
    ({"monotonic_cst": [1]}, "monotonic_cst"),
    ({"warm_start": True, "n_estimators": 2}, "n_estimators"),
    ({"oob_score": lambda *_: int("failing scorer"), "n_estimators": 40}, "failing scorer"),
]


def assert_refused(forest, arguments, cause, X):
    def state():
        fitted = {name: value for name, value in vars(forest).items() if name.endswith("_")}
        return repr(fitted), forest.predict(X).tolist()

    before = state()
    with pytest.raises(ValueError, match=cause):
        forest.fit(*arguments)
    assert state() == before


@pytest.mark.parametrize("kind", [RandomForestClassifier, RandomForestRegressor])
class TestAFailedFitLeavesTheModel:
    @pytest.mark.parametrize("fault", BAD_INPUT)
    def test_bad_input(self, kind, numbers, fault):
        (X, y), (spoil, cause) = numbers, BAD_INPUT[fault]
        assert_refused(kind(3).fit(X[:, :2], y > 0), spoil(X, y), cause, X[:, :2])

    @pytest.mark.parametrize(("options", "cause"), BAD_OPTIONS)
    def test_bad_options(self, kind, numbers, options, cause):
        X, y = numbers
        forest = kind(3, random_state=0).fit(X, y > 0).set_params(**options)
        assert_refused(forest, (X, y), cause, X)

    def test_a_warm_start_on_other_columns(self, kind, numbers):
        X, y = numbers
        forest = kind(3, warm_start=True).fit(X, y).set_params(n_estimators=4)
        assert_refused(forest, (X[:, 1:], y), "4 features", X)


def test_unsuitable_targets_and_options_are_refused(numbers):
    X, y = numbers
    for forest, target, cause in [
        (RandomForestClassifier(quantiles=True), y, "numeric target"),
        (RandomForestClassifier(), y / 3, "regressor"),
        (RandomForestClassifier(), (y / 3).astype(object), "regressor"),
        (RandomForestClassifier(), ["crop"] * 299 + [np.nan], "row 300"),
        (RandomForestClassifier(), np.ma.masked_equal(np.arange(300), 4), "row 5"),
        (RandomForestClassifier(class_weight={"a": 2}), [None] + ["a"] * 299, "row 1"),
        (RandomForestClassifier(class_weight={0: -1}), y, "class_weight"),
        (RandomForestRegressor(voting="hard"), y, "needs classes"),
        (RandomForestRegressor(row_sampling="balanced"), y, "needs classes"),
        (RandomForestRegressor(), ["crop"] * 300, "needs a number"),
    ]:
        with pytest.raises(WealdError, match=cause):
            forest.fit(X, target)


def test_verbose_counts_the_trees(numbers, capsys):
    RandomForestRegressor(3, verbose=1).fit(*numbers)
    assert "3 of 3" in capsys.readouterr().err


def test_threads_follow_enclosing_limits(numbers, monkeypatch):
    used, real = [], fitting.parallel_map

    def counting(work, items, count, **options):
        used.append(count)
        return real(work, items, count, **options)

    def threads_of(n_jobs=None):
        RandomForestRegressor(2, n_jobs=n_jobs).fit(*numbers)
        return used[-1]

    monkeypatch.setattr(fitting, "parallel_map", counting)
    monkeypatch.setattr(threads, "available_cores", lambda: 2)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    with threadpool_limits(2):
        assert (threads_of(), threads_of(-1), threads_of(-2), threads_of(3)) == (2, 2, 1, 3)
        with joblib.parallel_config(n_jobs=1):
            assert (threads_of(), threads_of(2)) == (1, 2)
        calls = [joblib.delayed(threads_of)() for _ in range(2)]
        assert joblib.Parallel(2, backend="threading")(calls) == [1, 1]
    with threadpool_limits(1):
        assert (threads_of(), threads_of(2)) == (1, 2)


def test_estimators_need_no_geospatial_library(tmp_path):
    script = """
import sys
sys.modules.update(dict.fromkeys("geopandas pyogrio pyproj rasterio shapely duckdb onnx".split()))
import weald
forest = weald.RandomForestClassifier(3, bootstrap=False).fit([[0, "a"], [1, "b"]], [4, 5])
forest.save("forest.weald")
print(weald.load("forest.weald").predict([[1, "b"]]), weald.plots.export_text(forest[0]))
try:
    forest.to_onnx("forest.onnx")
except ImportError as error:
    print(error)
"""
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.stdout.startswith("[5] |---"), run.stderr
    assert "weald[onnx]" in run.stdout


def test_the_added_parameters_reach_the_trees(numbers):
    X, y = numbers

    def fitted(**options):
        return RandomForestClassifier(7, random_state=0, **options).fit(X, y)

    def class_counts(**options):
        return np.bincount(y[fitted(**options).estimators_samples_[0]]).tolist()

    assert class_counts(row_sampling="stratified") == np.bincount(y).tolist()
    assert class_counts(row_sampling="balanced") == [np.bincount(y).min()] * 3
    assert class_counts(row_sampling="balanced", max_samples=60) == [20] * 3
    assert {tree.tree_.feature[0] for tree in fitted(root_feature=4)} == {4}
    per_tree = fitted(feature_sampling="tree", max_features=2)
    assert {np.count_nonzero(tree.feature_importances_) for tree in per_tree} == {2}
    votes = np.array([tree.predict(X) for tree in fitted(max_depth=2)])
    shares = (votes[..., None] == np.arange(3)).mean(axis=0)
    assert_allclose(fitted(max_depth=2, voting="hard").predict_proba(X), shares)
