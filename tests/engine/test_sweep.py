"""Many rows at once, as bits, against the same rows walked in small batches."""

import numpy as np
import pytest

from tests.engine.naive import fit, table
from weald.engine.prediction import sweep


@pytest.fixture(autouse=True)
def swept_rows(monkeypatch):
    counts, add = [], sweep._add_trees

    def counting(forest, plan, keys, *others):
        counts.append(len(keys))
        add(forest, plan, keys, *others)

    monkeypatch.setattr(sweep, "_add_trees", counting)
    return counts


def in_batches(predict, x):
    return np.concatenate([predict(part) for part in np.array_split(x, 40)])


@pytest.mark.parametrize(
    ("criterion", "n_outputs", "options"),
    [
        ("gini", 1, {}),
        ("gini", 1, {"min_samples_leaf": 7}),
        ("gini", 1, {"min_samples_leaf": 7, "voting": "hard"}),
        ("gini", 2, {}),
        ("gini", 1, {"max_depth": 1}),
        ("squared_error", 1, {}),
        ("squared_error", 3, {"random_thresholds": True}),
    ],
    ids=str,
)
@pytest.mark.parametrize("offset", [0.0, 1.7e12])
def test_a_sweep_gives_the_bits_of_a_walk(criterion, n_outputs, options, offset, swept_rows):
    x, y = table(0, 300, criterion, n_outputs=n_outputs)
    forest = fit(x + np.float64(offset), y, criterion, n_trees=60, **options)
    random = np.random.default_rng(0)
    # Values on the thresholds, between them and beyond them.
    new = random.choice(x.ravel(), (2, 33_001, x.shape[1])).mean(axis=0) + np.float64(offset)
    new[::7] *= random.choice([-50, 50], (1, x.shape[1]))
    for predict in (forest.probabilities, forest.predict):
        np.testing.assert_array_equal(predict(new), in_batches(predict, new))
    assert sum(swept_rows) == 2 * len(new)


def test_blocks_with_missing_values_walk(swept_rows):
    x, y = table(1, 300, "gini", missing=0.1)
    forest = fit(x, y, "gini", n_trees=60)
    new = np.random.default_rng(0).normal(size=(50_000, x.shape[1]))
    new[:100, 0] = np.nan
    np.testing.assert_array_equal(forest.probabilities(new), in_batches(forest.probabilities, new))
    assert 0 < sum(swept_rows) < len(new)


def test_trees_of_one_leaf_walk(swept_rows):
    x, y = table(2, 50)
    forest = fit(x, y, n_trees=60, min_samples_split=100, bootstrap=False)
    np.testing.assert_allclose(forest.predict(np.zeros((40_000, x.shape[1]))), y.mean())
    assert not swept_rows
