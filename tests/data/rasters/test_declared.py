"""What a raster declares of its valid values, its cells' places, its unit and its format."""

import numpy as np
import pytest
import rasterio
import rioxarray
import xarray

import weald
from tests.data.rasters.scenes import COLUMNS, IMAGE, ROWS, floats, heard, plots, train, write
from weald.data.rasters.raster import ReadingRules
from weald.data.rasters.reading import open_raster

LAI = np.select([COLUMNS < 4, ROWS < 3], [250, 254], (ROWS * 7 + COLUMNS) % 70).astype(np.uint8)
LEAF_AREAS = np.where(LAI <= 100, LAI / 10, np.nan)


def write_lai(path, band=1, **tags):
    with rasterio.open(write(path, LAI, scales=([0.1], [0])), "r+") as raster:
        raster.update_tags(band, **tags)
    return path


@pytest.mark.parametrize("band", [0, 1])
@pytest.mark.parametrize(
    "tags", [{"valid_range": "0, 100"}, {"valid_range": "{0,100}"}, {"valid_max": "100"}]
)
def test_values_outside_a_geotiffs_valid_range_are_missing(tmp_path, band, tags):
    path = write_lai(tmp_path / "lai.tif", band, **tags)
    np.testing.assert_allclose(floats(path)[0], LEAF_AREAS, 1e-6)
    for options in ({}, {"masked": True}, {"mask_and_scale": True}):
        with rioxarray.open_rasterio(path, **options) as array:
            np.testing.assert_allclose(floats(array)[0], LEAF_AREAS, 1e-6)


def test_none_ignores_a_geotiffs_valid_range(tmp_path):
    path, data = write_lai(tmp_path / "lai.tif", valid_range="0, 100"), plots(where=ROWS >= 0)
    assert train(path, data).trained_features["lai"].max() < 7
    assert train(path, data, nodata_value="none").trained_features["lai"].max() > 24
    with pytest.raises(weald.WealdError, match="valid_range of 80 to 100"):
        train(write_lai(path, valid_range="80, 100"))


def test_a_valid_range_outlasts_xarrays_decoding(tmp_path):
    attributes = {"scale_factor": 0.1, "valid_range": np.uint8([0, 69])}
    axes = {"y": -np.arange(40.0), "x": np.arange(40.0)}
    xarray.DataArray(LAI, axes, name="lai", attrs=attributes).to_netcdf(tmp_path / "lai.nc")
    with xarray.open_dataarray(tmp_path / "lai.nc") as array:
        np.testing.assert_allclose(floats(array)[0], LEAF_AREAS, 1e-6)
        assert np.isfinite(floats(array * 100)).all()


def test_a_quality_bands_nodata_of_zero_is_named_with_a_remedy_that_works(tmp_path):
    flags = np.select([ROWS < 5, ROWS < 20], [8, 2], 0).astype(np.uint8)
    qa = write(tmp_path / "qa.tif", flags, nodata=0)
    rasters = [write(tmp_path / "red.tif", IMAGE[0]), qa]
    with pytest.raises(weald.WealdError, match=r"qa.tif has a nodata tag of 0.*band_max\(qa, 0\)"):
        train(rasters, exclude="qa", valid="qa == 0")
    with pytest.warns(weald.WealdWarning, match="qa.tif has a nodata tag of 0"):
        train(rasters, exclude="qa", valid="~bit(qa, 3)")
    with heard() as said:
        model = train(rasters, exclude="qa", valid="~bit(band_max(qa, 0), 3)")
        np.testing.assert_array_equal(model.predict_raster().values != 255, ROWS >= 5)
    assert not [text for text in said if "nodata tag" in text]


def stacked(shift=0.0):
    """An array of 30 m cells from (500000, 9000), with its top left corners as coordinates."""
    steps = 30 * (np.arange(40) + shift)
    attributes = {"transform": rasterio.Affine(30, 0, 500_000, 0, -30, 9000), "crs": "epsg:32631"}
    return xarray.DataArray(IMAGE[0], {"y": 9000 - steps, "x": 500_000 + steps}, attrs=attributes)


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (stacked(), (30, 500_000, -30, 9000)),
        (stacked(0.5), (30, 500_000, -30, 9000)),
        (stacked().chunk(16), (30, 500_000, -30, 9000)),
        (stacked().to_dataset(name="red"), (30, 500_000, -30, 9000)),
        (stacked()[2:, 5:], (30, 500_150, -30, 8940)),
        (stacked().sortby("y"), (30, 500_000, 30, 7800)),
        (stacked(0.5).coarsen(x=2, y=2).mean(keep_attrs=True), (60, 500_000, -60, 9000)),
    ],
)
def test_coordinates_that_are_corners_are_placed_by_the_transform(array, expected):
    a, _, c, _, e, f = open_raster(array).transform
    assert (a, c, e, f) == expected


def test_an_earlier_models_rules_take_corners_for_centres():
    raster = open_raster(stacked(), rules=ReadingRules(corners_are_centres=True))
    assert raster.transform == (30, 0, 499_985, 0, -30, 9015)


def test_the_rows_of_a_gaussian_grid_lie_at_its_latitudes(shared_data):
    path = shared_data / "files" / "regular_gg_sfc.grib"
    latitudes = np.degrees(np.arcsin(np.polynomial.legendre.leggauss(96)[0]))[::-1]
    *_, step, top = open_raster(path).transform
    np.testing.assert_allclose(top + step * (np.arange(96) + 0.5), latitudes, atol=0.02 * -step)
    assert open_raster(path, rules=ReadingRules(grib_as_gdal=True)).transform[4] == -1.875


def test_grib_keeps_its_stored_unit(shared_data):
    path = shared_data / "files" / "alternate-scanning.grib"
    with rasterio.open(path) as raster:
        celsius, transform = raster.read(), tuple(raster.transform)[:6]
    np.testing.assert_allclose(floats(path), celsius + 273.15, atol=1e-3)
    np.testing.assert_array_equal(floats(path, rules=ReadingRules(grib_as_gdal=True)), celsius)
    assert open_raster(path).transform == transform


@pytest.mark.parametrize(("start", "name"), [(b"\x0e\x03\x13\x01", "HDF4"), (b"msid", "MrSID")])
def test_a_format_that_gdal_lacks_is_named(tmp_path, start, name):
    with rasterio.Env() as gdal:
        if name in gdal.drivers():
            pytest.skip(f"This GDAL reads {name}.")
    (path := tmp_path / "MOD13Q1.hdf").write_bytes(start + bytes(500))
    with pytest.raises(weald.WealdError, match=f"in the {name} format.*gdal_translate"):
        train(path)
