"""A sample of one map assesses another, which has more ground than the first, or less."""

import numpy as np
import pytest
import rasterio

import weald
from tests.assessment.maps import PLACE, cells_under, noisy, warnings_of, write_map

RANDOM = np.random.default_rng(0)
TRUTH = RANDOM.integers(1, 3, (100, 150), dtype=np.uint8)
MAPPED = np.where(np.arange(150) < 100, TRUTH, 3 - TRUTH)  # Wrong in all of its last third.
DEPTHS = RANDOM.uniform(0, 10, (100, 150))
SHIFTED = PLACE @ rasterio.Affine.translation(50, 0)


def labelled(tmp_path, cells, truth=TRUTH, **options):
    points = weald.sample(write_map(tmp_path / "a.tif", cells, nodata=0), total=400, **options)
    return points.assign(truth=truth[cells_under(points)])


def eastern(tmp_path, cells):
    return write_map(tmp_path / "b.tif", cells[:, 50:], None, SHIFTED)


@pytest.mark.parametrize("noise", [0, 0.2])
def test_a_map_of_the_same_size_that_shares_half_of_the_ground(tmp_path, noise):
    points = labelled(tmp_path, noisy(MAPPED, noise, np.random.default_rng(1))[:, :100])
    found = weald.assess(eastern(tmp_path, MAPPED), points, "truth")
    assert found.accuracy == pytest.approx(1)
    assert found.accuracy_bounds[0] < 0.5
    assert "shared ground alone" in found.findings[0]["text"]
    low, high = found.classes[0]["hectares_bounds"]
    assert low < (TRUTH[:, 50:] == 1).sum() * 0.09 < high


def test_a_map_inside_the_sampled_one_is_covered_and_its_strata_are_uncertain(tmp_path):
    """The points agree with their strata, so all the error comes of the strata's sizes."""
    mapped, held = noisy(TRUTH, 0.2, np.random.default_rng(1)), []
    path = eastern(tmp_path, mapped)
    for seed in range(30):
        found = weald.assess(path, labelled(tmp_path, TRUTH, seed=seed), "truth")
        low, high = found.classes[0]["share_bounds"]
        held.append(low < np.mean(TRUTH[:, 50:] == 1) < high < low + 0.1)
    assert np.mean(held) >= 0.85


@pytest.mark.parametrize(("cells", "truth"), [(MAPPED, TRUTH), (DEPTHS, DEPTHS)])
def test_points_that_reach_half_of_a_map_need_no_sizes_to_show_it(tmp_path, cells, truth):
    points = labelled(tmp_path, cells[:, :100], truth).drop(columns="STRATUM_HA")
    path = eastern(tmp_path, cells)
    with pytest.raises(weald.WealdError, match="far from every labelled point"):
        weald.assess(path, points, "truth")
    assert "reach" in warnings_of(weald.assess(path, points[["geometry", "truth"]], "truth"))


def test_numbers_refuse_a_sample_of_scattered_cells_and_take_one_of_more_ground(tmp_path):
    path = eastern(tmp_path, DEPTHS + 1)
    with pytest.raises(weald.WealdError, match=r"stand for only [45]\d%"):
        weald.assess(path, labelled(tmp_path, DEPTHS * (TRUTH == 1), DEPTHS), "truth")
    assert weald.assess(path, labelled(tmp_path, DEPTHS, DEPTHS), "truth").bias == pytest.approx(1)


def test_numbers_weigh_points_that_were_drawn_by_class(tmp_path):
    """The map is 10 too high in a class that has 2% of the ground, and an eighth of the points."""
    classes = np.broadcast_to(np.where(np.arange(150) < 3, 2, 1), (100, 150)).astype(np.uint8)
    path = write_map(tmp_path / "b.tif", DEPTHS + 10 * (classes == 2))
    points = labelled(tmp_path, classes, DEPTHS)
    found = weald.assess(path, points, "truth", task="regression")
    assert (found.bias, found.rmse) == pytest.approx((0.2, 2**0.5), rel=0.01)
    assert found.score["rows"] == 400
    with pytest.raises(weald.WealdError, match="cannot be weighed"):
        weald.assess(path, points.drop(columns="STRATUM_HA"), "truth", task="regression")
