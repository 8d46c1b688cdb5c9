"""Expressions tell bands apart by their names and dates, in training and in prediction."""

import json
from pathlib import Path

import numpy as np
import pytest
import rioxarray
import xarray as xr

import weald
from tests.data.rasters.scenes import SIDE, heard, plots, train, write
from tests.model import raster_models
from weald.descriptions import date_in
from weald.errors import WealdError

CELLS = np.random.default_rng(2).integers(1000, 3000, (12, SIDE, SIDE)).astype(np.uint16)
CLOUDS = (np.random.default_rng(3).random((12, SIDE, SIDE)) < 0.3).astype(np.uint8)
SENTINEL = ["B02", "B03", "B04", "B05", "B06", "B07", "B08", "B8A", "B11", "B12"]
SEASON = {
    "derive": ["season=band_max(where(qa == 0, v, 0))"],
    "exclude": ["v", "qa"],
}
MAY_TO_JULY = ["20210501", "20210601", "20210701"]


def files(folder, names, cells=CELLS):
    folder.mkdir()
    for name, band in zip(names, cells, strict=False):
        write(folder / f"{name}.tif", band)
    return folder / "*.tif"


def series(folder, images, masks):
    folder.mkdir(exist_ok=True)
    return {"v": files(folder / "v", images), "qa": files(folder / "qa", masks, CLOUDS)}


def at_plots(cells):
    return cells.ravel()[plots()["cell"]].astype(float)


@pytest.mark.parametrize("form", ["files", "one file", "xarray"])
@pytest.mark.parametrize("layer", ["b", "r"])
def test_a_band_goes_by_its_own_number(tmp_path, form, layer):
    source = files(tmp_path / "s2", [f"T31UFT_20210501T104021_{band}" for band in SENTINEL])
    if form != "files":
        source = write(tmp_path / "s2.tif", CELLS[:10], SENTINEL)
    rasters = {"b": rioxarray.open_rasterio(source) if form == "xarray" else source}

    def index(nir, red):
        return ["r=b / 2", f"i=({layer}_{nir} - {layer}_{red}) / ({layer}_{nir} + {layer}_{red})"]

    with pytest.raises(WealdError, match=f"{layer}_B8A for that band, or {layer}_B08 for band 8"):
        train(rasters, derive=index(8, 4))
    train(rasters, out=tmp_path / "run", derive=index("B08", "b4"), exclude=["r", "b_B12"])
    model = weald.load(tmp_path / "run" / "model.weald")
    nir, red = at_plots(CELLS[6]), at_plots(CELLS[2])
    found = model.predict_features(plots(), rasters=rasters)
    np.testing.assert_allclose(found["i"], (nir - red) / (nir + red))
    assert "b_9" in model.variables and "b_10" not in model.variables


def test_a_position_stands_where_it_cannot_mislead(tmp_path):
    scene = "LC08_L1TP_201010_20210501_20210508_02_T1"
    landsat = files(tmp_path / "l8", [f"{scene}_B{n}" for n in (1, 2, 3, 4, 5, 6, 7, 10, 11)])
    reds = files(tmp_path / "red", [f"{date}_B04" for date in MAY_TO_JULY])
    rasters = {"b": landsat, "red": reds}
    found = train(rasters, derive=["d=b_5 - red_2 + b_B10"]).trained_features
    np.testing.assert_array_equal(found["d"], at_plots(CELLS[4] + CELLS[7]) - at_plots(CELLS[1]))
    for name, remedy in (("b_8", "b_B10 for that band"), ("b_10", "b_B10 for band 10")):
        with pytest.raises(WealdError, match=remedy):
            train(rasters, derive=[f"d={name}"])


@pytest.mark.parametrize(
    ("name", "date"),
    [
        ("LC08_L2SP_201010_20191201_20200825_02_T1_SR_B4.TIF", "2019-12-01"),
        ("T56JMM_20180629T000241_B03.jp2", "2018-06-29"),
        ("MOD13Q1.A2020061.h12v10.061.2020327.tif", "2020-03-01"),
        ("TERRA_MODIS_012010_NDVI_2014-07-28.jp2", "2014-07-28"),
        ("2021/05/01/red.tif", "2021-05-01"),
        ("ndvi_2021_05.tif", "2021-05"),
        ("cover2019.tif", "2019"),
        ("bio12.tif", ""),
    ],
)
def test_dates_in_names(name, date):
    assert date_in(name) == date


def test_images_and_masks_are_paired_by_date(tmp_path):
    expected = at_plots(np.where(CLOUDS[:3], 0, CELLS[:3]).max(axis=0))
    images = ["LC08_20210501", "LC09_20210601", "LC08_20210701"]
    rasters = series(tmp_path, images, [f"mask_{date}" for date in MAY_TO_JULY])
    trained = train(rasters, out=tmp_path / "run", **SEASON)
    np.testing.assert_array_equal(trained.trained_features["season"], expected)
    model = weald.load(tmp_path / "run" / "model.weald")
    np.testing.assert_array_equal(model.predict_features(plots())["season"], expected)
    images = ["LC09_20220503", "LC08_20220603", "LC08_20220703"]
    later = series(tmp_path / "later", images, ["2022-05-03", "2022-06-03", "2022-07-03"])
    with heard():
        found = model.predict_features(plots(), rasters=later)
        np.testing.assert_array_equal(found["season"], expected)
        with pytest.raises(WealdError, match=r"2021-05-01.*2022-05-03"):
            model.predict_raster(rasters={"v": later["v"]})


@pytest.mark.parametrize(
    ("images", "masks", "message"),
    [
        (MAY_TO_JULY, ["20210601", "20210701", "20210801"], "has '2021-05-01', '2021-08-01'"),
        (MAY_TO_JULY, ["20210601", "20210701"], "only one side has '2021-05-01'"),
        (MAY_TO_JULY, ["20200501", "20200601", "20200701"], "only one side has '2020-05-01'"),
        (["LC08_20210501", "LC09_20210601", "LC08_20210701"], "abc", "without dates"),
    ],
)
@pytest.mark.parametrize("masked", ["where(qa == 0, v, nan)", "v * (qa == 0)"])
def test_masks_of_other_dates_are_refused(tmp_path, images, masks, message, masked):
    with pytest.raises(WealdError, match=message):
        train(series(tmp_path, images, masks), derive=[f"clear={masked}"])


def test_dates_are_checked_though_the_model_uses_only_some(tmp_path):
    options = {"derive": ["clear=where(qa == 0, v, 0)"], "exclude": ["v", "qa", "clear_1"]}
    model = train(series(tmp_path, MAY_TO_JULY, MAY_TO_JULY), **options)
    masks = files(tmp_path / "other", ["20210601", "20210701", "20210801"], CLOUDS)
    with heard(), pytest.raises(WealdError, match="only one side has"):
        model.predict_raster(rasters={"qa": masks})


def test_two_periods_are_compared_step_by_step(tmp_path):
    now = files(tmp_path / "now", ["LC08_20210501", "LC09_20210601", "LC08_20210701"])
    then = files(tmp_path / "then", ["20200502", "20200602", "20200702"], CELLS[3:])
    found = train({"now": now, "then": then}, derive=["change=now - then"]).trained_features
    np.testing.assert_array_equal(found["change_2"], at_plots(CELLS[1]) - at_plots(CELLS[4]))


@pytest.mark.parametrize("form", ["files", "xarray"])
def test_no_month_is_ignored_in_silence(tmp_path, form):
    months = [f"2021-0{month}-01" for month in range(5, 10)]
    three, five = (files(tmp_path / f"of{count}", months[:count]) for count in (3, 5))
    if form == "xarray":
        planes = [rioxarray.open_rasterio(each)[0] for each in sorted(five.parent.iterdir())]
        five = xr.concat(planes, "time").assign_coords(time=np.array(months, "datetime64[ns]"))
        three = five[:3]
    pooled = train({"v": three}, derive=["peak=band_max(v)"], exclude="v")
    with pytest.raises(WealdError, match=r"2021-08-01.*2021-09-01.*train again"):
        pooled.predict_raster(rasters={"v": five})
    with pytest.warns(weald.WealdWarning, match=r"2021-08-01.*2021-09-01.*not read"):
        train({"v": three}).predict_raster(rasters={"v": five})


def test_a_model_of_version_2_still_pairs_by_position_and_keeps_stored_numbers():
    file = Path(raster_models.__file__).parent / "models" / "v2" / "series" / "series.weald"
    with heard():
        assert raster_models.answers(file) == json.loads(file.with_suffix(".json").read_bytes())


def test_a_derived_copy_of_the_target_must_be_named(tmp_path):
    data, dem = plots().assign(cover=at_plots(CELLS[0]) / 2), write(tmp_path / "dem.tif", CELLS[0])
    with pytest.raises(WealdError, match=r"'half' is .* give the target away"):
        train(dem, data, derive=["half=dem / 2"])
    assert "half" in train(dem, data, derive=["half=dem / 2"], fields="half").variables


def test_what_is_derived_from_coordinates_shows_no_site(tmp_path):
    data = plots(count=12).loc[lambda table: table.index.repeat(10)].reset_index(drop=True)
    data["easting"], data["cover"] = data.geometry.x, data.geometry.x.rank() * 1.0
    derive = ["km=x() / 1000", "twice=2 * km", "own=easting / 1000"]
    dem = write(tmp_path / "dem.tif", CELLS[0])
    model = train(dem, data, tmp_path / "run", derive=derive, exclude="easting")
    found = json.loads((tmp_path / "run" / "diagnostics.json").read_bytes())
    for name, values in model.trained_features[["km", "twice", "own"]].items():
        (record,) = (each for each in found["ranges"] if each["variable"] == name)
        assert record["min"] < values.min() and record["max"] > values.max()
        assert len(f"{record['min']:.12g}") < 9
        shown = [each["values"] for each in found["partial_dependence"] if each["variable"] == name]
        assert not np.isclose(np.reshape(shown, (-1, 1)), values, rtol=1e-9).any()
