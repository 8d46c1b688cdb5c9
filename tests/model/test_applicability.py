import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.cbook import boxplot_stats
from scipy.spatial.distance import cdist, pdist

from weald.errors import WealdError
from weald.model.applicability import Applicability, fit_applicability
from weald.model.nearest import Points, index_rows, nearest_distances
from weald.model.storage.migration import migrate
from weald.schema.encoding import Schema

SCHEMA = Schema(("rain", "time", "soil", "noise"), (None, None, ("a", "b", "c", "unseen"), None))
IMPORTANCE = np.array([3.0, 1.0, 2.0, -0.1])


def table(rng, rows, reach=1.0):
    rain, time, noise = rng.normal(0, reach, (3, rows))
    return np.column_stack(
        [
            rain * 50,
            time + 2e9,
            rng.choice([0, 1, 2, np.nan], rows, p=[0.6, 0.3, 0.02, 0.08]),
            noise,
        ]
    )


@pytest.fixture(scope="module")
def training():
    return table(np.random.default_rng(0), 400)


@pytest.fixture(scope="module")
def fitted(training):
    return fit_applicability(training, SCHEMA, IMPORTANCE, np.arange(400) % 5)


@given(st.integers(0, 10**6), st.sampled_from([1, 7, 64, 65, 1000]), st.integers(1, 12))
def test_the_search_finds_what_brute_force_finds(seed, rows, columns):
    rng = np.random.default_rng(seed)
    is_category = rng.random(columns) < 0.5
    places = np.where(is_category, np.cumsum(is_category) - 1, -1)

    def draw(count):
        values = rng.normal(0, 2, (count, columns)).astype("f4")
        values[:, is_category] = values[:, is_category].round()
        return Points(values, np.ascontiguousarray(np.cos(values[:, is_category]) + 1), places)

    points, queries, hidden = draw(rows), draw(50), rng.random(rows) < 0.3
    squares = (queries.values[:, None] - points.values) ** 2
    both = queries.costs[:, None] + points.costs
    squares[..., is_category] = np.where(squares[..., is_category], both, 0)
    expected = np.sqrt(np.where(hidden, np.inf, squares.sum(axis=2)).min(axis=1))
    found = nearest_distances(index_rows(points), queries, hidden=hidden)
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_dissimilarity_and_threshold_follow_the_published_method(training, fitted):
    def dummies(rows):
        return np.column_stack([rows[:, :2], rows[:, [2]] == [0, 1, 2], np.isnan(rows[:, 2])])

    def placed(rows):
        known = dummies(training)
        return (dummies(rows) - known.mean(axis=0)) / known.std(axis=0, ddof=1) * [3, 1, 2, 2, 2, 2]

    new, folds = table(np.random.default_rng(1), 5000, reach=2), np.arange(400) % 5
    new[:100, 2] = 3  # No training row has this category, so it has no column.
    mean = pdist(placed(training)).mean()
    expected = cdist(placed(new), placed(training)).min(axis=1) / mean
    among = np.where(folds[:, None] == folds, np.inf, cdist(placed(training), placed(training)))
    threshold = boxplot_stats(among.min(axis=1) / mean)[0]["whishi"]

    dissimilarity, applicable = fitted.score(new, threads=2)
    np.testing.assert_allclose(dissimilarity, expected, rtol=1e-4, atol=1e-6)
    assert fitted.threshold == pytest.approx(threshold, rel=1e-4)
    assert (applicable == (expected <= threshold)).all()
    assert 0.2 < applicable.mean() < 0.8


def test_blanks_extremes_and_new_categories(training, fitted):
    rows = np.tile(training[0], (5, 1))
    rows[1, 0], rows[2, 0], rows[3, 3] = np.nan, np.inf, 1e9
    dissimilarity, applicable = fitted.score(rows, new_category=np.arange(5) == 4)
    assert np.isfinite(dissimilarity).all()
    assert dissimilarity[[0, 3]].tolist() == [0, 0]  # The last variable has no importance.
    assert applicable[[0, 2, 3, 4]].tolist() == [True, False, True, False]


def test_it_survives_storage(training, fitted):
    loaded = Applicability.from_arrays(fitted.to_arrays(), SCHEMA)
    np.testing.assert_array_equal(loaded.score(training * 1.0001), fitted.score(training * 1.0001))
    assert Applicability.from_arrays({}, SCHEMA) is None


def test_version_1_keeps_its_unstandardised_categories():
    arrays = {
        "columns": np.array([0, 2]),
        "centres": np.array([10.0, -1]),
        "scales": np.array([0.5, 0.6]),
        "caps": np.array([np.inf, 0.18], "f4"),
        "points": np.array([[0, 0.6], [5, 1.8]], "f4"),
        "figures": np.array([2.0, 0.1]),
    }
    stored = {f"extra/applicability_{name}": array for name, array in arrays.items()}
    migrate({"version": 1, "kind": "other", "metadata": {}, "schema": vars(SCHEMA)}, stored)
    old = Applicability.from_arrays({k.removeprefix("extra/"): stored[k] for k in stored}, SCHEMA)
    rows = np.array([[10, 0, 0, 0], [10, 0, 2, 0], [22, 0, 2, 0], [22, 0, np.nan, 0]])
    for area in (old, Applicability.from_arrays(old.to_arrays(), SCHEMA)):
        np.testing.assert_allclose(area.score(rows)[0], np.sqrt([0, 0.18, 1, 1.18]) / 2, rtol=1e-6)


@pytest.mark.parametrize("name", ["columns", "centres", "scales", "costs", "points", "figures"])
@pytest.mark.parametrize("damage", [lambda a: a[..., :-1], lambda a: a * np.nan, np.sum])
def test_damaged_arrays_are_refused(fitted, name, damage):
    arrays = fitted.to_arrays()
    arrays[f"applicability_{name}"] = np.asarray(damage(arrays[f"applicability_{name}"]))
    with pytest.raises(WealdError, match="damaged"):
        Applicability.from_arrays(arrays, SCHEMA)
