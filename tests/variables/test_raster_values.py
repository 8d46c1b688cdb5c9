import json
import pickle
import socket
from dataclasses import asdict, replace

import geopandas
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import rioxarray
import shapely
import xarray
from scipy.ndimage import map_coordinates

from tests.variables.landscapes import (
    NORTH,
    UTM,
    WEST,
    in_cells,
    measure,
    north_up,
    raster_layer,
    write_raster,
)
from weald.errors import WealdError
from weald.variables.layers import Recipe, open_layer
from weald.variables.measuring import extract

ORIENTATIONS = {
    "north up": north_up(),
    "south up": rasterio.Affine(30, 0, WEST, 0, 20, NORTH),
    "rotated": rasterio.Affine(24, 18, WEST, 18, -24, NORTH),
}


def points(*cells, transform=None):
    return in_cells(shapely.points(cells), transform)


def test_points_off_a_raster_without_nodata_are_missing(tmp_path):
    layer = raster_layer(tmp_path / "seven.tif", np.full((3, 3), 7, np.uint8))
    beyond = [-0.5, -2, 3.5, 5]
    places = points((1.2, 0.1), *[(at, 1.5) for at in beyond], *[(1.5, at) for at in beyond])
    values = extract([layer], geopandas.GeoSeries(places, crs=UTM))
    assert values.columns["seven"][0] == 7
    assert np.isnan(values.columns["seven"][1:]).all()
    assert values.gaps["seven"].sum() == values.skipped.sum() == 8


@pytest.mark.parametrize("transform", ORIENTATIONS.values(), ids=ORIENTATIONS)
@pytest.mark.parametrize("tiled", [True, False])
def test_bilinear_and_nearest_match_scipy(tmp_path, transform, tiled):
    random = np.random.default_rng(0)
    cells = random.normal(size=(2, 1100, 1300))
    write_raster(tmp_path / "r.tif", cells, transform, tiled=tiled)
    layer = open_layer(
        Recipe("raster", "r", str(tmp_path / "r.tif"), categorical=("r_2",), sampling="bilinear")
    )
    for count in (7, 5000):
        columns, rows = random.uniform(0, [1300, 1100], (count, 2)).T
        smooth, stepped = measure(layer, in_cells(shapely.points(columns, rows), transform))
        expected = map_coordinates(cells[0], [rows - 0.5, columns - 0.5], order=1, mode="nearest")
        np.testing.assert_allclose(smooth, expected, atol=1e-7)
        np.testing.assert_array_equal(stepped, cells[1, rows.astype(int), columns.astype(int)])


def test_missing_neighbours_lose_their_weight(tmp_path):
    layer = raster_layer(tmp_path / "r.tif", np.array([[10, 20], [30, -1]], np.int16), nodata=-1)
    layer = layer.with_recipe(replace(layer.recipe, sampling="bilinear"))
    found = measure(layer, points((0.75, 0.75), (1.01, 1.01)))
    assert found[0] == pytest.approx((9 * 10 + 3 * 20 + 3 * 30) / 15)
    assert np.isnan(found[1])


def test_scale_and_offset_apply_after_nodata(tmp_path):
    cells = np.array([[[0, 100]], [[4, 0]]], np.uint16)
    layer = raster_layer(tmp_path / "r.tif", cells, nodata=0, scales=([0.5, 2], [-50, 1]))
    found = measure(layer, points((0.5, 0.5), (1.5, 0.5)))
    np.testing.assert_array_equal(found, [[np.nan, 0], [9, np.nan]])


def test_masks_nan_and_infinity_are_missing(tmp_path):
    cells = np.array([[1, 2, np.nan, np.inf, -9]], np.float32)
    mask = np.array([[True, False, True, True, True]])
    layer = raster_layer(tmp_path / "r.tif", cells, mask=mask, nodata=-9)
    found = measure(layer, points(*[(column + 0.5, 0.5) for column in range(5)]))
    np.testing.assert_array_equal(found, [1, np.nan, np.nan, np.nan, np.nan])


def test_large_codes_stay_apart(tmp_path):
    codes = np.array([[20240131, 20240132]], np.int32)
    layer = raster_layer(tmp_path / "r.tif", codes, categorical=True)
    assert measure(layer, points((0.9, 0.5), (1, 0.5))).tolist() == codes[0].tolist()


def test_longitudes_from_0_to_360(tmp_path):
    cells = np.tile(np.arange(36, dtype=np.float32), (18, 1))
    layer = raster_layer(tmp_path / "r.tif", cells, north_up(10, 0, 90), crs="EPSG:4326")
    places = [shapely.Point(-5, 0), shapely.Point(15, 0), shapely.box(-10, 0, 10, 10)]
    assert measure(layer, places, "EPSG:4326").tolist() == [35, 1, 17.5]


def test_parts_pick_bands_by_number_or_name(tmp_path):
    path = write_raster(tmp_path / "r.tif", np.arange(3, dtype=np.uint8).reshape(3, 1, 1))
    with rasterio.open(path, "r+") as raster:
        raster.set_band_description(3, "red")
    assert open_layer(Recipe("raster", "r", str(path))).variables == ("r_1", "r_2", "r_3")
    for part, value in [("2", 1), ("red", 2)]:
        assert measure(open_layer(Recipe("raster", "r", str(path), part)), points((0, 0))) == value
    with pytest.raises(WealdError, match=r"no band .*::4.*1 to 3, 'red'"):
        open_layer(Recipe("raster", "r", str(path), "4"))


def mosaic(path, sources):
    placed = "".join(
        f'<SimpleSource><SourceFilename relativeToVRT="1">{name}</SourceFilename>'
        '<SrcRect xOff="0" yOff="0" xSize="2" ySize="2"/>'
        f'<DstRect xOff="{3 * index}" yOff="0" xSize="2" ySize="2"/></SimpleSource>'
        for index, name in enumerate(sources)
    )
    path.write_text(
        f'<VRTDataset rasterXSize="5" rasterYSize="2"><SRS>{UTM}</SRS>'
        f"<GeoTransform>{WEST},30,0,{NORTH},0,-30</GeoTransform>"
        f'<VRTRasterBand dataType="Byte" band="1"><NoDataValue>0</NoDataValue>{placed}'
        "</VRTRasterBand></VRTDataset>"
    )
    return Recipe("raster", "m", str(path))


def test_a_mosaic_reads_and_lists_its_sources(tmp_path):
    parts = [write_raster(tmp_path / f"{n}.tif", np.full((2, 2), n, np.uint8)) for n in (1, 2)]
    layer = open_layer(mosaic(tmp_path / "m.vrt", ["1.tif", "2.tif"]))
    np.testing.assert_array_equal(measure(layer, points((1, 1), (2.5, 1), (4, 1))), [1, np.nan, 2])
    assert set(parts) < set(layer.files)
    layer.raster.release()
    parts[1].unlink()
    with pytest.raises(WealdError, match=r"2\.tif"):
        measure(open_layer(layer.recipe), points((4, 1)))


def test_a_mosaic_of_remote_files_is_refused_unread(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"/vsicurl/http://127.0.0.1:{server.getsockname()[1]}/1.tif"
        with pytest.raises(WealdError, match="network"):
            open_layer(mosaic(tmp_path / "m.vrt", [address]))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_only_the_blocks_under_features_are_read(tmp_path):
    blocks = {"tiled": True, "blockxsize": 64, "blockysize": 64, "compress": "deflate"}
    path = write_raster(tmp_path / "r.tif", np.full((320, 320), 3, np.uint16), **blocks)
    with rasterio.open(path) as raster, path.open("r+b") as stream:
        for row, column in set(np.ndindex(5, 5)) - {(0, 0), (4, 4)}:
            stream.seek(int(raster.get_tag_item(f"BLOCK_OFFSET_{column}_{row}", "TIFF", bidx=1)))
            stream.write(b"damaged")
    layer = open_layer(Recipe("raster", "r", str(path)))
    boxes = in_cells(shapely.box([1, 260], [1, 260], [60, 300], [60, 300]))
    assert measure(layer, [*points((5, 5), (300, 300)), *boxes]).tolist() == [3] * 4
    with pytest.raises(WealdError, match=r"Cannot read .*r\.tif"):
        measure(layer, points((100, 100)))


@pytest.mark.parametrize("options", [{}, {"masked": True}, {"mask_and_scale": True, "chunks": 7}])
def test_xarray_gives_the_values_of_its_file(tmp_path, options):
    random = np.random.default_rng(1)
    cells = random.integers(0, 9, (2, 20, 30)).astype(np.int16)
    layer = raster_layer(tmp_path / "r.tif", cells, nodata=0, scales=([0.5, 0.5], [3, 3]))
    places = in_cells(shapely.points(random.uniform(6, 19, (50, 2))))
    with rioxarray.open_rasterio(tmp_path / "r.tif", **options) as array:
        flipped = array.sortby("y").transpose("x", "band", "y")
        for data in (array, flipped, array.isel(x=slice(4, None))):
            found = measure(open_layer(Recipe("raster", "r"), data), places)
            np.testing.assert_allclose(found, measure(layer, places), rtol=1e-6)
        second = measure(open_layer(Recipe("raster", "r", part="2"), array), places)
    np.testing.assert_allclose(second, measure(layer, places)[1], rtol=1e-6)


def test_a_plain_xarray_dataset():
    axes = {"lat": [10.5, 11.5], "lon": [0.5, 1.5, 2.5]}
    rain = xarray.DataArray(np.arange(6.0).reshape(2, 3), axes)
    data = xarray.Dataset({"rain": rain, "heat": rain + 10})
    recipe = Recipe("raster", "r", crs="EPSG:4326", sampling="bilinear")
    found = measure(open_layer(recipe, data), [shapely.Point(2, 11.5)], "EPSG:4326")
    assert found.ravel().tolist() == [4.5, 14.5]
    with pytest.raises(WealdError, match="not evenly spaced"):
        open_layer(recipe, rain.assign_coords(lon=[0, 1, 5]))


def test_layers_and_recipes_travel(tmp_path):
    layer = raster_layer(tmp_path / "r.tif", np.full((2, 2), 4, np.uint8), categorical=True)
    assert measure(pickle.loads(pickle.dumps(layer)), points((1, 1))) == 4
    stored = json.loads(json.dumps(asdict(layer.recipe)))
    assert Recipe.from_json(stored) == layer.recipe
    assert Recipe.from_json(stored | {"rules": {}}) == layer.recipe
    rules = [{"rules": each} for each in (None, {"extra": True}, {"gdal_only": "no"})]
    for damage in ({"kind": "code"}, {"source": 3}, {"categorical": "r"}, {"extra": None}, *rules):
        with pytest.raises(WealdError, match="damaged"):
            Recipe.from_json(stored | damage)


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_unusable_rasters_are_explained(tmp_path):
    (tmp_path / "text.tif").write_text("no raster")
    write_raster(
        tmp_path / "photo.tif", np.ones((2, 2), np.uint8), rasterio.Affine.identity(), None
    )
    write_raster(tmp_path / "radar.tif", np.ones((2, 2), np.complex64))
    reasons = {"text": "Cannot read", "photo": "where its cells lie", "radar": "complex"}
    for name, reason in (reasons | {"absent": "no file"}).items():
        with pytest.raises(WealdError, match=reason):
            open_layer(Recipe("raster", name, str(tmp_path / f"{name}.tif")))


@pytest.mark.filterwarnings("ignore:.* differ across bands")
def test_selected_xarray_bands_keep_their_own_scale(tmp_path):
    path = write_raster(tmp_path / "r.tif", np.ones((2, 2, 2), np.int16), scales=([2, 3], [0, 1]))
    with rioxarray.open_rasterio(path) as array:
        assert measure(open_layer(Recipe("raster", "r"), array.sel(band=2)), points((1, 1))) == 4


def test_a_netcdf_variable_is_picked_by_name(tmp_path):
    write_raster(tmp_path / "r.tif", np.float32([[[1, 2], [3, 4]], [[5, 6], [7, 8]]]))
    rasterio.shutil.copy(tmp_path / "r.tif", tmp_path / "r.nc", driver="netCDF")
    with pytest.raises(WealdError, match="'Band1', 'Band2'"):
        open_layer(Recipe("raster", "r", str(tmp_path / "r.nc"), "Band3"))
    layer = open_layer(Recipe("raster", "r", str(tmp_path / "r.nc"), "Band2"))
    assert measure(layer, points((1.5, 0.5))) == 6


def test_a_web_service_is_never_called(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/"
        service = f"<GDAL_WMTS><GetCapabilitiesUrl>{address}</GetCapabilitiesUrl></GDAL_WMTS>"
        (tmp_path / "service.xml").write_text(service)
        with rasterio.Env(GDAL_HTTP_TIMEOUT=1), pytest.raises(WealdError, match="Cannot read"):
            open_layer(Recipe("raster", "r", str(tmp_path / "service.xml")))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
