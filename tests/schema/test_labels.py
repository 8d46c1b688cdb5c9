"""A category in another letter case or spacing is the trained one, where just one matches."""

import warnings
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

import weald
from weald.schema.encoding import Schema
from weald.tasks import TASKS

pytestmark = pytest.mark.filterwarnings("ignore::weald.WealdWarning")
HEIGHTS = {"Forest": 30.5, "Open water": 0.5, "Scrub": 4.5}
TABLE = pd.DataFrame({"cover": [*HEIGHTS] * 20, "height": [*HEIGHTS.values()] * 20})
TYPED = ["Forest ", "forest", "OPEN  WATER", "open\N{NO-BREAK SPACE}water", "OpenWater", " scrub"]
EXPECTED = [30.5, 30.5, 0.5, 0.5, 0.5, 4.5]


@pytest.mark.parametrize("dtype", ["str", object, "category"])
@pytest.mark.parametrize("repeats", [1, 5])
def test_an_estimator_takes_other_spellings(dtype, repeats):
    forest = weald.RandomForestRegressor(5, random_state=0).fit(TABLE[["cover"]], TABLE["height"])
    with warnings.catch_warnings(action="error"):
        found = forest.predict(pd.DataFrame({"cover": TYPED * repeats}, dtype=dtype))
    np.testing.assert_allclose(found, EXPECTED * repeats)


def test_a_spelling_that_fits_two_categories_or_none_is_new():
    schema, _ = Schema.learn(pd.DataFrame({"a": ["A b", "a B", "x 1 12"]}))
    given = pd.DataFrame({"a": ["a b", "a  B", "A b", "x 11 2", "X1 12"]})
    np.testing.assert_array_equal(schema.encode(given)[:, 0], [np.nan, 1, 0, np.nan, 2])


def test_training_takes_any_gap_for_a_space():
    table = pd.DataFrame({"a": ["a\N{NO-BREAK SPACE}b", "a b", "a  b", "c"] * 5, "n": 1.5})
    schema, matrix = Schema.learn(table)
    assert schema.categories[0] == ("a b", "c")
    assert matrix[:4, 0].tolist() == [0, 0, 0, 1]
    model = weald.train(table.assign(n=np.arange(20) / 2), "a", trees=2)
    assert set(model.predict_features(table.assign(n=1.0))["PREDICTED"]) <= {"a b", "c"}


def test_a_table_a_constant_and_an_overlay_take_other_spellings():
    def zones(names):
        boxes = [shapely.box(at, 0, at + 1, 1) for at in range(3)]
        return {"cover": gpd.GeoDataFrame({"cover": names}, geometry=boxes, crs=3857)}

    points = gpd.points_from_xy(np.arange(60) % 3 + 0.5, np.arange(60) / 61 + 0.01, crs=3857)
    places = gpd.GeoDataFrame(TABLE[["height"]], geometry=points)
    model = weald.train(TABLE, "height", trees=5)
    found = model.predict_features({"cover": TYPED})
    np.testing.assert_allclose(found["PREDICTED"], EXPECTED, atol=0.01)
    found = model.predict_features({"n": 1}, constants={"cover": "open water"})
    np.testing.assert_allclose(found["PREDICTED"], 0.5, atol=0.01)
    model = weald.train(places, "height", overlays=zones([*HEIGHTS]), trees=5)
    found = model.predict_features(places[:3], overlays=zones(["FOREST", "open water", "scrub "]))
    np.testing.assert_allclose(found["PREDICTED"], [*HEIGHTS.values()], atol=0.01)


@pytest.mark.parametrize("spelling", ["1{}/01/2024", "{}.50"])
def test_dates_and_decimals_that_are_categories_match_their_own_file(tmp_path, spelling):
    table = TABLE.assign(cover=[spelling.format(3 + row % 3) for row in range(60)])
    table.to_csv(tmp_path / "a.csv", index=False)
    model = weald.train(tmp_path / "a.csv", "height", categorical=["cover"], trees=5)
    found = model.predict_features(tmp_path / "a.csv")
    np.testing.assert_allclose(found["PREDICTED"], TABLE["height"], atol=0.01)


def test_a_target_in_another_spelling_is_scored():
    task = TASKS["classification"].read(TABLE["cover"].to_numpy(), 60).task
    truth, unknown = task.truth_in(pd.Series([*TYPED, "ice"]), None)
    np.testing.assert_array_equal(truth, [0, 0, 1, 1, 1, 2, np.nan])
    assert unknown == 1


@pytest.mark.parametrize("version", [1, 2])
def test_old_models_keep_their_literal_labels_when_saved_again(tmp_path, version):
    file = Path(__file__).parents[1] / "model" / "models" / f"v{version}" / "classes.weald"
    weald.load(file).save(tmp_path / "again.weald")
    schema = weald.load(tmp_path / "again.weald").forest_.schema
    codes, is_new = schema.encode_column(1, np.array(["loam", "loam ", "Loam"], object))
    np.testing.assert_array_equal(codes, [1, 1, np.nan])
    assert is_new.tolist() == [False, False, True]
