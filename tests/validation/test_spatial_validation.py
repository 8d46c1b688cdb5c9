"""The spatial figures against the truth, which generated landscapes can tell."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

from tests.validation.training_sets import evaluated, training_set
from weald.forest.quantiles import predict_interval


def survey(seed, clustered, **options):
    """Train on a smooth field with location as the only variable. Also give new places' truth."""
    rng = np.random.default_rng(seed)
    waves, phases = rng.normal(0, 10, (2, 60)), rng.random(60) * 7
    places, new = rng.random((1500, 2)), rng.random((2000, 2))
    if clustered:
        places = places[np.arange(1500) % 75] + rng.normal(0, 0.003, (1500, 2))
    y, truth = (
        np.cos(xy @ waves + phases).sum(axis=1) + rng.normal(size=len(xy)) for xy in (places, new)
    )
    frame = pd.DataFrame(places, columns=["x", "y"])
    data = training_set(frame, y, locations=places, area=new[:1000])
    return evaluated(data, {"min_samples_leaf": 5}, holdout=10, **options), new, truth


def mean_scores(clustered):
    scores = []
    for seed in range(6):
        result, new, truth = survey(seed, clustered)
        found, true = result.diagnostics, r2_score(truth, result.forest.predict(new))
        scores.append([true, found.spatial_validation["r2"], found.validation["r2"]])
        assert ("spatial_gap" in [finding["topic"] for finding in found.findings]) == clustered
    return np.mean(scores, axis=0)


def test_on_clustered_points_only_the_spatial_score_is_near_the_truth():
    true, spatial, random = mean_scores(clustered=True)
    assert spatial == pytest.approx(true, abs=0.1)
    assert random > true + 0.4


def test_on_evenly_spread_points_the_scores_agree():
    true, spatial, random = mean_scores(clustered=False)
    assert [spatial, random] == pytest.approx([true, true], abs=0.04)


def test_intervals_hold_at_new_places_and_their_coverage_is_reported_truly():
    true, reported = [], []
    for seed in range(4):
        result, new, truth = survey(seed, clustered=True, interval=True)
        low, high = predict_interval(result.forest, new).T
        true.append(np.mean((low <= truth) & (truth <= high)))
        reported.append(result.diagnostics.intervals["coverage"]["spatial_validation"])
        assert result.diagnostics.intervals["calibration"] == "spatial folds"
    assert np.mean(true) == pytest.approx(0.9, abs=0.04)
    assert np.mean(reported) == pytest.approx(np.mean(true), abs=0.05)


def test_applicability_takes_its_threshold_from_the_spatial_folds():
    result, new, _ = survey(0, clustered=True, applicability=True)
    assert result.applicability.score(new)[1].mean() > 0.9
    assert not result.applicability.score(new + 2)[1].any()


def test_a_class_found_in_one_area_only_is_named():
    rng = np.random.default_rng(0)
    sites = np.arange(600) % 20
    places = rng.random((20, 2))[sites] + rng.normal(0, 1e-4, (600, 2))
    y = np.where(sites == 0, "bog", rng.choice(["crop", "wood"], 600)).astype(object)
    frame = pd.DataFrame({"wet": (sites == 0) + rng.normal(0, 0.1, 600)})
    found = evaluated(training_set(frame, y, locations=places)).diagnostics
    assert (found.spatial_validation["not_validated"], found.validation["not_validated"]) == (
        ["bog"],
        [],
    )
    assert "“bog” is not validated in space" in repr(found)


def test_intervals_cover_unseen_areas_of_california(shared_data):
    houses = pd.read_csv(shared_data / "spatial" / "california_housing" / "housing.csv")
    places, y = houses[["longitude", "latitude"]].to_numpy(), houses.pop("median_house_value")
    everywhere = training_set(houses, y.astype(float))
    blocks = (places // 0.5).astype(int) @ [1, 2] % 4  # Half-degree squares, in four sets.
    inside = []
    for block in range(4):
        seen = blocks != block
        rows = {"matrix": everywhere.matrix[seen], "y": everywhere.y[seen]}
        data = replace(everywhere, **rows, locations=places[seen], crs=4326)
        forest = evaluated(data, {"n_trees": 20, "min_samples_leaf": 5}, interval=True).forest
        low, high = predict_interval(forest, everywhere.matrix[~seen]).T
        inside.extend((low <= y[~seen]) & (y[~seen] <= high))
    assert np.mean(inside) == pytest.approx(0.9, abs=0.03)
