"""The report's importance: worked out in full on small data, and what it shows on known truths."""

import numpy as np
import pandas as pd
import pytest

from tests.engine.naive import fit, mixed_forest, tree_predictions
from tests.validation.training_sets import evaluated, training_set
from weald.forest.dataset import Dataset
from weald.importance import evidence, relevance
from weald.importance.ranking import measure_importance
from weald.importance.unseen_rows import UnseenRows


def rare_class(seed):
    """20,000 rows, 2% positive. The first three of ten columns matter."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(20_000, 10))
    return x, (x[:, :3] @ [1, 0.7, 0.5] + rng.logistic(size=20_000) > 4.75).astype(int)


def correlated(rng, rows, columns):
    """Two families of columns, with a correlation of 0.9 within each."""
    return 3 * rng.normal(size=(rows, 2))[:, np.arange(columns) % 2] + rng.normal(
        size=(rows, columns)
    )


def data_for(forest, x, y, groups=None):
    return Dataset.read(x, forest.schema, y, forest.task, groups=groups)


def measured(x, y, groups=None, **options):
    criterion = "squared_error" if y.dtype.kind == "f" else "gini"
    options = {"max_features": "sqrt", "n_trees": 50} | options
    forest = fit(x, y, criterion, groups=groups, out_of_bag=True, **options)
    return measure_importance(forest, data_for(forest, x, y, groups), True, 2)


def as_values(y, criterion):
    y = y.reshape(len(y), -1)
    return np.eye(3)[y.astype(int)].reshape(len(y), -1) if criterion == "gini" else y


@pytest.mark.parametrize("out_of_bag", [True, False])
@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize(("n_outputs", "is_wide"), [(1, False), (2, True)])
def test_many_shuffles_approach_the_fall_over_all_pairs(
    monkeypatch, out_of_bag, criterion, n_outputs, is_wide
):
    monkeypatch.setattr(relevance, "_SHUFFLES_OVER_TREES", 3000)
    monkeypatch.setattr(relevance, "_MOST_REPEATS", 1000)
    forest, x, y = mixed_forest(criterion, 90, n_outputs, is_wide, n_trees=3, min_samples_leaf=2)
    truth, weights = as_values(y, criterion), np.ones(90)
    if criterion == "gini" and n_outputs == 1:
        weights = 1 / (truth @ truth.sum(axis=0))

    def rise(predict, rows, column):
        pairs = x[rows].repeat(len(rows), axis=0)
        pairs[:, column] = np.tile(x[rows, column], len(rows))
        after = predict(pairs).reshape(len(rows), len(rows), -1) - truth[rows, None]
        before = predict(x[rows]) - truth[rows]
        return np.average(
            (after**2).mean(axis=1).sum(axis=1) - (before**2).sum(axis=1), 0, weights[rows]
        )

    parts = [(forest.probabilities, np.arange(90))]
    if out_of_bag:
        parts = [
            (
                lambda rows, tree=tree: tree_predictions(forest, rows)[0][tree],
                np.flatnonzero(bag == 0),
            )
            for tree, bag in enumerate(map(forest.bag_counter(), range(3)))
        ]
    rises = np.mean([[rise(*part, column) for column in range(5)] for part in parts], axis=0)
    blind = np.trace(np.atleast_2d(np.cov(truth.T, aweights=weights, bias=True)))
    rows = UnseenRows.draw(forest, data_for(forest, x, y), out_of_bag, 1000)
    found = relevance.measure_relevance(forest, rows, 2).importance
    np.testing.assert_allclose(found, rises / blind, atol=0.015)


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize(("n_outputs", "is_wide"), [(1, False), (2, True)])
def test_unseen_gains_are_each_nodes_covariance_of_side_and_target(criterion, n_outputs, is_wide):
    forest, x, y = mixed_forest(criterion, 150, n_outputs, is_wide, n_trees=3)
    truth = as_values(y, criterion)
    scales = n_outputs / truth.mean(axis=0) if criterion == "gini" else 1 / truth.var(axis=0).mean()
    expected, total = np.zeros(5), 0
    for tree, nodes in enumerate(forest.ensemble.all_unpacked()):
        members = {0: np.flatnonzero(forest.bag_counter()(tree) == 0)}
        total += len(members[0])
        for split, node in enumerate(np.flatnonzero(nodes.is_split)):
            rows, column, left = members[node], nodes.columns[split], nodes.lefts[node]
            values = x[rows, column].astype(float if is_wide else np.float32)
            right = nodes.goes_right(np.array([split]), values)[0]
            members[left], members[left + 1] = rows[~right], rows[right]
            if len(rows):
                step = scales * (nodes.values[left + 1] - nodes.values[left])
                expected[column] += step @ ((right - right.mean()) @ truth[rows])
    found = evidence.weigh_evidence(
        forest, UnseenRows.draw(forest, data_for(forest, x, y), True, 1000), 2
    )
    np.testing.assert_allclose(found.gain, expected / total, atol=1e-9)


@pytest.mark.parametrize("leaf", [1, 20])
def test_signals_of_a_rare_class_lead_and_noise_is_not_clear(leaf):
    found = [measured(*rare_class(seed), min_samples_leaf=leaf, seed=seed) for seed in range(10)]
    assert sum(each.mean[:3].min() > each.mean[3:].max() for each in found) >= 9
    assert sum(each.is_clear[3:].any() for each in found) <= 1
    assert all(each.is_clear[:2].all() for each in found)


@pytest.mark.parametrize("is_grouped", [False, True])
def test_the_error_covers_the_spread_between_samples(is_grouped):
    def sample(seed):
        rng, groups = np.random.default_rng(seed), np.arange(400) // (10 if is_grouped else 1)
        x = rng.normal(size=(400, 3))[groups] + rng.normal(0, 0.2, (400, 3))
        y = x[:, 0] + x[:, 1] / 2 + rng.normal(size=400)[groups]
        return measured(x, y, groups, seed=seed, max_features=2)

    means, errors, _ = np.moveaxis(np.array([sample(seed) for seed in range(30)]), 1, 0)
    ratios = errors.mean(axis=0) / means.std(axis=0, ddof=1)
    assert ((ratios > 0.8) & (ratios < 2.5)).all()


@pytest.mark.parametrize("kind", ["plain", "classes", "groups", "categories", "beside a signal"])
def test_correlated_noise_is_seldom_clear(kind):
    def is_named(seed):
        rng, options = np.random.default_rng(seed), {}
        x, y = correlated(rng, 600, 8), rng.normal(size=600)
        if kind == "classes":
            y, options = (y > 1).astype(int), {"min_samples_leaf": 20}
        elif kind == "groups":
            groups = options["groups"] = np.arange(600) // 15
            x, y = x[groups] + rng.normal(0, 0.1, x.shape), y[groups]
        elif kind == "categories":
            x[:, 1], options = rng.integers(100, size=600), {"levels": {1: 100}}
        elif kind == "beside a signal":
            x[:, 0] = 2 * y + rng.normal(size=600)
        found = measured(x, y, seed=seed, **options)
        assert kind != "beside a signal" or found.is_clear[0]
        return found.is_clear[int(kind == "beside a signal") :].any()

    assert sum(map(is_named, range(15))) <= 1


@pytest.mark.parametrize("bootstrap", [True, False])
def test_the_summary_names_signals_and_never_a_noise_targets_leaders(bootstrap):
    def drivers(y):
        found = evaluated(training_set(frame, y), {"bootstrap": bootstrap}).diagnostics
        return [each["text"] for each in found.findings if each["topic"] == "drivers"]

    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(3000, 5)), columns=list("abcde"))
    noise = rng.normal(size=3000)
    assert drivers(2 * frame.c + frame.a + noise) == ["It relies most on “c” and “a”."]
    assert drivers(noise) == ["No single variable stands clear of noise."]


def test_many_classes_and_the_targets_scale_do_not_hide_a_signal():
    x = np.random.default_rng(0).random((3000, 3))
    assert measured(x, (x[:, 1] * 100).astype(int)).is_clear.tolist() == [False, True, False]
    y = x[:, 1] + np.random.default_rng(1).random(3000)
    for scale in (2.0**-450, 2.0**450):
        np.testing.assert_allclose(measured(x, y * scale), measured(x, y))


def test_a_large_table_is_sampled_but_for_its_rare_class():
    x, y = rare_class(0)
    forest = fit(x, y, "gini", n_trees=1)
    rows = UnseenRows.draw(forest, data_for(forest, x, y), False, 3000)
    classes = rows.target.strata
    assert (len(rows), classes.sum()) == (3000, y.sum())
    np.testing.assert_allclose(np.bincount(classes, rows.weights), 0.5)
    np.testing.assert_allclose(np.bincount(classes, rows.stands_for), np.bincount(y))


def test_rows_that_cannot_judge_give_no_verdict():
    forest, x, y = mixed_forest("gini")
    assert measure_importance(forest, data_for(forest, x, y + 10), False, 1) is None
    found = measure_importance(forest, data_for(forest, x, y, np.zeros(200, int)), False, 1)
    assert np.isnan(found.error).all() and not found.is_clear.any()


def test_partial_dependence_quotes_no_category_of_under_five_rows():
    names = np.repeat(["Ames", "Boyd", "Cole", "Dunn"], [60, 5, 4, 1])
    data = training_set(pd.DataFrame({"owner": names}), 1.0 * (names == "Ames"))
    (record,) = evaluated(data, holdout=0).diagnostics.partial_dependence
    assert record["values"] == ["Ames", "Boyd"]
