import geopandas
import numpy as np
import pytest
import rasterio
import shapely
from exactextract import exact_extract

from tests.variables.landscapes import NORTH, UTM, WEST, blobs, in_cells, measure, raster_layer
from weald.errors import WealdError
from weald.mapping.grid_choice import choose_grid
from weald.variables.geometry.cells import cell_lattice, polygon_cells
from weald.variables.measuring import extract

ROTATED = rasterio.Affine(24, 18, WEST, 18, -24, NORTH)


@pytest.mark.parametrize("stored", [-3.4e38, np.finfo(np.float32).min])
def test_a_huge_nodata_stays_out_of_the_mean(tmp_path, stored):
    layer = raster_layer(tmp_path / "r.tif", np.float32([[2, 4, stored]]), nodata=-3.4e38)
    assert measure(layer, [in_cells(shapely.box(0, 0, 3, 1))]) == 3


@pytest.mark.parametrize("side", [5, 1e-7])
def test_a_small_polygon_gets_its_cell(tmp_path, side):
    layer = raster_layer(tmp_path / "r.tif", np.uint8([[12, 1], [2, 3]]))
    corner = geopandas.GeoSeries([shapely.box(WEST, NORTH - side, WEST + side, NORTH)], crs=UTM)
    centres, _ = polygon_cells(corner, choose_grid([layer]))
    assert measure(layer, corner).tolist() == measure(layer, centres).tolist() == [12]


@pytest.mark.parametrize("dtype", [np.uint16, np.float64])
def test_the_mean_of_equal_cells_is_exact(tmp_path, dtype):
    layer = raster_layer(tmp_path / "r.tif", np.full((400, 400), 60000, dtype))
    shapes = in_cells([shapely.box(0, 0, 400, 400), shapely.Point(200.3, 190).buffer(333)])
    assert measure(layer, shapes).tolist() == [60000, 60000]


def test_polygons_in_degrees_over_a_projected_raster(tmp_path):
    layer = raster_layer(tmp_path / "r.tif", np.full((50, 50), 5, np.uint8))
    boxes = geopandas.GeoSeries([in_cells(shapely.box(3, 3, 20, 30))], crs=UTM).to_crs(4326)
    assert measure(layer, boxes, "EPSG:4326") == 5


@pytest.mark.parametrize("categorical", [False, True])
def test_summaries_match_exactextract(tmp_path, categorical):
    random = np.random.default_rng(2)
    cells = random.integers(0, 6, (90, 100)).astype(np.float32)
    blocks = {"tiled": True, "blockxsize": 16, "blockysize": 16, "nodata": 0}
    layer = raster_layer(tmp_path / "r.tif", cells, None, categorical, **blocks)
    polygons = np.concatenate([blobs(random, 60, 110, radius) for radius in (1, 9, 70)])
    frame = geopandas.GeoDataFrame(geometry=in_cells(polygons), crs=UTM)
    statistic = "majority" if categorical else "mean"
    with rasterio.open(tmp_path / "r.tif") as raster:
        expected = exact_extract(raster, frame, statistic, output="pandas")[statistic]
    found = measure(layer, frame.geometry)
    np.testing.assert_allclose(found, expected.astype(float), rtol=1e-5)
    alone = [measure(layer, [polygon])[0] for polygon in frame.geometry[::9]]
    np.testing.assert_array_equal(alone, found[::9])
    turned = raster_layer(tmp_path / "turned.tif", cells, ROTATED, categorical, nodata=0)
    np.testing.assert_allclose(measure(turned, in_cells(polygons, ROTATED)), found, rtol=1e-5)


def test_lines_are_weighted_by_their_length_in_each_cell(tmp_path):
    random = np.random.default_rng(3)
    cells = random.normal(size=(8, 9))
    layer = raster_layer(tmp_path / "r.tif", cells, ROTATED)
    lines = shapely.linestrings(random.uniform(-3, 12, (20, 2, 2)))
    rows, columns = np.indices(cells.shape).reshape(2, -1)
    squares = shapely.box(columns, rows, columns + 1, rows + 1)
    lengths = shapely.length(shapely.intersection(lines[:, None], squares))
    with np.errstate(invalid="ignore"):
        expected = lengths @ cells.ravel() / lengths.sum(axis=1)
    np.testing.assert_allclose(measure(layer, in_cells(lines, ROTATED)), expected, atol=1e-5)


def test_any_mix_of_geometries_keeps_its_order(tmp_path):
    layer = raster_layer(tmp_path / "r.tif", np.float32([[1, 3], [5, 7]]))
    expected = {
        "POLYGON ((0 0, 2 2, 2 0, 0 2, 0 0))": 4,
        "POINT EMPTY": np.nan,
        "MULTIPOINT (0.5 0.5, 1.5 0.5, 9 9)": 2,
        "POINT (0.5 1.5)": 5,
        None: np.nan,
        "LINESTRING (0.5 0, 0.5 2)": 3,
        "LINESTRING (1.5 1.5, 1.5 1.5)": 7,
        "GEOMETRYCOLLECTION (POINT (0 0), POLYGON ((1 1, 2 1, 2 2, 1 1)))": 7,
        "POLYGON ((5 5, 6 5, 6 6, 5 5))": np.nan,
    }
    flat = geopandas.GeoSeries(in_cells(shapely.from_wkt(list(expected))), crs=UTM)
    for geometries in (flat, flat.force_3d(9), flat[:0]):
        before = geometries.to_wkt()
        values = extract([layer], geometries)
        size = len(geometries)
        np.testing.assert_array_equal(values.columns["r"], list(expected.values())[:size])
        assert np.flatnonzero(values.unlocated).tolist() == [1, 4][:size]
        assert geometries.to_wkt().equals(before)


@pytest.mark.parametrize("transform", [None, ROTATED])
def test_polygon_cells_are_the_centres_inside(tmp_path, transform):
    grid = choose_grid([raster_layer(tmp_path / "r.tif", np.ones((20, 20), np.uint8), transform)])
    polygons = blobs(np.random.default_rng(4), 12, 30, 9)
    centres, owners = polygon_cells(
        geopandas.GeoSeries(in_cells(polygons, transform), crs=UTM), grid
    )
    rows, columns = np.mgrid[-15:50, -15:50].reshape(2, -1) + 0.5
    expected_owners, cell = np.nonzero(shapely.contains_xy(polygons[:, None], columns, rows))
    expected = in_cells(shapely.points(columns[cell], rows[cell]), transform)
    np.testing.assert_array_equal(owners, expected_owners)
    assert shapely.distance(centres.to_numpy(), expected).max() < 1e-6


def test_a_centre_on_a_border_goes_to_one_polygon():
    shapes = [shapely.box(0, 0, 15, 20), None, shapely.box(15, 0, 30, 20), shapely.Point(1, 2)]
    centres, owners = polygon_cells(geopandas.GeoSeries(shapes, crs=UTM), cell_lattice(UTM, 10))
    assert owners.tolist() == [0, 0, 1, 2, 2, 2, 2, 3]
    assert centres[2] is None
    assert centres[7] == shapes[3]


def test_too_many_polygon_cells_are_refused():
    country = geopandas.GeoSeries([shapely.box(0, 0, 1e6, 1e6)], crs=UTM)
    with pytest.raises(WealdError, match="`cell_size`"):
        polygon_cells(country, cell_lattice(UTM, 0.1))
