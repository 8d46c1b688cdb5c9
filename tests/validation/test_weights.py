"""Scores under `--weight`, against scikit-learn's weighted metrics and repeated rows."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as peer

import weald
from tests.tasks.scores import task_of
from weald.tasks import Predictions, thresholds
from weald.tasks.numbers import Numbers
from weald.tasks.scoring.bounds import Blocks, bounds


@pytest.fixture
def table():
    """A noisy half of a population is sampled 1 in 10. A few wild rows weigh nothing."""
    rng = np.random.default_rng(0)
    noisy, a = rng.random(600) < 1 / 11, rng.normal(size=600)
    target = 2 * a + rng.normal(size=600) * np.where(noisy, 3, 0.5)
    rows = pd.DataFrame({"a": a, "b": noisy + rng.random(600), "w": 0.01 + 0.09 * noisy})
    rows["target"] = target
    rows.loc[:19, ["target", "w"]] = 100, 0
    return rows


def train(table, **options):
    given = {"trees": 20, "fields": ["a", "b"], "weight": "w", "seed": 0, "threads": 1}
    return weald.train(table, "target", **given | options)


@pytest.mark.parametrize("holdout", [None, 0])
def test_numbers_are_scored_by_weight_and_never_by_bags_that_miss_the_heavy_rows(table, holdout):
    model = train(table, holdout=holdout)
    found, predicted = model.diagnostics, model.trained_features.TEST_PREDICTED
    score, compared = found.validation, (table.target, predicted)
    assert (found.headline_test, found.oob, score["rows"]) == ("validation", None, 580)
    for name, metric in [("r2", peer.r2_score), ("rmse", peer.root_mean_squared_error)]:
        assert score[name] == pytest.approx(metric(*compared, sample_weight=table.w))
    line = np.polyfit(*compared, 1, w=np.sqrt(table.w))
    assert [score["slope"], score["intercept"]] == pytest.approx(line)
    # The noise alone gives the population this RMSE.
    assert score["bounds"]["rmse"][1] > np.sqrt((3**2 + 0.5**2) / 2)


def test_classes_are_scored_by_weight_and_their_matrix_stays_counts(table):
    table["target"] = table.target > 1
    model = train(table, positive=True)
    score, rows = model.diagnostics.validation, model.trained_features[20:]
    observed, weights = table.target[20:].astype(int), table.w[20:]
    called, shares = rows.TEST_PREDICTED.astype(int), rows.iloc[:, -1]
    for name, metric, found in [
        ("accuracy", peer.accuracy_score, called),
        ("kappa", peer.cohen_kappa_score, called),
        ("mcc", peer.matthews_corrcoef, called),
        ("auc", peer.roc_auc_score, shares),
        ("average_precision", peer.average_precision_score, shares),
        ("brier", peer.brier_score_loss, shares),
    ]:
        assert score[name] == pytest.approx(metric(observed, found, sample_weight=weights)), name
    assert score["confusion_matrix"] == peer.confusion_matrix(observed, called).tolist()
    assert model.diagnostics.roc[0]["auc"] == pytest.approx(score["auc"])


def test_a_weighted_row_is_left_out_and_sets_a_threshold_as_its_repeats_would():
    rng = np.random.default_rng(0)
    share, times = rng.random(80), rng.integers(1, 9, 80)
    observed, rows = (rng.random(80) < share).astype(int), np.repeat(np.arange(80), times)
    task, shares = task_of(["no", "yes"], 1), np.column_stack([1 - share, share])
    weighed = task.left_out(observed, task.decide(shares), Blocks(np.arange(80), times / 100))
    for name, ends in task.left_out(
        observed[rows], task.decide(shares[rows]), Blocks(rows)
    ).items():
        assert weighed[name] == pytest.approx(ends), name
    best = thresholds.best(observed[rows] == 1, share[rows])
    assert thresholds.best(observed == 1, share, times / 8) == best


def test_the_ranges_of_r2_and_rmse_are_one_range():
    rng = np.random.default_rng(0)
    predicted = np.exp(rng.normal(size=300))
    observed = predicted * np.exp(rng.normal(0, 0.4, 300))
    task, compared = Numbers(), (observed, Predictions(predicted))
    found = bounds(task.score(*compared), partial(task.left_out, *compared), [np.arange(300)])
    assert found["r2"][::-1] == pytest.approx(1 - np.square(found["rmse"]) / observed.var())


@pytest.mark.parametrize("weight", [2, 10])
def test_a_variable_that_acts_in_the_heavy_half_is_as_important_as_its_twin(weight):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1900, 3)), columns=list("abc"))
    heavy = rng.random(1900) < 1 / (1 + weight)
    table = table.assign(e=heavy, w=np.where(heavy, weight, 1), y=np.where(heavy, table.b, table.a))
    model = weald.train(table, "y", fields=list("abce"), weight="w", trees=30, threads=1)
    found = {each["variable"]: each["permutation"] for each in model.diagnostics.importance}
    # Shuffling either one doubles the variance in half of the population.
    assert [found[name] for name in "abc"] == pytest.approx([1, 1, 0], abs=0.35)
