import geopandas as gpd
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import wasserstein_distance
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsRegressor

import weald
from weald.training.space.folds import NoSpatialFoldsError, spatial_folds
from weald.training.space.hull import sample_hull


def clustered(rng, clusters=30, rows=600, spread=1.0):
    owners = np.arange(rows) % clusters
    return rng.random((clusters, 2))[owners] * 1000 + rng.normal(0, spread, (rows, 2)), owners


def distances_between_folds(points, folds):
    return np.where(folds[:, None] == folds, np.inf, cdist(points, points)).min(axis=1)


@pytest.mark.parametrize("seed", range(3))
def test_test_distances_come_to_resemble_prediction_distances(seed):
    rng = np.random.default_rng(seed)
    points, _ = clustered(rng)
    area = rng.random((1000, 2)) * 1000
    chosen = spatial_folds(points, area=area, seed=seed)
    wanted, got = cdist(area, points).min(axis=1), distances_between_folds(points, chosen.folds)
    at_random = distances_between_folds(points, rng.integers(5, size=len(points)))

    assert wasserstein_distance(wanted, got) < wasserstein_distance(wanted, at_random) / 3
    assert np.median(chosen.test_distances) == pytest.approx(np.median(got), rel=0.05)
    assert np.median(chosen.prediction_distances) == pytest.approx(np.median(wanted), rel=0.05)
    assert 0 < np.bincount(chosen.folds).min() <= np.bincount(chosen.folds).max() <= 300


def test_many_small_clusters_in_large_data_are_matched_too():
    points, _ = clustered(np.random.default_rng(0), clusters=8000, rows=40_000, spread=0.01)
    chosen = spatial_folds(points)
    assert chosen.test_distances.mean() == pytest.approx(chosen.prediction_distances.mean(), 0.25)


def test_evenly_spread_points_get_random_folds():
    chosen = spatial_folds(np.random.default_rng(0).random((1500, 2)))
    assert chosen.clusters is None
    assert np.bincount(chosen.folds).tolist() == [300] * 5


def test_a_distant_prediction_area_gets_the_coarsest_folds():
    rng = np.random.default_rng(0)
    assert spatial_folds(rng.random((500, 2)), area=rng.random((100, 2)) + 5).clusters <= 8


def test_groups_stay_whole_and_rows_without_a_place_follow_them():
    points, owners = clustered(np.random.default_rng(0), spread=30)
    groups = np.array([f"plot {owner}" for owner in owners], dtype=object)
    groups[1], points[:2] = "nowhere", np.nan
    folds = spatial_folds(points, groups=groups).folds
    assert all(len(set(folds[groups == group])) == 1 for group in set(groups))
    assert np.flatnonzero(folds < 0).tolist() == [1]


def test_the_antimeridian_changes_nothing():
    points = clustered(np.random.default_rng(0))[0] / 500 + [-1, 40]
    across = np.column_stack([points[:, 0] % 360 - 180, points[:, 1]])
    here, there = (spatial_folds(places, crs=4326) for places in (points, across))
    np.testing.assert_allclose(there.prediction_distances, here.prediction_distances, rtol=1e-6)
    assert 5_000 < np.median(here.prediction_distances) < 30_000  # Metres, not degrees.


def test_the_hull_is_sampled_evenly_even_when_it_is_a_line():
    rng = np.random.default_rng(0)
    corners = np.array([[0, 0], [3, 0], [0, 3], *[[0.1, 0.1]] * 50])
    sample = sample_hull(corners, None, 20_000, rng)
    assert (sample >= 0).all() and (sample.sum(axis=1) <= 3).all()
    np.testing.assert_allclose(sample.mean(axis=0), [1, 1], atol=0.02)
    line = sample_hull(np.array([[0, 0], [1, 2], [2, 4]]), None, 100, rng)
    np.testing.assert_allclose(line[:, 1], 2 * line[:, 0])


@pytest.mark.parametrize("points", [np.ones((50, 2)), np.eye(2), np.full((9, 2), np.nan)])
def test_too_few_places_are_refused(points):
    with pytest.raises(NoSpatialFoldsError, match="5 spatial folds"):
        spatial_folds(points)


def test_the_splitter_serves_scikit_learn():
    rng = np.random.default_rng(0)
    points, owners = clustered(rng)
    y, model = rng.normal(size=30)[owners], KNeighborsRegressor()
    assert cross_val_score(model, points, y, cv=KFold(shuffle=True, random_state=0)).mean() > 0.9
    assert cross_val_score(model, points, y, cv=weald.SpatialKFold()).mean() < 0.2

    places = gpd.GeoSeries.from_xy(*(points + 500_000).T, crs=32633)
    splitter = weald.SpatialKFold(4, coordinates=places, area=places.translate(40).to_crs(4326))
    splits = list(splitter.split(np.zeros((600, 7)), groups=owners))
    assert len(splits) == splitter.get_n_splits() == 4
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(600))
    assert not any(set(owners[train]) & set(owners[test]) for train, test in splits)


def test_the_splitter_asks_for_coordinates():
    with pytest.raises(weald.WealdError, match="`coordinates`"):
        next(weald.SpatialKFold().split(np.zeros((10, 3))))
    with pytest.raises(weald.WealdError, match="9 coordinates for 10 rows"):
        next(weald.SpatialKFold(coordinates=np.zeros((9, 2))).split(np.zeros((10, 3))))
