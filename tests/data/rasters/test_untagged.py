"""Cells that are missing though no tag says so."""

import numpy as np
import pytest
import rasterio
import rioxarray
import shapely
from geopandas import GeoDataFrame
from scipy.ndimage import distance_transform_edt

import weald
from tests.data.rasters.scenes import COLUMNS, IMAGE, INSIDE, ROWS, heard, plots, train, write
from tests.variables.landscapes import in_cells

SCENE = IMAGE[:3] * INSIDE
SCENE[0, 5, 20] = 0  # One band's 0 is data.


def is_mapped(model, **options):
    return model.predict_raster(**options).values != 255


@pytest.mark.parametrize("options", [{}, {"exclude": ["s_2", "s_3"]}, {"sampling": "bilinear"}])
def test_a_scenes_collar_is_nodata(tmp_path, options):
    path = write(tmp_path / "s.tif", SCENE)
    train(path, out=tmp_path / "run", **options)
    model = weald.load(tmp_path / "run" / "model.weald")
    with pytest.warns(weald.WealdWarning, match="0 in all its bands.*nodata_value='s=none'"):
        np.testing.assert_array_equal(is_mapped(model), INSIDE)
    assert model.last_prediction.skipped == model.last_prediction.gaps["s_1"] == (~INSIDE).sum()
    assert model.predict_features(plots(where=~INSIDE))["PREDICTED"].isna().all()
    with rioxarray.open_rasterio(path, chunks=16) as lazy:
        np.testing.assert_array_equal(is_mapped(model, rasters={"s": lazy}), INSIDE)
    with heard() as said:
        assert is_mapped(model, nodata_value="none").all()
    assert not said


def test_a_scenarios_collar_is_nodata_too(tmp_path):
    model = train(write(tmp_path / "s.tif", IMAGE[:3].astype(np.float32)))
    scenario = {"s": write(tmp_path / "new.tif", SCENE)}
    np.testing.assert_array_equal(is_mapped(model, rasters=scenario), INSIDE)


def test_zeros_are_data_if_a_training_row_has_them(tmp_path):
    model = train(write(tmp_path / "s.tif", SCENE), plots(where=ROWS >= 0))
    assert model.diagnostics.data["rows"] == 150 and is_mapped(model).all()
    assert is_mapped(train(tmp_path / "s.tif", nodata_value="s=none")).all()


@pytest.mark.parametrize(
    ("dtype", "fill", "scale"),
    [("f4", -9999, 1), ("i2", -32768, 0.01), ("u2", 65535, 1), ("u2", 0, 1), ("f4", -3.4e38, 1)],
)
def test_an_untagged_fill_is_named_with_its_remedy(tmp_path, dtype, fill, scale):
    cells = np.where(INSIDE, IMAGE[0].astype(dtype), np.dtype(dtype).type(fill))
    path, scales = tmp_path / "b.tif", ([scale], [0])
    with heard() as said:
        model = train(write(path, cells, scales=scales))
        assert is_mapped(model).all()
    assert len(said) == 2 and all(f"--nodata-value b={fill:g};" in text for text in said)
    with heard() as said:
        np.testing.assert_array_equal(is_mapped(model, nodata_value=f"b={fill:g}"), INSIDE)
        train(path, out=tmp_path / "run", nodata_value=[7, fill])
        np.testing.assert_array_equal(is_mapped(weald.load(tmp_path / "run/model.weald")), INSIDE)
    assert not [text for text in said if "--nodata-value" in text]


def test_a_sentinel_band_alone_gets_the_warning(shared_data):
    path = shared_data / "files" / "B01.jp2"
    with rasterio.open(path) as raster:
        cells = np.argwhere(raster.read(1) > 0)[::20_000, ::-1] + 0.5
        places = in_cells(shapely.points(cells), raster.transform)
        data = GeoDataFrame({"cover": cells[:, 0]}, geometry=places, crs=raster.crs)
    with pytest.warns(weald.WealdWarning, match="holds 0 .*nodata_value='B01=0'"):
        train(path, data)


def test_a_true_zero_stays_valid_and_gets_no_warning(tmp_path):
    waves = np.sin(ROWS / 5) + np.cos(COLUMNS / 7)
    layers = {
        "rain": np.maximum(waves, 0).astype(np.float32),
        "distance": 30 * distance_transform_edt(INSIDE),
        "flag": 255 * INSIDE.astype(np.uint8),
        "cover": (100 * waves.clip(0, 1)).astype(np.uint8),
    }
    rasters = [write(tmp_path / f"{name}_.tif", cells) for name, cells in layers.items()]
    with heard() as said:
        assert is_mapped(train(rasters)).all()
    assert not said


def test_learning_from_gaps_predicts_no_place_where_all_is_missing(tmp_path):
    rasters = [
        write(tmp_path / f"{name}.tif", IMAGE[0] * known, nodata=0)
        for name, known in (("a", COLUMNS >= 10), ("b", ROWS < 30))
    ]
    data, has_any = plots(where=ROWS >= 0, count=400), (COLUMNS >= 10) | (ROWS < 30)
    model = train(rasters, data, nodata="learn")
    np.testing.assert_array_equal(is_mapped(model), has_any)
    for table in (model.trained_features, model.predict_features(data)):
        np.testing.assert_array_equal(table["PREDICTED"].notna(), has_any.ravel()[data["cell"]])
    with_field = train(rasters, data, nodata="learn", fields="cell")
    assert with_field.predict_features(data)["PREDICTED"].notna().all()
