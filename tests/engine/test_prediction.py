"""Predictions, leaves, paths and proximities, against a plain walk down each tree."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import weald
from tests.engine import naive
from tests.engine.naive import fit, mixed_forest, table, tree_predictions
from weald.errors import WealdError
from weald.forest.dataset import Dataset
from weald.forest.fitting import fit_forest
from weald.forest.proximity import neighbours, proximity
from weald.model.storage import load_model, save_model


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("is_wide", [False, True])
@pytest.mark.parametrize("random_thresholds", [False, True])
def test_predictions_equal_a_plain_walk(criterion, n_outputs, is_wide, random_thresholds):
    options = {"min_samples_leaf": 2, "random_thresholds": random_thresholds}
    forest, x, _ = mixed_forest(criterion, 300, n_outputs, is_wide, **options)
    new = np.random.default_rng(0).permuted(np.tile(x, (5, 1)), axis=0)
    values, leaves = tree_predictions(forest, new)
    found = forest.probabilities(new)
    np.testing.assert_allclose(found, values.mean(axis=0), atol=1e-12)
    np.testing.assert_array_equal(forest.leaves(new), leaves)
    if criterion == "gini":
        winners = found.reshape(len(new), n_outputs, 3).argmax(axis=2)
        np.testing.assert_array_equal(forest.predict(new), winners.squeeze())
    is_complete = ~np.isnan(new).any(axis=1)
    for rows in [slice(0), slice(1), slice(8), slice(9), slice(None, None, -3), is_complete]:
        np.testing.assert_array_equal(forest.probabilities(new[rows]), found[rows])
    np.testing.assert_array_equal(forest.probabilities(np.asfortranarray(new, float)), found)


@pytest.mark.parametrize("missing", [0.0, 0.05])
@pytest.mark.parametrize("offset", [0.0, 1e9])
@pytest.mark.parametrize("n_columns", [1, 3, 4, 5])
def test_sparse_rows_predict_as_dense_ones(missing, offset, n_columns):
    x, y = table(1, 2500, missing=missing)
    x = np.where(x > 0.5, x.astype(float) + offset, x * 0)[:, :n_columns]
    forest = fit(x, y, n_trees=3, min_samples_leaf=5)
    for rows in (slice(3), slice(None)):
        found = forest.predict(sparse.csr_array(x[rows]), threads=2)
        np.testing.assert_allclose(found, tree_predictions(forest, x[rows])[0].mean(axis=0)[:, 0])


@pytest.mark.parametrize("n_trees", [1, 2, 7, 64, 300])
@pytest.mark.parametrize("min_leaf", [1, 6])
@pytest.mark.parametrize("n_classes", [2, 6])
def test_votes_that_end_early_equal_the_arg_max(n_trees, min_leaf, n_classes):
    x, y = table(2, 2000, "gini", n_classes=n_classes)
    forest = fit(x[:200], y[:200], "gini", n_trees=n_trees, min_samples_leaf=min_leaf)
    winners = forest.probabilities(x).argmax(axis=1)
    np.testing.assert_array_equal(forest.predict(x), winners)
    np.testing.assert_array_equal(forest.predict(x[-5:]), winners[-5:])


@pytest.mark.parametrize("n_outputs", [1, 2])
def test_hard_voting_gives_each_tree_one_vote(n_outputs):
    forest, x, _ = mixed_forest("gini", n_outputs=n_outputs, voting="hard", min_samples_leaf=9)
    soft = tree_predictions(forest, x)[0].reshape(forest.n_trees, len(x), n_outputs, 3)
    votes = np.eye(3)[soft.argmax(axis=3)].mean(axis=0)
    np.testing.assert_allclose(forest.probabilities(x), votes.reshape(len(x), -1))
    np.testing.assert_array_equal(forest.predict(x), votes.argmax(axis=2).squeeze())


def test_a_table_too_wide_and_long_for_narrow_nodes():
    random, n_rows = np.random.default_rng(3), 5000
    values = random.permutation(n_rows).astype(np.float32)
    x = sparse.csr_array((values, (np.arange(n_rows), [2**17] * n_rows)), (n_rows, 2**17 + 1))
    forest = naive.full_tree(x, values // 1000)
    assert forest.grown.layout.is_wide
    np.testing.assert_array_equal(forest.predict(x[:40]), values[:40] // 1000)


def test_a_warm_start_on_finer_data_keeps_the_first_trees():
    narrow, x, y = mixed_forest(n_trees=2)
    wide, finer, _ = mixed_forest(n_trees=4, is_wide=True)
    joined = fit_forest(
        Dataset.read(finer, wide.schema, y, wide.task), wide.settings, previous=narrow
    )
    np.testing.assert_array_equal(joined.leaves(x)[:2], narrow.leaves(x))
    np.testing.assert_array_equal(joined.leaves(finer)[2:], wide.leaves(finer)[2:])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_rows", [1, 50])
def test_infinity_is_refused(form, n_rows):
    x, y = table(4, 50)
    forest, x[0, 1] = fit(x, y, n_trees=2), -np.inf
    with pytest.raises(WealdError, match="infinity"):
        forest.predict(form(x[:n_rows]))
    with pytest.raises(WealdError, match="infinity: column 'x1', row 1"):
        fit(form(x), y)


@pytest.mark.parametrize("shape", [(20, 4), (20, 6), (3, 1), (5,)])
def test_a_matrix_of_another_width_never_reaches_a_kernel(shape):
    forest = mixed_forest()[0]
    with pytest.raises(WealdError, match="5 variables"):
        forest.predict(np.zeros(shape))


def test_one_forest_serves_many_threads_and_survives_pickling():
    forest, x, _ = mixed_forest("gini", n_rows=1000)
    expected, copy = forest.probabilities(x), pickle.loads(pickle.dumps(forest))
    with ThreadPoolExecutor(6) as pool:
        for found in pool.map(lambda _: copy.probabilities(x, threads=2), range(24)):
            np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("is_wide", [False, True])
def test_stored_trees_are_rebuilt_to_the_bit(tmp_path, is_wide):
    forest = mixed_forest(is_wide=is_wide)[0]
    save_model(tmp_path / "model.weald", forest)
    loaded = load_model(tmp_path / "model.weald").forest
    np.testing.assert_equal(loaded.grown.trees, forest.grown.trees)


def test_decision_paths_hold_the_nodes_of_a_plain_walk():
    x, y = table(5, 100, missing=0.1)
    model = weald.RandomForestRegressor(3, random_state=0).fit(x, y)
    paths, firsts = model.decision_path(x)
    for place in range(3):
        passed = paths.toarray()[:, firsts[place] : firsts[place + 1]]
        nodes = naive.walk(model.forest_, place, x)
        assert sorted(np.flatnonzero(rows).tolist() for rows in passed.T) == sorted(
            node.rows.tolist() for node in nodes
        )


@pytest.mark.parametrize("k", [1, 7, 120])
def test_proximities_count_shared_leaves(k):
    forest, x, _ = mixed_forest(n_rows=400, min_samples_leaf=3)
    leaves = tree_predictions(forest, x)[1]
    shared = (leaves[:, :, None] == leaves[:, None]).mean(axis=0)
    np.testing.assert_allclose(proximity(forest, x, x, 2), shared)
    np.testing.assert_allclose(proximity(forest, x[:5], x[:120], 1), shared[:5, :120])
    rows, shares = neighbours(forest, x, x[:120], k, 2)
    expected = np.argsort(-shared[:, :120], axis=1, kind="stable")[:, :k]
    np.testing.assert_array_equal(rows, expected)
    np.testing.assert_allclose(shares, np.take_along_axis(shared, expected, axis=1))


@pytest.mark.parametrize("k", [0, 11, 2.5])
def test_more_neighbours_than_rows_are_refused(k):
    forest, x, _ = mixed_forest()
    with pytest.raises(WealdError, match="from 1 to the 10 rows"):
        neighbours(forest, x, x[:10], k, 1)


@pytest.mark.parametrize("n_rows", [16, 21, 255, 256, 700])
@pytest.mark.parametrize(("offset", "missing"), [(0.0, 0.0), (0.0, 0.05), (1e9, 0.05)])
def test_wide_frames_predict_as_a_plain_walk(n_rows, offset, missing):
    random = np.random.default_rng(n_rows)
    x = random.integers(40, size=(900, 37)) + np.where(
        random.random((900, 37)) < missing, np.nan, 0
    )
    x[:, 3] += offset
    frame = pd.DataFrame(x).astype({5: "category", 30: "category"}).add_prefix("x")
    model = weald.RandomForestRegressor(3, random_state=0).fit(frame, np.nansum(x - offset, axis=1))
    rows = model.forest_.schema.encode(frame)[100 : 100 + n_rows]
    assert rows.strides[0] == rows.itemsize
    assert model.forest_.grown.layout.is_wide == bool(offset)
    expected = tree_predictions(model.forest_, rows)[0].mean(axis=0)[:, 0]
    np.testing.assert_allclose(model.forest_.predict(rows), expected)
    rows[-1, 36] = -np.inf
    with pytest.raises(WealdError, match="infinity"):
        model.forest_.predict(rows)


@pytest.mark.parametrize(
    ("kind", "offset"), [("?", 0), ("u1", 0), (">i2", 0), ("i4", 2**30), ("i8", 2**40), ("f2", 0)]
)
def test_any_type_of_number_predicts_as_its_floats(kind, offset):
    x = (np.random.default_rng(0).integers(9, size=(300, 20)) + offset).astype(kind)
    for rows in (x, pd.DataFrame(x)):
        model = weald.ExtraTreesRegressor(2, random_state=0).fit(rows, np.arange(300.0))
        np.testing.assert_array_equal(model.predict(rows), model.predict(x.astype(float)))
        assert kind == "?" or model.score(rows, np.arange(300.0)) == 1
