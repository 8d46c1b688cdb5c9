"""Subset splits, against all the subsets."""

import numpy as np
import pytest

from tests.engine import naive
from tests.engine.naive import column, fit, full_tree, walk


def levelled(seed, criterion, n_rows=200, n_levels=7, strength=1.0, missing=0.0, n_classes=2):
    random = np.random.default_rng(seed)
    x = random.integers(0, n_levels, n_rows)
    y = strength * random.normal(size=n_levels)[x] + random.normal(size=n_rows)
    if criterion in naive.CLASS_CRITERIA:
        y = np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))
    elif criterion == "poisson":
        y = 1 + random.poisson(np.exp(y / 2))
    return np.where(random.random(n_rows) < missing, np.nan, x).astype(np.float32)[:, None], y


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
@pytest.mark.parametrize("missing", [0.0, 0.15])
def test_the_best_subset_wins_if_it_pays_its_charge_and_else_the_best_plain_cut(criterion, missing):
    outcomes = set()
    for seed, strength in enumerate([0.0, 0.3, 0.6, 1.0, 1.0, 2.0, 2.0]):
        x, y = levelled(seed, criterion, strength=strength, missing=missing)
        forest = full_tree(x, y, criterion, levels={0: 7}, bootstrap=True, seed=seed)
        counts = forest.bag_counter()(0).astype(float)
        for node in walk(forest, 0, x, np.flatnonzero(counts)):
            values, own = x[node.rows, 0], (criterion, y[node.rows], counts[node.rows])
            n_levels, weights = len(np.unique(values)), counts[node.rows]
            assert (node.column < 0) == (n_levels == 1 or np.ptp(y[node.rows]) == 0)
            if node.column < 0:
                continue
            plain = naive.gains(*own, naive.cuts(values)).max()
            subset = naive.gains(*own, naive.subsets(values)).max()
            charge = (n_levels - 2) * naive.loss(*own)[0] * (weights**2).sum() / weights.sum() ** 2
            expected = subset if subset - charge > plain + 1e-9 else plain
            assert naive.gains(*own, node.goes_right)[0] == pytest.approx(expected, abs=1e-9)
            if subset > plain + 1e-9:
                outcomes.add(bool(expected == subset))
    assert outcomes == {False, True}


@pytest.mark.parametrize("kind", ["classes", "outputs", "medians"])
def test_orders_that_promise_nothing_still_come_near_the_best_subset(kind):
    criterion = {"classes": "gini", "outputs": "squared_error", "medians": "absolute_error"}[kind]
    shares = []
    for seed in range(10):
        x, y = levelled(seed, criterion, n_rows=400, strength=3, n_classes=4)
        if kind == "outputs":
            y = np.column_stack([np.sin(y), -y, y**2 / 4])
        root = walk(full_tree(x, y, criterion, levels={0: 7}, max_depth=1), 0, x)[0]
        own = criterion, y, np.ones(len(y))
        best = naive.gains(*own, naive.subsets(x[:, 0])).max()
        shares.append(naive.gains(*own, root.goes_right)[0] / best)
    assert min(shares) > 0.8
    assert np.mean(shares) > 0.96


@pytest.mark.parametrize("n_levels", [3, 40, 3000, 70_000])
@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_one_split_parts_any_number_of_separable_levels(n_levels, criterion):
    random = np.random.default_rng(0)
    sides = random.permutation(np.arange(n_levels) % 2)
    x = np.tile(np.arange(n_levels, dtype=np.float32), 4)[:, None]
    forest = full_tree(x, np.tile(sides, 4), criterion, levels={0: n_levels})
    assert forest.depths.tolist() == [1]
    np.testing.assert_array_equal(forest.predict(x[:n_levels]), sides)


@pytest.mark.parametrize("random_thresholds", [False, True])
@pytest.mark.parametrize("n_levels", [5, 2000])
def test_a_full_tree_gives_each_level_its_mean(random_thresholds, n_levels):
    x, y = levelled(1, "squared_error", 3000, n_levels, missing=0.05)
    forest = full_tree(x, y, levels={0: n_levels}, random_thresholds=random_thresholds)
    places = np.unique(x[:, 0], return_inverse=True)[1]
    means = np.bincount(places, y) / np.bincount(places)
    np.testing.assert_allclose(forest.predict(x), means[places], atol=1e-12)


@pytest.mark.parametrize("random_thresholds", [False, True])
@pytest.mark.parametrize("heavier", [1, 3])
def test_unseen_levels_and_blanks_follow_the_heavier_child(random_thresholds, heavier):
    x = column(1, 3, heavier)
    forest = full_tree(x, x[:, 0], levels={0: 100}, random_thresholds=random_thresholds)
    assert forest.predict(column(0, 2, 4, 99, np.nan)).tolist() == [heavier] * 5


@pytest.mark.parametrize(("strength", "least_lead"), [(0.0, -0.01), (1.5, 0.1)])
def test_many_levels_cost_nothing_as_noise_and_win_as_signal(strength, least_lead):
    codes, y = levelled(2, "squared_error", 8000, n_levels=400, strength=strength)
    numbers = np.random.default_rng(3).normal(size=(8000, 4))
    x, y = np.hstack([codes, numbers]), y + numbers[:, 0]

    def score(**options):
        forest = fit(x[:6000], y[:6000], n_trees=30, max_features=None, **options)
        return 1 - np.mean((forest.predict(x[6000:]) - y[6000:]) ** 2) / y.var()

    assert score(levels={0: 400}) - score() > least_lead
