"""The user's own folds, times and area, and the results by row."""

import json

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as peer

import weald
from weald.tasks.columns import written_by_weald
from weald.training.design import Timeline
from weald.validation.splits import forward_splits

PLACED = {"xy": "x,y", "crs": 32633}


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(300, 2)), columns=["a", "b"])
    rows[["x", "y"]] = 500_000 + 1000 * rng.random((300, 2))
    rows["year"], rows["team"] = 2000 + np.arange(300) // 30, rng.choice(list("pqr"), 300)
    return rows.assign(target=2 * rows.a + rng.normal(size=300))


def train(table, **options):
    return weald.train(table, "target", **{"trees": 10, "fields": ["a", "b"]} | options)


def refitted(table, training, tested):
    """What a model of the `training` rows alone predicts."""
    return train(table[training], holdout=0).predict_features(table[tested]).PREDICTED.tolist()


@pytest.mark.parametrize("options", [{}, {"holdout": 20}, {"holdout": 0}, PLACED, {"time": "year"}])
def test_the_rows_bear_out_the_headline_and_never_become_variables(table, options):
    table["target"] = np.where(table.target > 1, "fire", "none")
    model = train(table, **options)
    rows, score = model.trained_features, model.diagnostics.headline[1]
    assert rows.TEST_FOLD.isna().equals(rows.TEST_PREDICTED.isna())
    tests = {"TEST": score, "OOB": model.diagnostics.oob}
    for test, score in tests.items():
        tested = rows[rows[f"{test}_PREDICTED"].notna()]
        fire, chance = tested.target == "fire", tested[f"{test}_PROB_fire"]
        assert rows[f"{test}_PROB_none"].count() == len(tested) == score["rows"]
        assert [score[key] for key in ("accuracy", "auc", "average_precision")] == pytest.approx(
            [
                np.mean(tested[f"{test}_PREDICTED"] == tested.target),
                peer.roc_auc_score(fire, chance),
                peer.average_precision_score(fire, chance),
            ]
        )
        assert all(low <= score[key] <= high for key, (low, high) in score["bounds"].items())
    again = weald.train(rows, "target", trees=2)
    assert set(again.variables) <= set(table.columns)


def test_results_that_a_shapefile_shortened_are_known():
    shortened = {"TEST_PREDI", "TEST_water", "TEST__fire", "OOB_PROB_1", "OOB_P_fire", "TEST_PRO_1"}
    assert written_by_weald([*shortened, "TEST_DATE"]) == shortened
    assert not written_by_weald(["TEST_SCORE"])


def test_own_folds_are_the_headline_and_calibrate_the_intervals(table, tmp_path):
    table.loc[:19, "team"] = None
    model = train(table, out=tmp_path, folds="Team", fields=None, interval=True, **PLACED)
    found, rows = model.diagnostics, model.trained_features
    assert found.headline[0] == "validation" and found.spatial_validation
    assert "team" not in model.variables and rows.trained_features.all()
    assert rows.TEST_FOLD.fillna("").tolist() == table.team.fillna("").tolist()
    assert found.intervals["calibration"] == "the folds of “team”"
    assert weald.load(tmp_path / "model.weald").diagnostics.headline[0] == "validation"
    rows, mine = train(table, folds="team").trained_features, table.team == "p"
    assert rows.TEST_PREDICTED[mine].tolist() == refitted(table, ~mine, mine)


def test_a_number_of_folds_serves_both_kinds(table, tmp_path):
    found = train(table, out=tmp_path, folds=7, **PLACED).diagnostics
    assert [score.get("folds") for score in found.scores.values()] == [7, 5, 7, None, None]


def test_each_period_is_predicted_from_earlier_rows_alone(table, tmp_path):
    table["year"] = table.year.where(table.index % 30 > 0)
    model = train(table, out=tmp_path, time="year", interval=True)
    found, rows = model.diagnostics, model.trained_features
    assert found.headline[0] == "time_validation"
    assert found.intervals["calibration"] == "later periods"
    assert rows.groupby("year").TEST_FOLD.max().fillna(1).tolist() == [1, 1, 2, 2, 3, 3, 4, 4, 5, 5]
    third = table.year.isin([2004, 2005])
    assert rows.TEST_PREDICTED[third].tolist() == refitted(table, table.year < 2004, third)
    periods = pd.read_csv(tmp_path / "tables" / "periods.csv")
    assert periods.start.tolist() == [2002, 2004, 2006, 2008]
    expected = peer.r2_score(table.target[third], rows.TEST_PREDICTED[third])
    assert periods.r2[1] == pytest.approx(expected)


@given(st.lists(st.integers(0, 12), min_size=2, max_size=80).filter(lambda each: len({*each}) > 1))
def test_periods_follow_each_other_and_divide_no_moment(times):
    folds = forward_splits(Timeline("t", np.array(times, float), False)).folds
    by_moment = pd.Series(folds).groupby(times).agg(["min", "max"])
    assert by_moment["min"].equals(by_moment["max"]) and by_moment["min"].is_monotonic_increasing
    assert len(set(folds)) == min(5, len(by_moment))


@pytest.mark.parametrize("kind", ["polygons", "raster"])
def test_the_spatial_folds_match_the_given_area(table, tmp_path, kind):
    """The area is a square kilometre that begins 2 km east of the data."""
    path = tmp_path / {"polygons": "area.gpkg", "raster": "area.tif"}[kind]
    if kind == "polygons":
        box = shapely.box(503_000, 500_000, 504_000, 501_000)
        gpd.GeoSeries([box], crs=32633).to_crs(4326).to_file(path)
    else:
        transform = rasterio.Affine(100, 0, 500_000, 0, -100, 501_000)
        with rasterio.open(path, "w", "GTiff", 40, 10, 1, "EPSG:32633", transform, "uint8") as file:
            file.write(np.tile(np.arange(40) >= 30, (10, 1)).astype("uint8"), 1)
    score = train(table, area=path, **PLACED).diagnostics.spatial_validation
    assert score["area"] == "given" and score["clusters"] < 12
    assert score["median_distance"]["prediction"] == pytest.approx(2500, rel=0.03)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "a whole number from 2"),
        ({"folds": 2000}, "limit is 1,000"),
        ({"folds": "team", "time": "year"}, "headline test. Give one"),
        ({"folds": "team", "holdout": 10}, "validation. Give one"),
        ({"folds": 3, "holdout": 10}, "validation. Give one"),
        ({"folds": "same"}, "has one value"),
        ({"time": "same"}, "no earlier and later rows"),
        ({"time": "team"}, "dates or numbers"),
        ({"time": "target"}, "is the target"),
        ({"area": "anywhere.gpkg"}, "has no locations"),
        (
            {"area": gpd.GeoSeries([shapely.box(0, 0, 1, 1)], crs=4326), "xy": "x,y"},
            "the area .* is in WGS",
        ),
    ],
)
def test_an_impossible_design_is_refused(table, options, message):
    with pytest.raises(weald.WealdError, match=message):
        train(table.assign(same=1), **options)


def test_classes_cannot_be_their_own_groups(table):
    with pytest.raises(weald.WealdError, match="cannot be `group` as well"):
        weald.train(table, "team", group="team")


@pytest.mark.parametrize(
    "options",
    [
        {"weight": "recent", "time": "year"},
        {"max_samples": 290, "bootstrap": False, "interval": True},
        {"bootstrap": False, "interval": True},
    ],
)
def test_settings_that_suit_all_rows_suit_every_fold(table, options):
    found = train(table.assign(recent=1.0 * (table.year > 2002)), **options).diagnostics
    assert json.loads(found.to_json())[found.headline[0]]["r2"] > 0.5


def test_a_class_of_the_last_period_alone_is_named(table):
    table["target"] = np.where(table.year > 2008, "new", np.where(table.a > 0, "high", "low"))
    assert "“new” is not validated in time" in repr(train(table, time="year").diagnostics)
