"""Presence's AUC compares rows only within a fold."""

import numpy as np
import pytest

from weald.tasks import Predictions
from weald.tasks.presence import Presence
from weald.tasks.scoring import pairs
from weald.tasks.scoring.bounds import Blocks


def naive_auc(is_member, values, folds):
    compared = is_member[:, None] & ~is_member & (folds[:, None] == folds)
    return (np.sign(values[:, None] - values)[compared].mean() + 1) / 2


@pytest.mark.parametrize("seed", range(5))
def test_the_auc_and_its_jackknife_count_every_pair(seed):
    rng = np.random.default_rng(seed)
    is_member, folds, blocks = rng.random(90) < 0.3, rng.integers(4, size=90), np.arange(90) % 7
    compared = is_member, rng.integers(8, size=90) + 2.0 * is_member, folds
    assert pairs.auc(*compared) == pytest.approx(naive_auc(*compared))
    for numbers in (blocks, folds):
        kept = (numbers != each for each in np.unique(numbers))
        expected = [naive_auc(*(each[rows] for each in compared)) for rows in kept]
        np.testing.assert_allclose(pairs.auc_left_out(*compared, Blocks(numbers)), expected)


def test_a_fold_with_more_presences_and_higher_values_earns_nothing():
    observed = np.array([1, 1, 1, 0, 1, 0, 0, 0])
    folds = np.repeat([0, 1], 4)
    found = Predictions(np.where(folds, 0.2, 0.9), folds=folds)
    score = Presence().score(observed, found)
    assert (score["auc"], score["tss"]) == (0.5, 0)
    assert Presence().curves(observed, found)["roc"][0]["auc"] == 0.5
    assert Presence().score(observed, found._replace(folds=None))["auc"] == 0.75
