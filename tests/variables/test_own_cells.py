"""Bands and tiles with unequal cells, against their files alone and against known planes."""

import pickle

import geopandas
import numpy as np
import pyproj
import pytest
import rasterio
import shapely
from numpy.testing import assert_allclose, assert_array_equal

import weald
from tests.variables.derived.runs import derivation_of, measured, on_cells
from tests.variables.landscapes import NORTH, UTM, WEST, measure, north_up, write_raster
from weald.data.rasters import mosaics
from weald.variables.layers import Recipe, open_layer

pytestmark = pytest.mark.filterwarnings("ignore::weald.WealdWarning")
RISE = np.tan(np.radians(20))
WINDOWS = "slope({})", "northness({})", "focal_std({}, 3)", "focal_mean({} * 2, 5)"


def opened(name, source, **recipe):
    return pickle.loads(pickle.dumps(open_layer(Recipe("raster", name, str(source), **recipe))))


def rough(path, size, side, east=0, south=0):
    cells = np.random.default_rng([size, east]).uniform(1, 99, (side, side)).astype(np.float32)
    cells[2, 3] = np.nan
    return write_raster(path, cells, north_up(size, WEST + east, NORTH - south))


def places(left, right, count=200):
    x, y = np.random.default_rng(0).uniform([left, 30], [right, 270], (count, 2)).T
    return shapely.points(WEST + x, NORTH - y)


def all_values(layer, name, geometries):
    derive = {f"v{at}": text.format(name) for at, text in enumerate(WINDOWS)}
    found = measured([layer], derivation_of([layer], derive), geometries, nodata="learn")
    return [found.columns[each] for each in (name, *derive)]


@pytest.mark.parametrize("sampling", ["nearest", "bilinear"])
@pytest.mark.parametrize("radius", [0, 17])
def test_a_band_gives_what_its_file_gives_alone(tmp_path, sampling, radius):
    files = [
        rough(tmp_path / "1.tif", 30, 10),
        rough(tmp_path / "2.tif", 10, 30),
        rough(tmp_path / "3.tif", 10, 30, 5, 5),
        rough(tmp_path / "4.tif", 10, 12, 50, 70),
    ]
    stack = opened("b", tmp_path, sampling=sampling)
    geometries = shapely.buffer(places(0, 300), radius) if radius else places(0, 300)
    for band, file in enumerate(files[:3], 1):
        alone = all_values(opened("r", file, sampling=sampling), "r", geometries)
        assert_allclose(all_values(stack, f"b_{band}", geometries), alone, rtol=1e-6)
    assert opened("b", tmp_path, part="1").grid == opened("r", files[0]).grid


@pytest.mark.parametrize("sampling", ["nearest", "bilinear"])
def test_a_tile_gives_what_its_file_gives_alone(tmp_path, sampling):
    """The third tile lies on the first one's cells, so the second is a hole among those."""
    for east, size in ((0, 10), (300, 15), (600, 10)):
        rough(tmp_path / f"{east}_fine.tif", size, 300 // size, east)
        rough(tmp_path / f"{east}_wide.tif", 2 * size, 150 // size, east)
    mosaic = opened("b", tmp_path, sampling=sampling)
    for east in (0, 300, 600):
        points = places(east, east + 300)
        for band, name in enumerate(["fine", "wide"], 1):
            alone = opened("r", tmp_path / f"{east}_{name}.tif", sampling=sampling)
            found, expected = (
                all_values(mosaic, f"b_{band}", points),
                all_values(alone, "r", points),
            )
            inner = np.abs(shapely.get_x(points) - WEST - east - 150) < 135
            chosen = inner if sampling == "bilinear" else ...
            assert_allclose(np.array(found)[:, chosen], np.array(expected)[:, chosen], rtol=1e-6)


def test_a_shape_over_unequal_tiles_weighs_them_by_its_share(tmp_path):
    write_raster(tmp_path / "a.tif", np.full((30, 30), 1.0), north_up(10))
    write_raster(tmp_path / "b.tif", np.full((12, 12), 4.0), north_up(25, WEST + 250))
    box = shapely.box(WEST + 203, NORTH - 111, WEST + 334, NORTH - 8)
    line = shapely.linestrings([[WEST + 203, NORTH - 8], [WEST + 334, NORTH - 8]])
    layer = opened("b", tmp_path)
    for shape in (box, line):
        assert_allclose(measure(layer, [shape]), (97 * 1 + 34 * 4) / 131, rtol=1e-6)
    assert_array_equal(measure(opened("b", tmp_path, categorical=("b",)), [box]), 1)


def test_a_plane_in_tiles_of_one_and_one_and_a_half_arc_seconds(tmp_path):
    second, earth = 1 / 3600, pyproj.Geod(ellps="WGS84")
    metres = earth.inv(10, 50, 10 + second, 50)[2]
    for name, step, top in (("N49", 1, 50), ("N50", 1.5, 50 + 12 * second)):
        heights = np.tile(RISE * metres * step * (np.arange(36 / step) + 0.5), (12, 1))
        transform = rasterio.Affine(step * second, 0, 10, 0, -second, top)
        write_raster(tmp_path / f"{name}.tif", heights, transform, crs="EPSG:4326")
    slope, eastness = on_cells(opened("dem", tmp_path), "slope(dem)", "eastness(dem)")
    assert slope.shape == (24, 36)
    assert_allclose(slope, 20, atol=0.005)
    assert_allclose(eastness, -1, atol=1e-6)


def test_a_plane_of_30_m_beside_a_band_of_10_m(tmp_path):
    write_raster(tmp_path / "dem.tif", np.tile(RISE * 30 * np.arange(10), (10, 1)), north_up(30))
    write_raster(tmp_path / "red.tif", np.ones((30, 30)), north_up(10))
    mixed = "slope(b_1 + b_2)", "slope(where(b_2 > 0 & b_1 > -1, b_1, nan))"
    found = on_cells(opened("b", tmp_path), "slope(b_1)", *mixed)
    assert_allclose(found[0], 20, atol=0.02)
    assert_allclose(found[1:, :, 2:-2], 20, atol=0.02)


def test_a_collar_is_missing_on_every_bands_own_cells(tmp_path, monkeypatch):
    monkeypatch.setattr(mosaics, "_MOST_CELLS_SKIPPED", 50)
    for name, size in (("1", 10), ("2", 10), ("3", 30)):
        cells = np.full((300 // size, 300 // size), 7, np.uint16)
        cells[:, : (150 if size == 30 else 90) // size] = 0
        write_raster(tmp_path / f"{name}.tif", cells, north_up(size))
    x = shapely.get_x(points := places(0, 300)) - WEST
    found = measure(opened("b", tmp_path, zeros_are_fill=True), points)
    assert_array_equal(found[2], np.select([x < 90, x < 150], [np.nan, 0], 7))


@pytest.mark.parametrize("sampling", ["nearest", "bilinear"])
@pytest.mark.parametrize("cell_size", [None, 23])
def test_a_maps_cell_is_the_prediction_at_its_centre(tmp_path, sampling, cell_size):
    for east, size in ((0, 10), (275, 15)):
        rough(tmp_path / f"{east}_fine.tif", size, 300 // size, east)
        rough(tmp_path / f"{east}_wide.tif", 2 * size, 150 // size, east)
    data = geopandas.GeoDataFrame({"y": np.arange(200.0)}, geometry=places(0, 570), crs=UTM)
    derive = ["s=slope(b_2)", "f=focal_mean(b_1 - b_2, 3)"]
    model = weald.train(
        data, "y", rasters={"b": tmp_path}, derive=derive, sampling=sampling, trees=5
    )
    mapped = model.predict_raster(cell_size=cell_size)
    centres = shapely.points(*(axis.ravel() for axis in np.meshgrid(mapped.x, mapped.y)))
    points = model.predict_features(geopandas.GeoDataFrame(geometry=centres, crs=UTM))
    assert points["PREDICTED"].notna().mean() > 0.85
    assert_allclose(mapped.values.ravel(), points["PREDICTED"], rtol=1e-6)
