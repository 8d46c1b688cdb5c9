import geopandas
import numpy as np
import pandas as pd
import pyproj
import pytest
import shapely
from shapely import LineString, Point, box

from tests.variables.landscapes import UTM, blobs, distance_layer, in_cells, measure, overlay_layer
from weald.errors import WealdError
from weald.variables.layers import Recipe, open_layer

DEGREES = "EPSG:4326"
GEOD = pyproj.Geod(ellps="WGS84")
UTM_SCALE = 0.9996  # On the central meridian, where the test landscapes lie.


def test_the_nearest_on_the_ground_is_not_the_nearest_in_degrees():
    layer = distance_layer([Point(1.5, 60), Point(0, 61), Point(-179.5, 0)], DEGREES)
    found = measure(layer, [Point(0, 60), Point(179.5, 0), None], DEGREES)
    np.testing.assert_allclose(found / 1000, [83.7, 111.3, np.nan], atol=0.05)


@pytest.mark.parametrize("count", [1, 8, 400])
def test_world_wide_distances_match_geodesics(count):
    random = np.random.default_rng(count)
    targets, places = (random.uniform([-180, -90], [180, 90], (n, 2)) for n in (count, 300))
    pairs = [np.repeat(axis, count) for axis in places.T] + [np.tile(a, 300) for a in targets.T]
    expected = GEOD.inv(*pairs)[2].reshape(300, count).min(axis=1)
    layer = distance_layer(shapely.points(targets), DEGREES)
    found = measure(layer, shapely.points(places), DEGREES)
    np.testing.assert_allclose(found, expected, rtol=1e-3 if count == 8 else 1e-6)


@pytest.mark.parametrize("crs", ["EPSG:3857", "EPSG:2227", "EPSG:32610", "EPSG:4269"])
def test_distances_are_metres_in_any_crs(crs):
    ends = geopandas.GeoSeries([Point(-122, 37), Point(-121.9, 37.1)], crs=DEGREES).to_crs(crs)
    expected = GEOD.inv(-122, 37, -121.9, 37.1)[2]
    assert measure(distance_layer([ends[0]], crs), [ends[1]], crs) == pytest.approx(expected)


def test_long_edges_follow_their_own_crs():
    parallel = distance_layer([LineString([(0, 60), (90, 60)])], DEGREES)
    places = [Point(45, 61), Point(33.3, 60), LineString([(10, 58), (80, 58)])]
    expected = [GEOD.inv(0, 60, 0, latitude)[2] for latitude in (61, 60, 58)]
    found = measure(parallel, places, DEGREES)
    np.testing.assert_allclose(found, expected, atol=0.3)
    assert found[1] == 0


def test_the_date_line_is_no_barrier():
    cable = distance_layer([LineString([(179, 0), (-179, 0)])], DEGREES)
    places = [Point(180, 1), Point(0, 0), LineString([(-179.5, -1), (-179.5, 1)])]
    found = measure(cable, places, DEGREES)
    assert found[0] == pytest.approx(GEOD.inv(0, 0, 0, 1)[2], abs=0.2)
    assert found[1] > 19e6
    assert found[2] == 0
    fiji = geopandas.GeoSeries([box(179.9, -17, 180.1, -16.9)], crs=DEGREES).to_crs("EPSG:32760")
    islands = [Point(-179.95, -16.95), Point(100, -16.95)]
    near, far = (measure(distance_layer([at], DEGREES), fiji, fiji.crs)[0] for at in islands)
    assert near == 0
    assert far > 8e6


def some_geometries(kind, random):
    if kind == "points":
        return shapely.points(random.uniform(0, 100, (40, 2)))
    if kind == "multipoints":
        return shapely.multipoints(random.uniform(0, 100, (15, 3, 2)))
    if kind == "lines":
        walks = random.normal(0, 5, (15, 4, 2)).cumsum(axis=1)
        return shapely.linestrings(walks + random.uniform(0, 100, (15, 1, 2)))
    return np.concatenate([blobs(random, 9, 100, 4), blobs(random, 3, 100, 25)])


@pytest.mark.parametrize("origins", ["points", "multipoints", "lines", "polygons"])
@pytest.mark.parametrize("targets", ["points", "lines", "polygons"])
def test_the_shortest_separation_matches_shapely(origins, targets):
    random = np.random.default_rng(5)
    ours, theirs = (in_cells(some_geometries(kind, random)) for kind in (origins, targets))
    expected = shapely.distance(ours[:, None], theirs).min(axis=1)
    on_a_plane = measure(distance_layer(theirs, None), ours, None)
    np.testing.assert_allclose(on_a_plane, expected, atol=1e-6)
    in_degrees = geopandas.GeoSeries(ours, crs=UTM).to_crs(DEGREES)
    found = measure(distance_layer(theirs), in_degrees, DEGREES)
    np.testing.assert_allclose(found, expected / UTM_SCALE, atol=0.1)
    np.testing.assert_array_equal(found == 0, expected == 0)


def test_the_coastline_matches_a_search_of_all_its_points(shared_data):
    path = shared_data / "spatial" / "california_housing" / "ne_50m_coastline.json"
    near = geopandas.read_file(path).clip_by_rect(-130, 25, -108, 48).segmentize(0.002)
    x, y = near.get_coordinates().to_numpy().T
    places = np.random.default_rng(6).uniform([-124, 33], [-115, 42], (10, 2))
    expected = [GEOD.inv(x * 0 + a, y * 0 + b, x, y)[2].min() for a, b in places]
    layer = open_layer(Recipe("distance", "coast", str(path)))
    np.testing.assert_allclose(measure(layer, shapely.points(places), DEGREES), expected, atol=2)


def test_unusable_vector_layers_are_explained():
    with pytest.raises(WealdError, match="no features"):
        distance_layer([None, Point()])
    with pytest.raises(WealdError, match="no polygons"):
        overlay_layer([Point(0, 0)], ["a"])
    with pytest.raises(WealdError, match="xy='towns=X,Y'"):
        open_layer(Recipe("distance", "towns"), pd.DataFrame({"x": [1], "y": [2]}))


def test_an_overlay_takes_the_first_polygon_that_holds_a_point():
    random = np.random.default_rng(7)
    polygons = np.concatenate([blobs(random, 80, 100, 9), [box(10, 10, 20, 20)]])
    corners = shapely.get_coordinates(polygons)[::7]
    xy = np.concatenate([random.uniform(0, 100, (3000, 2)), corners, [[10, 13], [15, 20]]])
    holds = shapely.intersects_xy(polygons[:, None], *xy.T)
    expected = np.where(holds.any(axis=0), holds.argmax(axis=0), np.nan)
    found = measure(overlay_layer(polygons, np.arange(81)), shapely.points(xy))
    np.testing.assert_array_equal(found, expected)


def test_an_overlay_gives_shapes_the_value_with_the_largest_share():
    strips = in_cells(shapely.box([0, 3, 7, 10], 0, [3, 7, 10, 12], 1))
    layer = overlay_layer(strips, ["clay", "sand", "clay", None])
    shapes = [
        box(0, 0, 10, 1),
        LineString([(2, 0.5), (6, 0.5)]),
        shapely.MultiPoint([(1, 0.5), (4, 0.5), (5, 0.5)]),
        Point(11, 0.5),
        box(0, 5, 1, 6),
    ]
    in_degrees = geopandas.GeoSeries(in_cells(shapes), crs=UTM).to_crs(DEGREES)
    assert measure(layer, in_degrees, DEGREES).tolist() == ["clay", "sand", "sand", None, None]
    assert layer.categorical == {"zone"}


@pytest.mark.parametrize(
    "values",
    [
        pd.array([3, None], "Int64"),
        pd.array([True, None], "boolean"),
        pd.array([2**60 + 1, None], "Int64"),
        pd.Categorical(["00420", None]),
        pd.to_datetime(["2024-01-31", None]),
    ],
)
def test_an_overlay_takes_any_type_of_field(values):
    layer = overlay_layer([box(0, 0, 1, 1), box(1, 0, 2, 1)], values)
    found = measure(layer, [Point(0.5, 0.5), box(0, 0, 1.2, 1), Point(1.5, 0.5), Point(9, 9)])
    assert found[0] == found[1] == values[0]
    assert pd.isna(found[2:]).all()
