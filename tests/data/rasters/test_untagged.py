"""Cells that are missing though no tag says so."""

import numpy as np
import pytest
import rasterio
import rioxarray
import shapely
from geopandas import GeoDataFrame
from pandas.testing import assert_frame_equal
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


def test_an_area_of_zeros_is_named_with_its_remedy(tmp_path):
    path = write(tmp_path / "b.tif", IMAGE[0] * INSIDE)
    with heard() as said:
        model = train(path)
        assert is_mapped(model).all()
    assert len(said) == 2 and all("--nodata-value b=0;" in text for text in said)
    with heard() as said:
        np.testing.assert_array_equal(is_mapped(model, nodata_value="b=0"), INSIDE)
        train(path, out=tmp_path / "run", nodata_value=[7, 0])
        np.testing.assert_array_equal(is_mapped(weald.load(tmp_path / "run/model.weald")), INSIDE)
    assert not [text for text in said if "--nodata-value" in text]


@pytest.mark.parametrize(
    ("dtype", "fill", "scale"),
    [("f4", -9999, 1), ("i2", -32768, 0.01), ("u2", 65535, 1), ("f4", -999.9, 1), ("f4", -3e38, 1)],
)
def test_a_far_marker_is_nodata_and_is_counted(tmp_path, dtype, fill, scale):
    cells = np.where(INSIDE, IMAGE[0].astype(dtype), np.dtype(dtype).type(fill))
    path, data = write(tmp_path / "b.tif", cells, scales=([scale], [0])), plots(where=ROWS >= 0)
    lost = np.count_nonzero(~INSIDE.ravel()[data["cell"]])
    with heard() as said:
        train(path, data, tmp_path / "run")
        model = weald.load(tmp_path / "run/model.weald")
        np.testing.assert_array_equal(is_mapped(model), INSIDE)
    assert model.diagnostics.data["rows"] == 150 - lost
    first, second = (text for text in said if f"holds {fill:g}, far" in text)
    assert f"{lost} of 150 rows" in first and "550 of 1,600 cells" in second
    assert is_mapped(model, nodata_value="b=none").all()
    assert is_mapped(train(path, data, nodata_value="none")).all()


@pytest.mark.parametrize("form", ["file", "tiles", "dask"])
def test_a_marker_that_first_appears_at_prediction_is_as_if_tagged(tmp_path, form):
    clean = IMAGE[0].astype("f4")
    derive = {"steep": "slope(h)", "around": "focal_mean(h, 3)"}
    model = train({"h": write(tmp_path / "h.tif", clean)}, derive=derive, sampling="bilinear")
    holed = np.where(INSIDE & (ROWS * COLUMNS % 17 != 5), clean, np.float32(-9999))
    tagged, new = write(tmp_path / "a.tif", holed, nodata=-9999), write(tmp_path / "b.tif", holed)
    if form == "dask":
        new = rioxarray.open_rasterio(new, chunks=8)
    elif form == "tiles":
        with rioxarray.open_rasterio(new) as whole:
            whole[..., :9].rio.to_raster(tmp_path / "tile_1.tif")  # It holds nothing else.
            whole[..., 9:].rio.to_raster(tmp_path / "tile_2.tif")
        new = tmp_path / "tile_*.tif"
    points = plots(where=ROWS >= 0)
    for places in (points, points.iloc[:1], points.set_geometry(points.buffer(70))):
        found, expected = (model.predict_features(places, rasters={"h": h}) for h in (new, tagged))
        assert_frame_equal(found, expected)
    maps = [model.predict_raster(rasters={"h": each}).values for each in (new, tagged)]
    np.testing.assert_array_equal(*maps)
    np.testing.assert_array_equal(maps[0] == 255, holed == -9999)


@pytest.mark.parametrize("chunks", [None, 16])
def test_a_marker_among_values_near_it_stays(tmp_path, chunks):
    depths = np.where(COLUMNS < 3, -9999, -9000 - IMAGE[0].astype("f4") / 2).astype("f4")
    with (
        heard() as said,
        rioxarray.open_rasterio(write(tmp_path / "d.tif", depths), chunks=chunks) as d,
    ):
        model = train({"d": d}, plots(where=ROWS >= 0))
        assert model.diagnostics.data["rows"] == 150 and is_mapped(model).all()
    assert not said


def test_a_marker_is_nodata_though_warping_has_blurred_its_edge(tmp_path):
    cells = np.where(INSIDE, IMAGE[0].astype("f4"), np.float32(-9999))
    cells[:35, 10] = np.linspace(-9900, 900, 35)
    np.testing.assert_array_equal(is_mapped(train(write(tmp_path / "w.tif", cells))), INSIDE)


def test_polygon_means_in_training_leave_markers_out(tmp_path):
    cells = np.where((ROWS + COLUMNS) % 3 == 0, -9999, 12 + ROWS % 2 / 100).astype("f4")
    data = plots().pipe(lambda points: points.set_geometry(points.buffer(70)))
    model = train(write(tmp_path / "h.tif", cells), data, polygons="summary")
    assert model.trained_features["h"].between(12, 12.011).all()


def test_advice_for_a_folder_names_the_file_and_spares_the_other_bands(tmp_path):
    write(tmp_path / "L_B4.tif", IMAGE[0] * INSIDE)
    write(tmp_path / "L_SAT.tif", IMAGE[1] * (ROWS > 37))  # It is 0 wherever all is well.
    with heard() as said:
        is_mapped(train({"b": tmp_path}))
    assert "L_B4.tif" in said[0] and "--exclude b_1" in said[0]
    assert not [text for text in said if "b=0" in text]


def test_a_landsat_folders_quality_files_are_named(shared_data):
    (folder,) = (shared_data / "scenes").glob("LC08*")
    with rasterio.open(next(folder.glob("*B4.TIF"))) as raster:
        cells = np.argwhere(raster.read(1) > 0)[::2000, ::-1] + 0.5
        places = in_cells(shapely.points(cells), raster.transform)
        data = GeoDataFrame({"cover": cells[:, 0]}, geometry=places, crs=raster.crs)
    with heard() as said:
        train({"b": folder}, data)
    (advice,) = said
    assert "QA_RADSAT.TIF" in advice and "--exclude" in advice and "b=0" not in advice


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
