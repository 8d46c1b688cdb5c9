"""The scores of probabilities, the ranges and Moran's I, each against an independent answer."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn import metrics as peer

from tests.tasks.scores import score, task_of
from weald.options.table import ValidationOptions
from weald.tasks.scoring.bounds import Blocks, Growth, bounds
from weald.tasks.task import Predictions
from weald.validation.autocorrelation import morans_i

seeds = st.integers(0, 10**6)


def votes(seed, count, rows=200):
    """The shares of seven trees, so that ties and zeros abound."""
    rng = np.random.default_rng(seed)
    observed = np.r_[np.arange(count).repeat(2), rng.integers(count, size=rows - 2 * count)]
    shares = rng.multinomial(7, (np.eye(count)[observed] + 1) / (count + 1)) / 7
    return observed, shares.argmax(axis=1), shares


def scored(observed, predicted, shares, positive=None):
    return score(observed, predicted, list("abcde")[: shares.shape[1]], shares, positive)


def left_out(observed, predicted, shares):
    task = task_of(None if shares is None else range(shares.shape[1]))
    return partial(task.left_out, observed, Predictions(predicted, shares))


@given(seeds, st.sampled_from([2, 3, 5]), st.sampled_from([0, 1]))
def test_the_scores_are_scikit_learns(seed, count, positive):
    observed, predicted, shares = votes(seed, count)
    given = shares[:, 1] if count == 2 else shares
    expected = {
        "auc": peer.roc_auc_score(observed, given, multi_class="ovr"),
        "brier": peer.brier_score_loss(observed, given),
        "log_loss": peer.log_loss(observed, shares),
        "kappa": peer.cohen_kappa_score(observed, predicted),
    }
    if count == 2:
        ranked = observed == positive, shares[:, positive]
        expected["average_precision"] = peer.average_precision_score(*ranked)
        expected["tss"] = peer.balanced_accuracy_score(observed, predicted, adjusted=True)
    found = scored(observed, predicted, shares, positive if count == 2 else None)
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert ("tss" in found) == ("average_precision" in found) == (count == 2)


def test_one_observed_class_has_no_auc():
    found = scored(np.zeros(4, int), np.zeros(4, int), np.tile([0.75, 0.25], (4, 1)), 1)
    assert [found[name] for name in ("auc", "average_precision", "tss")] == [None] * 3
    assert found["brier"] == 0.0625


def test_the_rarer_of_two_classes_is_positive():
    cases = [[0, 1, 1], [0, 0, 1], [0, 1], [0, 1, 2]]
    found = [task_of(sorted({*c})).settled(np.c_[c], {}, ValidationOptions())[0] for c in cases]
    assert [each.positive for each in found] == [0, 1, 1, None]


@pytest.mark.parametrize("count", [None, 2, 4])
def test_the_sums_give_each_figure_without_each_block(count):
    rng = np.random.default_rng(0)
    observed, predicted, shares = votes(0, count) if count else (*rng.normal(size=(2, 200)), None)
    blocks = rng.integers(12, size=200)
    for name, found in left_out(observed, predicted, shares)(Blocks(blocks)).items():
        expected = [
            scored(observed[kept], predicted[kept], shares[kept])[name]
            if count
            else score(observed[kept], predicted[kept], None)[name]
            for kept in blocks != np.arange(12)[:, None]
        ]
        assert found == pytest.approx(expected, abs=2e-3 if name == "auc" else 1e-9)


@pytest.mark.parametrize("wrong", [0, 3, 120])
def test_independent_rows_get_wilsons_range_and_copies_add_nothing(wrong):
    observed = np.arange(400) % 2
    predicted = np.where(np.arange(400) < wrong, 1 - observed, observed)
    expected = stats.binomtest(400 - wrong, 400).proportion_ci(method="wilson")
    for rows in (np.arange(400), np.arange(400).repeat(5)):
        test = observed[rows], predicted[rows], np.eye(2)[predicted[rows]]
        found = bounds(scored(*test), left_out(*test), [rows])
        assert found["accuracy"] == pytest.approx(expected, abs=5e-4)


def test_a_range_moves_by_what_the_saved_model_gains_and_still_holds_its_figure():
    observed, predicted = np.random.default_rng(0).normal(size=(2, 5000))
    arguments = score(observed, predicted, None), left_out(observed, predicted, None)
    low, _ = bounds(*arguments, [np.arange(5000)])["rmse"]
    growth = Growth({"rmse": 4, "r2": 1 - 16 / 20}, {"rmse": 1, "r2": 1 - 1 / 20}, 0.5)
    grown = bounds(*arguments, [np.arange(5000)], growth)["rmse"]
    assert grown == pytest.approx([low / 2, arguments[0]["rmse"]])


@given(seeds, st.sampled_from([0, 0.5]))
def test_morans_i_is_the_textbooks(seed, trend):
    rng = np.random.default_rng(seed)
    points, n = rng.random((60, 2)), 60
    errors = rng.normal(size=(n, 2)) + trend * 5 * points[:, :1]
    weights = (cdist(points, points).argsort().argsort() <= 8) / 8 - np.eye(n) / 8
    z, s0 = errors.mean(axis=1) - errors.mean(), weights.sum()
    index = n / s0 * (z @ weights @ z) / (z @ z)
    s1, s2 = ((weights + weights.T) ** 2).sum() / 2, ((weights.sum(0) + weights.sum(1)) ** 2).sum()
    variance = (n**2 * s1 - n * s2 + 3 * s0**2) / ((n**2 - 1) * s0**2) - 1 / (n - 1) ** 2
    found = morans_i(points.repeat(2, axis=0), np.arange(n).repeat(2), errors.ravel())
    assert found["morans_i"] == pytest.approx(index)
    assert found["p_value"] == pytest.approx(2 * stats.norm.sf(abs(index + 1 / 59) / variance**0.5))
