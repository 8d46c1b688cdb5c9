"""--smooth, --min-cells and the mapped areas, against whole-array references."""

import numpy as np
import pytest
import rasterio
import rasterio.features
import rioxarray
from numpy.lib.stride_tricks import sliding_window_view
from rio_cogeo import cog_validate

import weald
from tests.assessment.maps import points_at, write_map
from weald.mapping import job, mosaic
from weald.mapping.store import TileStore

SHAPE = 150, 140
BLOCKS = {"tiled": True, "blockxsize": 16, "blockysize": 16}

pytestmark = pytest.mark.filterwarnings(
    "ignore:.* were skipped", "ignore:.*nanmean", "ignore:Mean of"
)


@pytest.fixture(scope="module")
def land(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("land"), np.random.default_rng(0)
    slope = np.indices(SHAPE).sum(axis=0) / 100
    image = (slope + random.normal(0, 0.4, (2, *SHAPE))).astype(np.float32)
    rows, columns = random.integers(0, 140, (2, 300))
    values = slope[rows, columns]
    points = points_at(
        rows, columns, cover=np.array([-5, 3, 300])[values.astype(int)], depth=values
    )
    image[:, random.random(SHAPE) < 0.03] = image[:, 60:70, 50:90] = np.nan
    path = write_map(folder / "image.tif", image, **BLOCKS)
    write_map(folder / "mask.tif", (np.indices(SHAPE)[1] % 64 != 63).astype(np.uint8))
    options = {"rasters": path, "trees": 7, "folds": 2}
    classes = weald.train(points, "cover", task="classification", **options)
    classes.save(folder / "classes.weald")
    return folder, weald.load(folder / "classes.weald"), weald.train(points, "depth", **options)


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(job, "_TILE_CELLS", 64 * 64)
    monkeypatch.setattr(mosaic, "_SHORTEST_SIDE", 64)


def read(path):
    with rasterio.open(path) as raster:
        return raster.read()


def means(bands, side):
    reach = side // 2
    padded = np.pad(bands.astype(float), [(0, 0), *[(reach, reach)] * 2], constant_values=np.nan)
    found = np.nanmean(sliding_window_view(padded, (side, side), (1, 2)), axis=(3, 4))
    return np.where(np.isnan(bands), np.nan, found)


@pytest.mark.parametrize("side", [3, 7])
def test_classes_follow_the_mean_probability(land, tmp_path, small_tiles, side):
    folder, model, _ = land
    options = {"probabilities": True, "explain": True, "mask": folder / "mask.tif"}
    plain = model.predict_raster(tmp_path / "a.tif", **options)
    smooth = model.predict_raster(tmp_path / "b.tif", smooth=side, **options)
    probabilities = read(tmp_path / "b_probabilities.tif")
    expected = means(read(tmp_path / "a_probabilities.tif"), side)
    np.testing.assert_allclose(probabilities, expected, atol=1e-7)
    known, (codes,) = ~np.isnan(expected[0]), read(tmp_path / "b.tif")
    assert (codes[known] == np.take(model.classes, probabilities.argmax(axis=0))[known]).all()
    assert (codes[~known] == -32768).all()
    assert read(tmp_path / "a_why.tif").tobytes() == read(tmp_path / "b_why.tif").tobytes()
    figures = [(each.total, each.predicted, each.masked, each.gaps) for each in (plain, smooth)]
    assert figures[0] == figures[1]
    cells = np.unique(codes[known], return_counts=True)[1]
    assert [each.hectares for each in smooth.areas] == pytest.approx(cells * 0.09)


def test_numbers_become_their_mean(land, tmp_path, small_tiles):
    land[2].predict_raster(tmp_path / "a.tif")
    assert land[2].predict_raster(tmp_path / "b.tif", smooth=5).areas == []
    np.testing.assert_allclose(read(tmp_path / "b.tif"), means(read(tmp_path / "a.tif"), 5), 1e-6)


def test_the_bits_are_the_same_in_tiles_mosaics_and_chunks(land, tmp_path, request):
    folder, model, _ = land
    options = {
        "smooth": 5,
        "probabilities": True,
        "bounds": (300_090, 1_495_560, 304_140, 1_499_940),
    }

    def written(name, **more):
        path = tmp_path / name
        model.predict_raster(path, **options, **more)
        return read(path).tobytes(), read(path.with_stem(f"{path.stem}_probabilities")).tobytes()

    whole = written("whole.tif", threads=1)
    request.getfixturevalue("small_tiles")
    assert written("tiles.tif", threads=3) == written("mosaic.vrt") == whole
    with rioxarray.open_rasterio(folder / "image.tif", chunks={"y": 49, "x": 68}) as image:
        lazy = model.predict_raster(rasters={"image": image}, **options)
        assert lazy.PREDICTED.chunks is not None
        classes, *probabilities = (band.to_numpy() for band in lazy.compute().values())
        assert (classes.tobytes(), np.array(probabilities).tobytes()) == whole
        with pytest.raises(weald.WealdError, match="needs the whole map"):
            model.predict_raster(rasters={"image": image}, min_cells=5)


@pytest.mark.parametrize("suffix", [".tif", ".vrt"])
def test_small_patches_are_merged_as_gdal_merges_them(land, tmp_path, small_tiles, suffix):
    model = land[1]
    model.predict_raster(tmp_path / "a.tif", probabilities=True)
    summary = model.predict_raster(tmp_path / f"b{suffix}", probabilities=True, min_cells=30)
    (plain,), (sieved,) = read(tmp_path / "a.tif"), read(tmp_path / f"b{suffix}")
    assert np.array_equal(sieved, rasterio.features.sieve(plain, 30, mask=plain != -32768))
    assert np.array_equal(sieved == -32768, plain == -32768)
    assert np.mean(sieved != plain) > 0.05
    assert [each.cells for each in summary.areas] == [np.sum(sieved == c) for c in model.classes]
    before, after = (
        read(tmp_path / name) for name in ("a_probabilities.tif", f"b_probabilities{suffix}")
    )
    assert before.tobytes() == after.tobytes()
    assert cog_validate(tmp_path / ("b.tif" if suffix == ".tif" else "b_tiles/64-64.tif"))[0]


@pytest.mark.parametrize(
    ("interrupted", "resumes"), [({"smooth": 3}, True), ({"smooth": 5}, False)]
)
def test_a_map_resumes_only_with_the_same_smoothing(
    land, tmp_path, small_tiles, monkeypatch, interrupted, resumes
):
    model, saved, save = land[1], [], TileStore.save
    model.predict_raster(tmp_path / "whole.tif", smooth=3, min_cells=8)

    def stop_once(store, window, result):
        saved.append(window)
        if len(saved) == 4:
            raise KeyboardInterrupt
        save(store, window, result)

    monkeypatch.setattr(TileStore, "save", stop_once)
    with pytest.raises(KeyboardInterrupt):
        model.predict_raster(tmp_path / "map.tif", threads=1, **interrupted)
    model.predict_raster(tmp_path / "map.tif", smooth=3, min_cells=8)
    assert len(saved) == 4 + (6 if resumes else 9)
    assert np.array_equal(read(tmp_path / "map.tif"), read(tmp_path / "whole.tif"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"smooth": 4}, "odd number.*Give 3 or 5"),
        ({"min_cells": 0}, "a whole number from 1"),
    ],
)
def test_refusals(land, tmp_path, options, message):
    with pytest.raises(weald.WealdError, match=message):
        land[1].predict_raster(tmp_path / "map.tif", **options)
    with pytest.raises(weald.WealdError, match="is for classes"):
        land[2].predict_raster(tmp_path / "map.tif", min_cells=4)
    assert not list(tmp_path.iterdir())
