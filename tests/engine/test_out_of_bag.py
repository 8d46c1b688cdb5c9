"""The out-of-bag table and curve, and the attribute statistics."""

import numpy as np
import pytest
from scipy import sparse

from tests.engine.naive import fit, mixed_forest, table, tree_predictions, walk
from weald.errors import WealdError
from weald.forest.statistics import attribute_statistics


def unseen_values(forest, x):
    """Each tree's predictions, masked where the row was in its bag."""
    values = tree_predictions(forest, x)[0]
    in_bag = np.array(list(map(forest.bag_counter(), range(forest.n_trees)))) > 0
    return np.ma.array(values, mask=np.broadcast_to(in_bag[:, :, None], values.shape))


def errors(values, y, is_classes):
    if not is_classes:
        return ((values - y.reshape(len(y), -1)) ** 2).mean(axis=1)
    winners = values.data.round(12).reshape(len(y), -1, 3).argmax(axis=2)
    return np.ma.array((winners != y.reshape(len(y), -1)).mean(axis=1), mask=values.mask[:, 0])


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize(
    "options",
    [{}, {"bootstrap": False, "max_samples": 0.7}, {"groups": np.arange(700) % 30}],
    ids=["bootstrap", "pasting", "groups"],
)
def test_the_curve_is_the_error_of_each_first_so_many_trees(criterion, n_outputs, options):
    forest, x, y = mixed_forest(criterion, 700, n_outputs, out_of_bag=True, **options)
    values, is_classes = unseen_values(forest, x), criterion == "gini"
    np.testing.assert_allclose(forest.out_of_bag.values, values.mean(axis=0).filled(np.nan))
    curve = forest.out_of_bag.curve()
    assert curve["trees"].tolist() == [1, 2, 3, 4, 5, 6]
    for size, row in enumerate(curve.to_dict("records"), 1):
        together = errors(values[:size].mean(axis=0), y, is_classes)
        alone = [errors(tree, y, is_classes).mean() for tree in values[:size]]
        assert (row["error"], row["tree_error"]) == pytest.approx((together.mean(), np.mean(alone)))
        for label in range(3 * (is_classes and n_outputs == 1)):
            assert row[f"error_{label}"] == pytest.approx(together[y == label].mean())


@pytest.mark.parametrize("offset", [0.0, 1e9])
def test_the_table_of_numbers(offset):
    x, y = table(1, 300)
    forest = fit(sparse.csr_array(x), y + offset, n_trees=5, out_of_bag=True, min_samples_leaf=2)
    values, found = unseen_values(forest, x)[:, :, 0] - offset, forest.out_of_bag.table(forest.task)
    assert list(found) == ["prediction", "model_count", "variance"]
    assert found["model_count"].tolist() == values.count(axis=0).tolist()
    assert found["model_count"].min() == 0
    for name, expected in [("prediction", values.mean(0) + offset), ("variance", values.var(0))]:
        np.testing.assert_allclose(found[name], expected.filled(np.nan), rtol=0, atol=1e-5)


@pytest.mark.parametrize("voting", ["soft", "hard"])
@pytest.mark.parametrize("labels", [["ash", "elm", "oak"], [-3, 20, 2**60 + 1]], ids=str)
def test_the_table_of_classes(voting, labels):
    x, y = table(2, 300, "gini")
    options = {"n_trees": 5, "out_of_bag": True, "min_samples_leaf": 4, "voting": voting}
    forest = fit(x, np.array(labels)[y], "gini", **options)
    values, found = unseen_values(forest, x), forest.out_of_bag.table(forest.task)
    if voting == "hard":
        values = np.ma.array(np.eye(3)[values.data.argmax(axis=2)], mask=values.mask)
    shares, names = values.mean(axis=0).filled(np.nan), [f"p_{label}" for label in labels]
    assert list(found) == ["prediction", "model_count", "confidence", *names]
    np.testing.assert_allclose(found[names], shares)
    np.testing.assert_allclose(found["confidence"], shares.max(axis=1))
    assert found["prediction"].isna().tolist() == np.isnan(shares[:, 0]).tolist()
    winners = found[names].dropna().to_numpy().argmax(axis=1)
    assert found["prediction"].dropna().tolist() == [labels[place] for place in winners]


def test_bags_of_all_the_rows_leave_none_out():
    assert mixed_forest(bootstrap=False, out_of_bag=True)[0].out_of_bag is None


@pytest.mark.parametrize(
    "options",
    [{}, {"feature_sampling": "tree"}, {"max_depth": 2}, {"min_samples_leaf": 30}],
    ids=str,
)
def test_attribute_statistics_count_nodes(options):
    random = np.random.default_rng(3)
    x, y = random.normal(size=(200, 6)), random.normal(size=200)
    forest = fit(x, y, n_trees=20, max_features=2, **options)
    splits = np.zeros((6, 4), int)
    for node in (node for place in range(20) for node in walk(forest, place, x)):
        if node.column >= 0 and node.depth < 4:
            splits[node.column, node.depth] += 1
    found = attribute_statistics(forest, levels=4)
    assert list(found) == [f"{kind}_{at}" for kind in ("splits", "candidates") for at in range(4)]
    candidates = found.filter(like="candidates").to_numpy()
    np.testing.assert_array_equal(found.filter(like="splits"), splits)
    np.testing.assert_array_equal(candidates.sum(axis=0), 2 * splits.sum(axis=0))
    assert (candidates >= splits).all()


@pytest.mark.parametrize("feature_sampling", ["node", "tree"])
def test_a_column_that_always_wins_splits_whenever_it_is_a_candidate(feature_sampling):
    x = np.random.default_rng(4).normal(size=(2000, 6))
    options = {"max_features": 2, "min_samples_leaf": 50, "feature_sampling": feature_sampling}
    forest = fit(x, x[:, 3], n_trees=40, **options)
    found = attribute_statistics(forest, levels=2).loc["x3"]
    assert 0 < found["splits_0"] == found["candidates_0"] < 40
    assert found["splits_1"] == found["candidates_1"] > 0


def test_a_fixed_root_is_the_only_candidate_there():
    found = attribute_statistics(mixed_forest(root_feature="x3")[0])
    assert found["splits_0"].tolist() == found["candidates_0"].tolist() == [0, 0, 0, 6, 0]


@pytest.mark.parametrize("levels", [0, 1.5, 10**9])
def test_impossible_levels_are_refused(levels):
    with pytest.raises(WealdError, match="levels must be"):
        attribute_statistics(mixed_forest()[0], levels)
