import os
import socket
import subprocess
import sys

import geopandas
import numpy as np
import pytest
import rasterio
import shapely

from tests.variables.landscapes import (
    NORTH,
    UTM,
    WEST,
    distance_layer,
    in_cells,
    north_up,
    overlay_layer,
    raster_layer,
    write_raster,
)
from weald.data.crs import to_wkt
from weald.errors import WealdError
from weald.mapping.grid_choice import choose_grid
from weald.training.space.area import sample_area
from weald.variables.extraction import check_grid, check_layers
from weald.variables.layers import Recipe, open_layer
from weald.variables.measuring import extract


def ones(path, height, width, transform=None, **profile):
    return raster_layer(path, np.ones((height, width), np.uint8), transform, **profile)


def test_the_coarsest_grid_over_the_intersection(tmp_path):
    fine = ones(tmp_path / "fine.tif", 30, 100, north_up(10, WEST + 70, NORTH - 20))
    grid = choose_grid([fine, ones(tmp_path / "coarse.tif", 20, 20)])
    assert grid.transform == (30, 0, WEST + 60, 0, -30, NORTH - 30)
    assert (grid.height, grid.width) == (10, 18)


def test_a_world_wide_raster_beside_a_local_one(tmp_path):
    world = ones(tmp_path / "world.tif", 180, 360, north_up(1, -180, 90), crs="EPSG:4326")
    local = ones(tmp_path / "local.tif", 300, 200, north_up(1000))
    assert choose_grid([local, world]).bounds == (15, 42, 18, 45)
    wide = ones(tmp_path / "wide.tif", 3, 2, north_up(150_000))
    assert choose_grid([world, wide]) == wide.grid


def test_a_raster_within_one_coarse_cell_needs_a_cell_size(tmp_path):
    coarse = ones(tmp_path / "coarse.tif", 4, 4, north_up(1000))
    small = ones(tmp_path / "small.tif", 5, 5, north_up(10, WEST + 1100, NORTH - 1100))
    with pytest.raises(WealdError, match="`cell_size`"):
        choose_grid([coarse, small])
    assert choose_grid([coarse, small], cell_size=10) == small.grid


def test_like_bounds_and_cell_size(tmp_path):
    layer = ones(tmp_path / "r.tif", 20, 20)
    like = write_raster(tmp_path / "like.tif", np.ones((3, 4), np.uint8), north_up(7))
    bounds = WEST + 40, NORTH - 100, WEST + 140, NORTH
    assert choose_grid([layer], like=like).bounds == (WEST, NORTH - 21, WEST + 28, NORTH)
    assert choose_grid([layer], bounds=bounds).bounds == (WEST + 30, NORTH - 90, WEST + 150, NORTH)
    assert choose_grid([layer], cell_size=200).cells == 9
    alone = choose_grid([], bounds=bounds, cell_size=25, crs=UTM)
    assert (alone.bounds, alone.cells, alone.crs) == (bounds, 16, to_wkt(UTM))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "like='RASTER'"),
        ({"bounds": (1, 1, 0, 0), "cell_size": 1}, "XMIN"),
        ({"bounds": (0, 0, 1e6, 1e6), "cell_size": 1e-4}, "limit"),
    ],
)
def test_impossible_grids_are_refused(options, message):
    with pytest.raises(WealdError, match=message):
        choose_grid([], **options)


def test_layers_must_overlap(tmp_path):
    here = ones(tmp_path / "here.tif", 5, 5)
    there = ones(tmp_path / "there.tif", 5, 5, crs="EPSG:32610")
    zones = overlay_layer([shapely.box(0, 0, 1, 1)], ["a"])
    with pytest.raises(WealdError, match=r"there\.tif .* does not overlap"):
        choose_grid([here, there])
    for layer in (there, zones):
        with pytest.raises(WealdError, match="does not overlap the map"):
            check_grid([layer], here.grid)
        with pytest.raises(WealdError, match="does not overlap plots"):
            check_layers(
                [layer], geopandas.GeoSeries([shapely.Point(WEST, NORTH)], crs=UTM), "plots"
            )
    around = geopandas.GeoSeries([in_cells(shapely.box(-9, -9, 20, 20))], crs=UTM)
    check_layers([here, distance_layer([shapely.Point(0, 0)])], around)
    swapped = around.to_crs(4326).transform(lambda xy: xy[:, ::-1])
    with pytest.raises(WealdError, match="swapped"):
        check_layers([here], swapped)


def test_names_and_missing_crs(tmp_path):
    bare, placed = ones(tmp_path / "bare.tif", 2, 2, crs=None), ones(tmp_path / "r.tif", 2, 2)
    with pytest.raises(WealdError, match="Two layers give a variable called 'r'"):
        check_layers([placed, placed])
    with pytest.raises(WealdError, match=r"No CRS is declared for .*bare\.tif.*crs="):
        choose_grid([placed, bare])
    nowhere = geopandas.GeoSeries([shapely.Point(WEST + 1, NORTH - 1)])
    with pytest.raises(WealdError, match="No CRS is declared for the table"):
        extract([placed], nowhere)
    assert extract([bare], nowhere).columns["bare"] == 1


def test_a_wrong_projection_file_is_pointed_out(shared_data):
    folder = shared_data / "spatial" / "meuse"
    samples = geopandas.read_file(folder / "meuse.shp").geometry
    wetness = open_layer(Recipe("raster", "twi", str(folder / "twi.tif"), crs="EPSG:28992"))
    with pytest.raises(WealdError, match="crs='meuse=CRS'"):
        check_layers([wetness], samples, "meuse")
    assert extract([wetness], samples.set_crs(28992, allow_override=True)).skipped.sum() == 5


def test_landsat_bands_in_an_unnamed_equivalent_crs(shared_data):
    folder = shared_data / "spatial" / "nc_landsat"
    places = geopandas.read_file(folder / "landsat96_points.shp").geometry
    path = folder / "lsat7_2000_70.tif"
    found = extract([open_layer(Recipe("raster", "b", str(path), categorical=("b",)))], places)
    with rasterio.open(path) as raster:
        x, y = places.to_crs(raster.crs).get_coordinates().to_numpy().T
        expected = np.ma.concatenate(list(raster.sample(zip(x, y, strict=True), masked=True)))
    np.testing.assert_array_equal(found.columns["b"], expected.astype(float).filled(np.nan))


@pytest.mark.parametrize("side", [60, 3000])
def test_the_area_sample_spreads_over_valid_cells(tmp_path, side):
    layer = raster_layer(tmp_path / "r.tif", np.tri(side, dtype=np.uint8), nodata=0, tiled=True)
    sample = sample_area([layer], 500, seed=1)
    assert len(sample) == 500
    assert not extract([layer], sample).skipped.any()
    assert (sample.x.mean() - WEST) / (30 * side) == pytest.approx(1 / 3, abs=0.06)
    assert sample.equals(sample_area([layer], 500, seed=1, threads=1))
    assert sample_area([distance_layer([shapely.Point(0, 0)])]) is None


def test_no_datum_grid_is_downloaded(tmp_path):
    script = (
        "import numpy, pyproj; from weald.data.crs import reproject, to_wkt;"
        "x, y = reproject(numpy.array([-100.]), numpy.array([40.]), to_wkt(4267), to_wkt(4269));"
        "print(round(x[0], 2), pyproj.network.is_network_enabled())"
    )
    with socket.create_server(("127.0.0.1", 0)) as server:
        environment = os.environ | {
            "PROJ_NETWORK": "ON",
            "PROJ_NETWORK_ENDPOINT": f"http://127.0.0.1:{server.getsockname()[1]}",
            "PROJ_USER_WRITABLE_DIRECTORY": str(tmp_path),
        }
        printed = subprocess.check_output(
            [sys.executable, "-c", script], env=environment, timeout=60
        )
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert printed.split() == [b"-100.0", b"True"]
