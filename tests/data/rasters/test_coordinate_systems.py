"""Placeholders for a CRS, other planets, and datums whose grid is not installed."""

import numpy as np
import pyproj
import pytest
import shapely
from geopandas import GeoDataFrame

import weald
from tests.data.rasters.scenes import IMAGE, heard, plots, train, write
from tests.variables.landscapes import UTM, distance_layer, in_cells, measure, north_up


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("r.gpkg", {"driver": "GPKG", "crs": None}),
        ("r.img", {"driver": "ENVI", "crs": None}),
        ("r.tif", {"crs": 'LOCAL_CS["unnamed",UNIT["metre",1]]'}),
    ],
)
def test_a_placeholder_is_no_crs(tmp_path, name, options):
    path = write(tmp_path / name, IMAGE[0], **options)
    with pytest.raises(weald.WealdError, match="No CRS is declared"):
        train(path)
    model = train(path, crs=UTM)
    assert model.trained_features["r"].tolist() == IMAGE[0].ravel()[plots()["cell"]].tolist()
    assert model.predict_raster().rio.crs == UTM


@pytest.mark.parametrize("crs", ["IAU_2015:49900", "ESRI:104905", "IAU_2015:30100"])
def test_distances_on_other_bodies_are_their_geodesics(crs):
    x, y = np.random.default_rng(0).uniform(-1, 1, (2, 50)) * np.geomspace(0.01, 80, 50)
    found = measure(distance_layer([shapely.Point(0, 20)], crs), shapely.points(x, y + 9), crs)
    expected = pyproj.CRS(crs).get_geod().inv(x, y + 9, 0 * x, 0 * x + 20)[2]
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_a_whole_job_on_mars(tmp_path):
    crs = "IAU_2015:49910"
    data = plots().set_crs(crs, allow_override=True).to_crs("IAU_2015:49900")
    path = write(tmp_path / "dem.tif", IMAGE[0], crs=crs)
    model = train(path, data, tmp_path / "run", distances={"crater": data[:2]})
    assert model.diagnostics.spatial_validation["accuracy"] > 0.9
    assert model.predict_raster(tmp_path / "map.tif").predicted == IMAGE[0].size


@pytest.mark.parametrize(
    ("crs", "west", "north", "warns"),
    [(4608, -80, 45, True), (4269, -80, 45, False), (4277, -2, 53, False)],
)
def test_a_missing_datum_grid_gets_a_warning(tmp_path, crs, west, north, warns):
    transform = north_up(0.01, west, north)
    path = write(tmp_path / "r.tif", IMAGE[0], transform=transform, crs="EPSG:4326")
    cells = np.random.default_rng(0).uniform(5, 35, (50, 2))
    places = in_cells(shapely.points(cells), transform)
    data = GeoDataFrame({"cover": cells[:, 0]}, geometry=places, crs=crs)
    with heard() as said:
        train(path, data).predict_features(data)
    assert len(said) == 2 * warns
    assert all("off by 100 m or more" in text and ".tif is not installed" in text for text in said)
