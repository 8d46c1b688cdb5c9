import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import rioxarray
import xarray

import weald

pytestmark = pytest.mark.filterwarnings("ignore:.* were skipped", "ignore:Use `@`")

BOUNDS = 504_000, 4_993_000, 507_000, 4_996_000


@pytest.fixture
def computing_nothing():
    def refuse(*_, **__):
        raise AssertionError("computed too soon")

    return lambda: dask.config.set(scheduler=refuse)


def test_a_dataframe_keeps_its_index(client, farms, computing_nothing):
    rows = farms.set_axis(farms.index * 2)[["soil", "rain"]]
    forest = weald.RandomForestClassifier(5).fit(rows, farms.kind)
    table = dd.from_pandas(rows, npartitions=4)
    table, rows = table.query("index > 2000"), rows.query("index > 2000")  # One is now empty.
    with computing_nothing():
        lazy = forest.predict(table), forest.predict_proba(table)
    expected = forest.predict(rows), forest.predict_proba(rows)
    forest.fit(rows, rows.rain > 0.5)  # The results are those of the forest as it was.
    labels, shares = dask.compute(*lazy, scheduler=client)
    assert labels.index.equals(rows.index) and shares.index.equals(rows.index)
    assert list(shares.columns) == ["dry", "heavy", "light"]
    assert labels.tolist() == expected[0].tolist()
    assert np.array_equal(shares, expected[1])
    with pytest.raises(weald.WealdError, match="lacks columns"):
        forest.predict(table[["soil"]])


def test_an_array_in_any_chunks(client, computing_nothing):
    rows = np.random.default_rng(0).random((500, 4))
    forest = weald.RandomForestRegressor(20, quantiles=True).fit(rows, rows.sum(axis=1))
    array = da.from_array(rows, chunks=(150, 3))
    for method, arguments in [
        (forest.predict, ()),
        (forest.predict_quantiles, ([0.1, 0.5, 0.9],)),
        (forest.predict_interval, (0.8,)),
    ]:
        with computing_nothing():
            lazy = method(array, *arguments)
        expected = method(rows, *arguments)
        assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
        assert np.array_equal(lazy.compute(scheduler=client), expected)
    unknown = forest.predict(array[array[:, 0] > 0.5])
    assert np.array_equal(unknown.compute(), forest.predict(rows[rows[:, 0] > 0.5]))


def test_features_with_layers(client, model, computing_nothing):
    places = pd.DataFrame({"x": np.linspace(500_100, 514_000, 40), "y": 4_998_000.0})
    options = {"xy": "x,y", "crs": "EPSG:32631", "probabilities": True}
    with computing_nothing():
        lazy = model.predict_features(dd.from_pandas(places, npartitions=4), **options)
    with pytest.warns(weald.WealdWarning, match="3 of 40 rows were skipped"):
        expected = model.predict_features(places, **options)
    found = lazy.compute(scheduler=client)
    pd.testing.assert_frame_equal(pd.DataFrame(found), pd.DataFrame(expected))
    assert found.dtypes.equals(lazy.dtypes)


def test_training_points_to_the_estimators(farms):
    with pytest.raises(weald.WealdError, match="estimator's fit"):
        weald.train(dd.from_pandas(farms, npartitions=2), "harvest")


@pytest.mark.parametrize("grid", [{}, {"bounds": BOUNDS}, {"bounds": BOUNDS, "cell_size": 25}])
def test_a_chunked_raster_gives_a_chunked_map(client, model, land, computing_nothing, grid):
    image = rioxarray.open_rasterio(land / "image.tif", chunks={"y": 512, "x": 512}, lock=False)
    with computing_nothing():
        lazy = model.predict_raster(rasters={"image": image}, probabilities=True, **grid)
    expected = model.predict_raster(probabilities=True, **grid)
    assert all(band.chunks for band in lazy.values())
    assert (lazy.rio.crs, lazy.rio.transform()) == (image.rio.crs, expected.rio.transform())
    assert lazy.PREDICTED.attrs == expected.PREDICTED.attrs
    xarray.testing.assert_equal(lazy.compute(scheduler=client), expected)


def test_a_chunked_raster_keeps_its_own_axes(model, land):
    image = rioxarray.open_rasterio(land / "image.tif", chunks=300)[:, 600:200:-1, :500]
    image = image.rename(x="easting", y="northing")
    lazy = model.predict_raster(rasters={"image": image})
    assert lazy.easting.equals(image.easting) and lazy.northing.equals(image.northing)
    assert lazy.rio.crs == image.rio.crs
    assert np.array_equal(lazy, model.predict_raster()[600:200:-1, :500])


def test_workers_write_a_map_of_a_chunked_raster(client, model, land, tmp_path):
    image = rioxarray.open_rasterio(land / "image.tif", chunks=512, lock=False)
    model.predict_raster(tmp_path / "map.tif", rasters={"image": image}, client=client)
    with rioxarray.open_rasterio(tmp_path / "map.tif") as written:
        assert np.array_equal(written[0], model.predict_raster())
