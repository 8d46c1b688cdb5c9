"""The bounds of the estimates, against SciPy, counts of every cell, and repeated samples."""

import numpy as np
import pandas as pd
import pytest
import rasterio
from scipy import stats

import weald
from tests.assessment.maps import cells_under, noisy, points_for, write_map
from tests.assessment.test_estimates import column, stripes
from weald.assessment import bounds
from weald.assessment.estimators import StratifiedSample


def test_a_class_that_no_point_found_elsewhere_may_still_hide_there(tmp_path):
    """The map shows 13.5 ha of class 1. Another 90 ha, 1% of class 2, would go unseen."""
    path = write_map(tmp_path / "map.tif", stripes([1, 666], 150))
    found = weald.assess(path, points_for([(50, 0), (0, 50)], [0, 1]), "truth", tmp_path / "out")
    rare, unseen = found.classes[0], 1 - 0.05 ** (1 / 50)  # 50 misses have a chance of 5%.
    assert rare["hectares_bounds"] == pytest.approx([13.5 * (1 - unseen), 13.5 + 8991 * unseen])
    assert rare["producers_bounds"] == pytest.approx([13.5 / (13.5 + 8991 * unseen), 1], rel=0.01)
    assert rare["users_bounds"] == pytest.approx([1 - unseen, 1])
    assert "14 ha (13 to 536)" in found.findings[0]["text"]
    assert "±" not in (tmp_path / "out/report.html").read_text("utf-8")
    row = pd.read_csv(tmp_path / "out/tables/classes.csv").iloc[0]
    assert [row.hectares_low, row.hectares_high] == pytest.approx(rare["hectares_bounds"])


def test_one_stratum_has_jeffreys_interval_and_copies_do_not_narrow_it(tmp_path):
    path, points = write_map(tmp_path / "map.tif", stripes([9])), points_for([(50, 50)], [0])
    for table in (points, pd.concat([points] * 3)):
        found = weald.assess(path, table, "truth")
        assert found.accuracy_bounds == pytest.approx(stats.beta(50.5, 50.5).interval(0.95))
        assert found.classes[0]["users_bounds"] == pytest.approx(found.accuracy_bounds, abs=0.001)


@pytest.mark.parametrize("is_own", [True, False])
def test_a_census_is_exact_even_where_cells_differ_in_area(tmp_path, is_own):
    place, random = rasterio.Affine(1, 0, 0, 0, -1, 80), np.random.default_rng(0)
    truth = stripes([20, 20], 10)
    mapped = noisy(truth, 0.3, random)
    path = write_map(tmp_path / "map.tif", mapped, None, place, 4326)
    other = write_map(tmp_path / "other.tif", noisy(truth, 0.3, random), None, place, 4326)
    points = weald.sample(path if is_own else other, total=400)
    found = weald.assess(path, points.assign(truth=truth[cells_under(points, place)]), "truth")
    areas = np.cos(np.radians(79.5 - np.indices(truth.shape)[0]))
    assert found.classes[0]["share"] == pytest.approx(np.average(truth == 1, None, areas), 0.01)
    assert found.accuracy_margin == 0
    for name in ("hectares", "users", "producers"):
        assert column(found, f"{name}_margin") == [0, 0]
        assert np.diff(column(found, f"{name}_bounds")) == pytest.approx(0, abs=1e-6)
    assert " to " not in found.findings[0]["text"]


@pytest.mark.parametrize(
    ("weights", "rates", "points"),
    [
        ([0.001, 0.3, 0.699], [0.9, 0.002, 0.009], [50, 50, 50]),
        ([0.001, 0.3, 0.699], [0.9, 0.002, 0.009], [50, 600, 1400]),
        ([0.03, 0.27, 0.7], [0.8, 0.01, 0.002], [20, 20, 20]),
        ([0.03, 0.27, 0.7], [0.8, 0.01, 0.002], [500, 500, 500]),
        ([0.01, *[0.033] * 30], [0.8, *[0.01] * 30], [40] * 31),
    ],
)
def test_a_rare_classs_bounds_hold_the_truth_without_waste(weights, rates, points):
    random, weights, points = np.random.default_rng(0), np.array(weights), np.array(points)
    own = np.zeros((len(points), 2), bool)
    own[0, 0] = own[1:, 1] = True
    areas, accuracies = [], []
    for hits in random.binomial(points, rates, (300, len(points))):
        observed = np.column_stack([hits, points - hits])
        tables = own * points[:, None], observed, own * observed
        sample = StratifiedSample(weights, np.zeros(len(points), bool), *tables)
        areas.append(bounds.share_bounds(sample)[0])
        accuracies.append(bounds.producers_bounds(sample, own)[0])
    area = weights @ rates
    for truth, ends in ((area, areas), (weights[0] * rates[0] / area, accuracies)):
        assert np.mean([low <= truth <= high for low, high in ends]) >= 0.9
    # No honest interval is narrower than the spread, or than what three unseen points weigh.
    spread = 3.92 * np.sqrt(np.sum(weights**2 * rates * (1 - np.array(rates)) / points))
    assert np.diff(areas).mean() < 1.3 * np.hypot(spread, 3 * max(weights / points))
