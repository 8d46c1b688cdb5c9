"""Times of day are ordered, and `hour` takes them."""

import datetime

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

import weald
from weald.schema.encoding import Schema

pytestmark = pytest.mark.filterwarnings("ignore::weald.WealdWarning")
MINUTES = np.arange(121) * 37 % 121 * 11
TIMES = [datetime.time(*divmod(minutes, 60)) for minutes in MINUTES.tolist()]
TABLE = pd.DataFrame({"clock": list(map(str, TIMES)), "y": MINUTES / 7})


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        (["07:15:00", "7:15", "23:59:59.5", "n/a", None], [26100, 26100, 86399.5, np.nan, np.nan]),
        (["7:15 AM", "12:00 am", "12:30PM", "24:00"], [26100, 0, 45000, 0]),
        (["07:15:00.000+02:00", "01:00:00+02:00", "23:00:00-02:00"], [18900, 82800, 3600]),
    ],
)
def test_text_becomes_seconds_since_midnight(text, seconds):
    schema, matrix = Schema.learn(pd.DataFrame({"a": text}))
    np.testing.assert_array_equal(matrix[:, 0], seconds)
    assert schema.encode({"a": "10:30"}).tolist() == [[37800]]


def test_spans_of_time_stay_categories():
    table = pd.DataFrame({"a": ["08:00-09:00", "09:00-10:00"]})
    assert Schema.learn(table)[0].levels.tolist() == [2]


def test_a_stray_cell_among_times_is_named():
    with pytest.raises(weald.WealdError, match=r"row 3 of column 'a' holds 'noon'.*time of day"):
        Schema.learn(pd.DataFrame({"a": ["07:15", "08:15", "noon", "09:00"]}))


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_hour_takes_times_in_training_and_prediction(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    getattr(TABLE.assign(clock=TIMES), f"to_{suffix[1:]}")(path, index=False)
    derive = {"h": "hour(clock)", "later": "hour(clock + 7200)"}
    weald.train(path, "y", derive=derive, fields=["clock"], trees=5).save(tmp_path / "m.weald")
    model = weald.load(tmp_path / "m.weald")
    assert not model.forest.schema.levels.any()
    assert model.predict_features(path)["h"].tolist() == (MINUTES // 60).tolist()
    found = model.predict_features({"clock": "11:30 PM"})
    assert found.loc[0, ["h", "later"]].tolist() == [23, 1]
    assert model.predict_features({"n": 1}, constants={"clock": "7:15"})["h"].item() == 7
    with pytest.raises(weald.WealdError, match="held times of day in training"):
        model.predict_features({"clock": 0.302})
    with pytest.raises(weald.WealdError, match="needs a date, and is given a time of day"):
        weald.train(path, "y", derive={"m": "month(clock)"})


def test_an_overlay_of_times_is_ordered():
    boxes = [shapely.box(at, 0, at + 1, 1) for at in range(121)]
    zones = gpd.GeoDataFrame(TABLE[["clock"]], geometry=boxes, crs=3857)
    places = gpd.GeoDataFrame(TABLE[["y"]], geometry=zones.centroid)
    model = weald.train(places, "y", overlays={"clock": zones}, trees=2)
    assert model.predict_features(places)["clock"].tolist() == (MINUTES * 60).tolist()
