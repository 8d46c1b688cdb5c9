"""LightGBM itself says what the converted trees must predict."""

from dataclasses import replace

import numpy as np
import pytest

from tests.boosting.tables import mixed_table, target_of
from weald.boosting.booster import Booster
from weald.forest.dataset import Dataset
from weald.forest.explanation import expected_value, path_contributions, shap_values
from weald.forest.fitting import Fit
from weald.forest.forest import Forest
from weald.model.storage import load_model, save_model
from weald.options.table import Settings
from weald.schema.encoding import Schema
from weald.tasks import TASKS


def boosted(table, y, n_rounds=25, threads=1, **options):
    """The converted model, LightGBM's own, and the training matrix."""
    schema, matrix = Schema.learn(table)
    task = "regression" if y.dtype.kind == "f" else "classification"
    settings = Settings.for_task(task, {"model": "boosted", "learning_rate": 0.3, **options})
    fit = Fit(Dataset.read(matrix, schema, y, TASKS[task]), settings)
    booster = Booster(fit, np.ones(len(y), bool), threads).add_rounds(n_rounds)
    return (
        Forest(schema, settings, fit.data.task.classes, booster.trees(), len(y)),
        booster,
        fit.data.matrix,
    )


def natively(booster, matrix, **options):
    origins, base, unit = booster.scaling
    return base + unit * booster.native.predict(matrix - origins, num_threads=1, **options)


def awkward_rows(forest, matrix, n_rows):
    """Training cells mixed anew, with blanks, zeros, new categories, and values at thresholds."""
    random, columns = np.random.default_rng(1), []
    trees = list(forest.grown.all_unpacked())
    for column, n_levels in enumerate(forest.schema.levels):
        cuts = np.concatenate([nodes.tests[nodes.columns == column] for nodes in trees])
        cuts = cuts[np.abs(cuts) < 1e30].astype(matrix.dtype)
        cuts = cuts[np.abs(cuts) > 1e-30]  # LightGBM reads what is smaller still as 0.
        near = [cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf), [-0.0, -1e12, 1e12]]
        odd = np.arange(n_levels + 70) if n_levels else np.concatenate(near)
        pools = [matrix[:, column], odd, [np.nan, 0.0]]
        drawn = [random.choice(pool, n_rows) for pool in pools]
        columns.append(np.choose(random.choice([0, 0, 0, 1, 2], n_rows), drawn))
    return np.column_stack(columns).astype(matrix.dtype)


@pytest.mark.parametrize("is_wide", [False, True])
@pytest.mark.parametrize("n_classes", [0, 2, 3, 12])
def test_predictions_are_lightgbms(n_classes, is_wide, tmp_path):
    table, amounts = mixed_table(is_wide=is_wide)
    forest, booster, matrix = boosted(table, target_of(amounts, n_classes), 25 - n_classes)
    assert forest.needs_float64 == is_wide
    assert forest.impurity_importance.all()
    rows = awkward_rows(forest, matrix, 9_000)  # Enough for a sweep.
    expected = natively(booster, rows).reshape(len(rows), -1)
    save_model(tmp_path / "model.weald", forest)
    for model, count in [
        (forest, 3),
        (forest, 300),
        (load_model(tmp_path / "model.weald").forest, None),
    ]:
        found = model.probabilities(rows[:count], threads=1)
        np.testing.assert_allclose(found[:, -expected.shape[1] :], expected[:count], atol=1e-9)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_shrunk_scores_lie_between_lightgbms_and_the_classes_frequencies(n_classes):
    table, amounts = mixed_table()
    y = target_of(amounts, n_classes)
    y[:200] = y[0]  # So that the frequencies differ.
    forest, booster, matrix = boosted(table, y, 8)
    shares = np.unique(y, return_counts=True)[1] / len(y)
    for shrinkage in (0.0, 0.6):
        found = replace(forest, grown=booster.trees(shrinkage)).probabilities(matrix)
        own = natively(booster, matrix)
        own = np.column_stack([1 - own, own]) if n_classes == 2 else own
        odds = own**shrinkage * shares ** (1 - shrinkage)
        np.testing.assert_allclose(found, odds / odds.sum(axis=1, keepdims=True), atol=1e-9)


def test_a_lone_high_category_is_listed():
    table, amounts = mixed_table(1500)
    table["many"] = np.where(table["noise"] > 0.8, "last", table["many"])
    forest, booster, matrix = boosted(table[["many"]], amounts + 99 * (table["noise"] > 0.8).values)
    assert forest.grown.trees[0].subsets[0] == 1
    rows = awkward_rows(forest, matrix, 500)
    np.testing.assert_allclose(forest.predict(rows), natively(booster, rows), atol=1e-9)


@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_explanations_are_lightgbms_and_sum_to_its_raw_score(n_classes):
    table, amounts = mixed_table()
    forest, booster, matrix = boosted(table, target_of(amounts, n_classes), 8)
    rows, (origins, _, unit) = matrix[:20], booster.scaling
    shares = unit * booster.native.predict(rows - origins, pred_contrib=True, num_threads=1)
    shares = shares.reshape(20, -1, rows.shape[1] + 1)[..., :-1].transpose(0, 2, 1)
    raw = natively(booster, rows, raw_score=True).reshape(20, -1)
    if n_classes == 2:
        shares, raw = shares * [-1, 1], raw * [-1, 1]
    np.testing.assert_allclose(shap_values(forest, rows).reshape(shares.shape), shares, atol=1e-9)
    classes = np.arange(20) % (n_classes or 1)
    total = path_contributions(forest, rows, classes).sum(axis=1) + expected_value(forest)[classes]
    np.testing.assert_allclose(total, raw[np.arange(20), classes], atol=1e-9)


def test_small_steps_in_a_large_target_are_learnt():
    table, amounts = mixed_table()
    forest, _, matrix = boosted(table, amounts + 1e12)
    assert np.std(forest.predict(matrix) - 1e12 - amounts) < 0.2 * amounts.std()


def test_a_blank_that_training_never_had_counts_as_the_median():
    heights = np.arange(1000.0, 1301.0)
    forest, _, _ = boosted(heights[:, None], heights)
    blank, median = forest.predict(np.array([[np.nan], [1150.0]]))
    assert blank == median == pytest.approx(1150, abs=5)


def test_threads_change_no_bit(monkeypatch):
    monkeypatch.setattr("weald.boosting.booster._CELLS_WORTH_A_THREAD", 1_000)
    random = np.random.default_rng(0)
    cells = random.normal(size=(6000, 40)) * (random.random((6000, 40)) < np.linspace(0.02, 1, 40))
    y = target_of(cells.sum(axis=1), 3)
    (one, _, _), (three, booster, _) = (boosted(cells, y, 2, threads) for threads in (1, 3))
    assert booster.native.params["num_threads"] == 3
    np.testing.assert_array_equal(one.probabilities(cells), three.probabilities(cells))
