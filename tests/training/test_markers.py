"""Markers of missing values, such as -9999, in the columns of tables."""

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely

import weald
from tests.data.rasters.scenes import IMAGE, INSIDE, ROWS, heard, plots, write

RANDOM = np.random.default_rng(0)
CLEAN = pd.DataFrame({"a": RANDOM.uniform(0, 5, 300), "income": RANDOM.integers(0, 50_000, 300)})
CLEAN["y"] = 10 + CLEAN["a"]
MARKED = np.arange(300) % 50 == 7


def with_value(value, name, table=CLEAN):
    return table.assign(**{name: table[name].mask(MARKED, value)})


def train(table, **options):
    return weald.train(table, "y", trees=10, **options)


def predicted(model, table=CLEAN, **options):
    return model.predict_features(table, **options)["PREDICTED"].to_numpy()


@pytest.mark.parametrize(
    ("name", "marker"), [("y", -9999), ("y", -99.9), ("a", -99), ("income", -999)]
)
def test_a_marker_trains_as_a_blank_does(tmp_path, name, marker):
    with_value(marker, name).to_csv(tmp_path / "t.csv", index=False)
    with_value(np.nan, name).to_csv(tmp_path / "blank.csv", index=False)
    with heard() as said:
        model = train(tmp_path / "t.csv", derive={"twice": "2 * a"})
    blank = train(tmp_path / "blank.csv", derive={"twice": "2 * a"})
    np.testing.assert_array_equal(predicted(model), predicted(blank))
    (note,) = said
    assert f"{name!r} holds {marker} in 6 rows" in note and note in model.diagnostics.data["notes"]


@pytest.mark.parametrize("none", ["none", "y=none"])
def test_none_keeps_a_marker(none):
    assert predicted(train(with_value(-9999, "y"), nodata_value=none)).min() < 0


def test_numbers_that_may_be_real_stay():
    table = with_value(99_999, "income").assign(depth=RANDOM.integers(-1200, 0, 300))
    with heard() as said:
        model = train(with_value(-999, "depth", table))
    assert not said
    assert {each["variable"]: each["max"] for each in model.diagnostics.ranges}["income"] == 99_999


def test_a_named_value_is_missing_in_its_column_from_then_on(tmp_path):
    train(with_value(77, "a"), nodata_value="a=77", out=tmp_path)
    model, blank = weald.load(tmp_path / "model.weald"), with_value(np.nan, "a")
    np.testing.assert_array_equal(
        predicted(model, with_value(77, "a")), predicted(train(blank), blank)
    )
    with pytest.raises(weald.WealdError, match="names no raster, nor a column"):
        train(CLEAN, nodata_value="b=77")


def test_prediction_judges_by_the_trained_range_whatever_its_rows(tmp_path):
    train(CLEAN, derive={"twice": "2 * a"}, exclude="a", out=tmp_path)
    model, marked = weald.load(tmp_path / "model.weald"), with_value(-9999, "a")
    expected = predicted(model, with_value(np.nan, "a"))
    with pytest.warns(weald.WealdWarning, match="'a' holds -9999 in 6 rows"):
        np.testing.assert_array_equal(predicted(model, marked), expected)
    assert predicted(model, marked.iloc[[7]]) == expected[7]
    assert predicted(model, marked.iloc[[7, 7]].assign(a=[-9999, -9998]))[0] == expected[7]
    assert predicted(model, marked, nodata_value="a=none")[7] < 10.5 < expected[7]


def test_a_predictions_score_leaves_a_marked_target_out():
    model = train(CLEAN)
    errors = (predicted(model, with_value(-9999, "y")) - CLEAN["y"])[~MARKED]
    score = model.last_prediction.score
    assert (score["rows"], score["rmse"]) == (294, pytest.approx(np.sqrt(np.mean(errors**2))))


def test_a_marker_is_no_class():
    table = with_value(-9999, "y", CLEAN.assign(y=(CLEAN["a"] > 2) + 1))
    assert {*predicted(train(table, task="classification"), table)} == {1, 2}


def test_an_overlays_marker_is_blank():
    points = plots().assign(y=lambda table: table["cell"] / 7)
    west, south, east, north = points.total_bounds + np.array([-1, -1, 1, 1])
    edges = np.linspace(west, east, 4)
    boxes = shapely.box(edges[:-1], south, edges[1:], north)
    zones = geopandas.GeoDataFrame({"ph": [5.5, -9999, 7.5]}, geometry=boxes, crs=points.crs)
    with pytest.warns(weald.WealdWarning, match="holds -9999"):
        model = train(points, overlays={"ph": zones})
    for table in (model.trained_features, model.predict_features(points)):
        np.testing.assert_array_equal(table["ph"].isna(), points.within(boxes[1]))


def test_an_assessment_of_numbers_leaves_out_the_markers_of_both_sides(tmp_path):
    path = write(tmp_path / "map.tif", np.where(INSIDE, IMAGE[0] + 0.5, -9999))
    points = plots(where=ROWS >= 0)
    is_marked = np.arange(150) % 10 == 0
    points["y"] = np.where(is_marked, -999, IMAGE[0].ravel()[points["cell"]] + 2.5)
    with pytest.warns(weald.WealdWarning, match="'y' holds -999 in 15 rows"):
        found = weald.assess(path, points, "y")
    assert found.rmse == pytest.approx(2)
    assert found.points["used"] == np.sum(INSIDE.ravel()[points["cell"]] & ~is_marked)
    assert weald.assess(path, points, "y", nodata_value="y=none").rmse > 500


def test_the_estimators_take_a_marker_as_a_number():
    table = with_value(-9999, "y")
    forest = weald.RandomForestRegressor(10, random_state=0).fit(table[["a"]], table["y"])
    assert forest.predict(table[["a"]]).min() < 0
