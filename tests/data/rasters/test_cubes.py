"""NetCDF, Zarr and xarray objects, against xarray's own reading."""

import json
import pickle

import geopandas
import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
import rioxarray
import shapely
import xarray
from hypothesis import given, settings
from hypothesis import strategies as st

import weald
from tests.data.rasters.scenes import IMAGE, floats, heard, write
from tests.variables.landscapes import UTM, measure
from weald.data.rasters import cubes, unpacking
from weald.data.rasters.reading import open_raster
from weald.errors import WealdError
from weald.variables.layers import Recipe, open_layer

EAST, NORTH = {"units": "degrees_east"}, {"units": "degrees_north"}
MONTHS = pd.date_range("1999-01-01", periods=3, freq="MS")


def cube(values=None, lon=None, lat=None, **attributes):
    values = np.random.default_rng(0).random((3, 4, 5)) if values is None else values
    lon = 10.25 + np.arange(values.shape[2]) / 2 if lon is None else lon
    lat = 40.25 + np.arange(values.shape[1]) / 2 if lat is None else lat
    axes = {"time": MONTHS, "down": ("down", lat, NORTH), "across": ("across", lon, EAST)}
    return xarray.DataArray(values, axes, list(axes), "rain", attributes)


def save(data, path, form="NETCDF4", **options):
    if form.startswith("zarr"):
        data.to_zarr(path, zarr_format=int(form[-1]), consolidated=False, **options)
    else:
        data.to_netcdf(path, format=form, **options)
    return path


def sites(west=10, south=40, width=2.5, height=2, count=60):
    x, y = np.random.default_rng(2).uniform(0.01, 0.99, (2, count))
    places = shapely.points(west + width * x, south + height * y)
    return geopandas.GeoDataFrame({"crop": x + y}, geometry=places, crs=4326)


@settings(max_examples=40)
@given(
    form=st.sampled_from(["NETCDF4", "NETCDF3_CLASSIC", "zarr2", "zarr3"]),
    dtype=st.sampled_from(["int8", "int16", "int32", "float32", "float64"]),
    markers=st.sets(st.sampled_from(["_FillValue", "missing_value"])),
    is_packed=st.booleans(),
    is_unsigned=st.booleans(),
    order=st.permutations(["time", "down", "across"]),
    flips=st.sets(st.sampled_from(["down", "across"])),
)
@pytest.mark.filterwarnings("ignore")
def test_values_are_xarrays(
    tmp_path_factory, form, dtype, markers, is_packed, is_unsigned, order, flips
):
    values = np.random.default_rng(0).choice(np.array([-99, -7, 0, 3, 120], dtype), (3, 4, 5))
    attributes = {key: values.dtype.type(-99 if key[0] == "_" else 120) for key in markers}
    attributes |= {"scale_factor": 0.25, "add_offset": 3.0} if is_packed else {}
    attributes |= {"_Unsigned": "true"} if is_unsigned and dtype == "int8" else {}
    data = cube(values, **attributes).isel({name: slice(None, None, -1) for name in flips})
    path = save(data.transpose(*order).to_dataset(), tmp_path_factory.mktemp("c") / "c.nc", form)
    places = sites().geometry
    at = {"across": xarray.DataArray(places.x.values), "down": xarray.DataArray(places.y.values)}
    with xarray.open_dataset(path, engine="zarr" if path.is_dir() else "netcdf4") as opened:
        expected = opened["rain"].sel(at, method="nearest").transpose("time", ...)
        layers = [
            open_layer(Recipe("raster", "r", str(path))),
            open_layer(Recipe("raster", "r"), opened["rain"]),
        ]
        for layer in [*layers, pickle.loads(pickle.dumps(layers[0]))]:
            np.testing.assert_allclose(measure(layer, places, 4326), expected, rtol=1e-6)
    assert layers[0].grid.transform == (0.5, 0, 10, 0, -0.5, 42)
    assert layers[0].descriptions == {"r_1": "1999-01-01", "r_2": "1999-02-01", "r_3": "1999-03-01"}


def test_a_file_that_is_stored_longitude_first(shared_data):
    path = shared_data / "files" / "3B42_Daily.19991231.7.test.nc"
    with xarray.open_dataset(path) as opened:
        table = opened["precipitation"].to_dataframe().reset_index()
    layer = open_layer(Recipe("raster", "r", str(path)))
    found = measure(layer, shapely.points(table[["lon", "lat"]]), 4326)
    np.testing.assert_array_equal(found, table["precipitation"])


def test_variables_name_their_layers(shared_data, tmp_path):
    path, data = shared_data / "files" / "bcsd_obs_1999.nc", sites(-83, 35, 3, 1.5)
    names = [f"{name}_{month}" for name in ("pr", "tas") for month in range(1, 13)]
    for rasters in (path, [f"{path}::pr", f"{path}::tas"]):
        model = weald.train(data, "crop", rasters=rasters, trees=3)
        assert model.variables == names
    assert "tas_7 (1999-07-31)" in model.describe()
    july = weald.train(data, "crop", rasters=f"{path}::tas::7", trees=3)
    np.testing.assert_array_equal(july.trained_features["tas"], model.trained_features["tas_7"])
    july.save(tmp_path / "july.weald")
    xarray.testing.assert_equal(
        weald.load(tmp_path / "july.weald").predict_raster(),
        july.predict_raster(rasters={"tas": f"{path}::tas::1999-07-31"}),
    )
    rain = weald.train(data, "crop", rasters=f"{path}::pr", exclude="pr_2", trees=3)
    xarray.testing.assert_equal(rain.predict_raster(rasters=path), rain.predict_raster())


def test_a_lone_variable_keeps_its_stem_and_needs_no_crs_beside_a_plain_table(tmp_path):
    path, data = save(cube().to_dataset(), tmp_path / "wet.zarr", "zarr3"), sites()
    table = pd.DataFrame({"x": data.geometry.x, "y": data.geometry.y, "crop": data["crop"]})
    table[:2].to_csv(tmp_path / "wells.csv")
    for source in (path, f"{path}::rain"):
        model = weald.train(
            table, "crop", rasters=source, distances=tmp_path / "wells.csv", xy="x,y", trees=3
        )
        assert model.variables == ["wet_1", "wet_2", "wet_3", "wells"]
    cells = model.predict_raster()
    centres = cells.to_dataframe().reset_index()
    found = model.predict_features(centres[["x", "y"]])["PREDICTED"]
    np.testing.assert_allclose(found, centres["PREDICTED"], rtol=1e-6)
    projected = weald.train(data.to_crs(UTM), "crop", rasters=path, crs=UTM, trees=3)
    np.testing.assert_array_equal(
        projected.trained_features["wet_1"], model.trained_features["wet_1"]
    )


def test_coordinates_that_are_no_regular_grid_are_refused(tmp_path):
    uneven = save(cube(lat=[0, 1, 2, 7]).to_dataset(), tmp_path / "uneven.nc")
    with pytest.raises(WealdError, match="not evenly spaced"):
        open_raster(uneven)
    rows, columns = np.indices((4, 5))
    axes = {"lat": (("y", "x"), rows + columns / 3, NORTH), "y": rows[:, 0], "x": columns[0]}
    curved = xarray.Dataset({"rain": (("y", "x"), rows)}, axes)
    with pytest.raises(WealdError, match="regular grid"):
        open_raster(save(curved, tmp_path / "curved.nc"))


def test_groups_kilometres_valid_ranges_and_flags(tmp_path):
    axes = {
        name: (name, [at + 0.5, at + 1.5], {"units": "km"})
        for name, at in (("y", 4999), ("x", 500))
    }
    flags = {"flag_values": np.int16([1, 2]), "flag_meanings": "crop open_water"}
    codes = xarray.DataArray(np.int16([[1, 2], [9, 1]]), axes, list(axes), "cover", flags)
    data = codes.assign_attrs(valid_range=np.int16([1, 2])).rio.write_crs(UTM).to_dataset()
    source = f"{save(data, tmp_path / 'c.nc', group='maps')}::maps/cover"
    np.testing.assert_array_equal(floats(source), [[[np.nan, 1], [1, 2]]])
    raster = open_raster(source)
    assert raster.transform == (1000, 0, 500_000, 0, -1000, 5_001_000)
    assert raster.facts[0].classes == {1: "crop", 2: "open_water"}


def test_huge_chunks_give_the_same_values(tmp_path, monkeypatch):
    monkeypatch.setattr(unpacking, "_LARGEST_BLOCK", 5)
    for chunks in [(1, 4, 5), (3, 3, 4)]:
        path = tmp_path / f"{chunks[0]}.nc"
        save(cube().to_dataset(), path, encoding={"rain": {"chunksizes": chunks}})
        np.testing.assert_array_equal(floats(path), cube()[:, ::-1])


def test_a_pickled_zarr_array_is_never_read(tmp_path):
    path = save(cube().to_dataset(), tmp_path / "c.zarr", "zarr2")
    header = path / "across" / ".zarray"
    header.write_text(json.dumps(json.loads(header.read_text()) | {"filters": [{"id": "pickle"}]}))
    with pytest.raises(WealdError, match="could run code"):
        open_raster(path)


def test_without_xarray_the_remedy_is_named(tmp_path, monkeypatch):
    path = save(cube().to_dataset(), tmp_path / "c.nc")
    monkeypatch.setattr(cubes, "find_spec", lambda name: None)
    with pytest.raises(WealdError, match=r"c\.nc, install 'weald\[xarray\]'"):
        weald.train(sites(), "crop", rasters=path)


def test_a_computed_array_is_taken_as_it_stands(tmp_path):
    scales = [2.75e-5] * 2, [-0.2] * 2
    path = write(tmp_path / "r.tif", IMAGE[:2], ["red", "nir"], nodata=0, scales=scales)
    with rioxarray.open_rasterio(path) as image:
        red, nir = (image.sel(band=band).astype(float) for band in (1, 2))
        ndvi = (nir - red) / (nir + red)
        for computed in (ndvi, (nir > red).astype("uint16"), image[0].copy(data=ndvi.values)):
            computed.attrs = image.attrs
            np.testing.assert_array_equal(floats(computed)[0], computed)
        np.testing.assert_array_equal(floats(image[::-1]), floats(path)[::-1])
        assert [each.description for each in open_raster(image[::-1]).facts] == ["nir", "red"]
    marked = ndvi.where(ndvi > 0, -9999).drop_attrs().rio.write_nodata(-9999)
    np.testing.assert_array_equal(floats(marked)[0], ndvi.where(ndvi > 0))


def test_a_class_map_in_a_rotated_pole_keeps_its_crs_and_its_legend(tmp_path):
    pole = {"grid_north_pole_latitude": 39.25, "grid_north_pole_longitude": -162.0}
    pole["grid_mapping_name"] = "rotated_latitude_longitude"
    data = cube(grid_mapping="pole").to_dataset().assign(pole=((), 0, pole))
    data["across"].attrs, data["down"].attrs = (
        {"standard_name": f"grid_{name}"} for name in ("longitude", "latitude")
    )
    crs = pyproj.CRS.from_cf(pole)
    plots = sites().set_crs(crs, allow_override=True).to_crs(4326)
    plots["crop"] = np.where(plots["crop"] > 1, "wheat", "oats")
    with heard():
        model = weald.train(plots, "crop", rasters=save(data, tmp_path / "c.nc"), trees=3)
    model.predict_raster(tmp_path / "map.tif")
    with rasterio.open(tmp_path / "map.tif") as written:
        assert crs.equals(written.crs.to_wkt(version="WKT2_2019"), ignore_axis_order=True)
    assert "<F>wheat</F>" in (tmp_path / "map.tif.aux.xml").read_text()
