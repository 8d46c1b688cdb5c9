import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from weald.tasks.classes import Classes
from weald.training.dealing import deal_folds, draw_holdout

seeds = st.integers(0, 10**6)


@given(seeds, st.sampled_from([0.1, 0.25, 0.5]))
def test_a_holdout_takes_its_share_of_every_class(seed, share):
    rng = np.random.default_rng(seed)
    classes = np.sort(rng.choice(4, size=1000, p=[0.7, 0.2, 0.07, 0.03]))
    held = draw_holdout(np.arange(1000), classes, share, rng) == 0
    assert held.sum() == 1000 * share
    assert np.abs(np.bincount(classes, held) - share * np.bincount(classes)).max() < 1


@given(seeds)
def test_groups_stay_whole_and_every_class_is_trained_on(seed):
    rng = np.random.default_rng(seed)
    groups = np.arange(600) % 120
    classes = rng.integers(3, size=600)
    classes[:5] = [3, 4, 5, 6, 7]  # Single rows, inside groups led by other classes.
    held = draw_holdout(groups, classes, 0.5, rng) == 0
    assert not set(groups[held]) & set(groups[~held])
    assert set(classes[~held]) == set(range(8))
    assert 55 <= len(set(groups[held])) <= 60


def test_a_single_row_is_not_held_out():
    assert draw_holdout(np.arange(1), None, 0.5, np.random.default_rng(0)).tolist() == [-1]


@given(seeds)
def test_folds_spread_each_class_and_spare_a_class_with_one_group(seed):
    groups = np.repeat(np.arange(13), 4)
    classes = np.repeat([0] * 10 + [1, 1, 2], 4)
    folds = deal_folds(groups, classes, 5, np.random.default_rng(seed))
    assert (np.ptp(folds.reshape(13, 4), axis=1) == 0).all()
    assert np.bincount(folds[classes == 0]).tolist() == [8] * 5
    assert len(set(folds[classes == 1])) == 2
    assert set(folds[classes == 2]) == {-1}
    assert Classes((np.arange(3),)).untested(classes, folds) == {"not_validated": ["2"]}
