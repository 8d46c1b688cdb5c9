"""The cells that training polygons become, and the grid that such a model maps on."""

import numpy as np
import pytest
import shapely
from geopandas import GeoDataFrame

import weald
from tests.data.rasters.scenes import IMAGE, heard, train, write
from tests.variables.landscapes import NORTH, UTM, WEST, in_cells, north_up
from weald.errors import WealdError


def polygons(labels, *boxes):
    shapes = in_cells(shapely.box(*np.transpose(boxes)))
    return GeoDataFrame({"cover": labels}, geometry=shapes, crs=UTM)


@pytest.fixture
def rasters(tmp_path):
    rain = write(tmp_path / "rain.tif", np.float32([[1, 2], [3, 4]]), transform=north_up(600))
    return [rain, write(tmp_path / "image.tif", IMAGE[:2])]


FIELDS = polygons(
    ["a", "b", "a", "b"], (1, 1, 4, 4), (22, 2, 25, 5), (30.1, 30.1, 30.3, 30.3), (3, 33, 6, 35)
)


def grid_of(model, **options):
    cells = model.predict_raster(**options)
    return cells.rio.transform(), cells.shape


def test_polygons_become_cells_of_the_finest_raster_and_map_there(rasters, tmp_path):
    samples = train(rasters, FIELDS, tmp_path / "run").trained_features
    assert len(samples) == 9 + 9 + 1 + 6
    assert shapely.contains(
        FIELDS.geometry.values[samples["POLYGON_ROW"] - 1], samples.geometry
    ).all()
    model = weald.load(tmp_path / "run" / "model.weald")
    with heard() as said:
        assert grid_of(model) == (north_up(), (40, 40))
    assert not said
    finer = write(
        tmp_path / "finer.tif", IMAGE[:2].repeat(2, 1).repeat(2, 2), transform=north_up(15)
    )
    assert grid_of(model, rasters={"image": finer}) == (north_up(), (40, 40))


@pytest.mark.parametrize(("east", "expected"), [(300, 300), (100_007, 100_007), (310, 300)])
def test_another_scene_is_mapped_whole(rasters, tmp_path, east, expected):
    scene = write(tmp_path / "next.tif", IMAGE[:2], transform=north_up(west=WEST + east))
    found = grid_of(train(rasters[1], FIELDS), rasters={"image": scene})
    assert found == (north_up(west=WEST + expected), (40, 40))


def test_like_and_cell_size_choose_the_cells(rasters, tmp_path):
    model = train(rasters, FIELDS, like=rasters[0])
    assert {*model.trained_features.geometry.x} == {WEST + 300, WEST + 900}
    with pytest.warns(weald.WealdWarning, match=r"20 times as wide as those of .*image.*like="):
        assert grid_of(model) == (north_up(600), (2, 2))
    template = north_up(45, WEST + 10, NORTH - 10)
    like = write(tmp_path / "like.tif", IMAGE[0, :9, :9], transform=template)
    train(rasters, FIELDS, tmp_path / "run", like=like)
    like.unlink()
    assert grid_of(weald.load(tmp_path / "run" / "model.weald")) == (template, (9, 9))
    assert grid_of(train(rasters, FIELDS, cell_size=60)) == (north_up(60), (20, 20))
    with pytest.raises(WealdError, match="not turned into cells"):
        train(rasters, like=rasters[0])


def test_a_map_far_coarser_than_a_raster_says_so(rasters):
    model = train(rasters)
    with pytest.warns(weald.WealdWarning, match="like="):
        model.predict_raster()
    with heard() as said:
        model.predict_raster(like=rasters[0])
    assert not said


def test_an_image_inside_one_coarse_cell(rasters, tmp_path):
    rain = write(tmp_path / "rain.tif", np.float32([[1, 2], [3, 4]]), transform=north_up(9000))
    assert grid_of(train([rain, rasters[1]], FIELDS)) == (north_up(), (40, 40))


def test_cells_with_two_labels_are_left_out_and_shared_ones_count_once(rasters):
    labels = ["water", "forest", "water", "forest"]
    data = polygons(labels, (30, 30, 33, 33), (0, 0, 10, 10), (2, 2, 6, 6), (8, 0, 12, 10))
    with pytest.warns(weald.WealdWarning, match=r"16 cells .* rows 2 \(forest\), 3 \(water\)\."):
        samples = train(rasters, data).trained_features
    assert samples["POLYGON_ROW"].value_counts().to_dict() == {1: 9, 2: 84, 4: 20}
    assert not samples.geometry.duplicated().any()
