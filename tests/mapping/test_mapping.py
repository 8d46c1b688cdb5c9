import json
import os
import pickle
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from rio_cogeo import cog_validate
from scipy import ndimage

from tests.variables.derived.runs import derivation_of, measured
from tests.variables.landscapes import (
    NORTH,
    UTM,
    WEST,
    blobs,
    distance_layer,
    in_cells,
    north_up,
    overlay_layer,
    raster_layer,
    write_raster,
)
from weald.counts import Counts, SeenRanges
from weald.data.rasters.raster import Window
from weald.data.rasters.styles import MapFile, class_colours, class_map, read_classes
from weald.data.rasters.writing import encode_tile, write_cog, write_vrt
from weald.errors import WealdError
from weald.mapping.grid_choice import choose_grid
from weald.mapping.job import MapJob
from weald.mapping.masks import open_mask
from weald.mapping.stages import Sieve, Smoothing, TileStage
from weald.mapping.store import TileResult, TileStore
from weald.mapping.writing import write_map
from weald.variables.layers import Recipe, open_layer
from weald.variables.measuring import extract


@dataclass(frozen=True)
class SmallTiles(MapJob):
    tile_size: int | None = None

    def _tile_layout(self):
        return ((self.tile_size,) * 2, (0, 0)) if self.tile_size else super()._tile_layout()


def copy_values(values):
    return [np.column_stack(list(values.columns.values()))], Counts(predicted=values.size)


def read(path):
    with rasterio.open(path) as raster:
        return raster.read()


def map_of(layer, output, compute=copy_values, fingerprint="model", executor=None, **options):
    output = MapFile(output) if isinstance(output, Path) else output
    job = SmallTiles([layer], choose_grid([layer]), [output], compute, **options)
    return write_map(job, 1, fingerprint, True, executor)


def some_raster(path, random):
    """A raster on one of several related and unrelated grids over the same square kilometre."""
    size = random.choice([30, 30, 60, 15, 22.7])
    west, north = np.array([WEST, NORTH]) + random.choice([0, 30, -60, 11.3]) * np.array([1, -1])
    crs, transform = [
        (UTM, north_up(size, west, north)),
        (UTM, north_up(size, west, north)),
        (UTM, rasterio.Affine(size, 0, west, 0, size, north - 900)),
        (UTM, rasterio.Affine(0.96 * size, 0.28 * size, west, 0.28 * size, -0.96 * size, north)),
        ("EPSG:4326", north_up(size / 1e5, 14.999, 45.154)),
    ][random.integers(5)]
    shape = random.integers(1, 3), *random.integers(800 // size, 1200 // size, 2)
    cells = random.uniform(0, 40, shape).astype(random.choice(["uint8", "int32", "float32"]))
    cells[random.random(shape) < 0.03] = 99
    scales = ([0.1] * shape[0], [5] * shape[0]) if random.random() < 0.3 else None
    blocks = {"tiled": True, "blockxsize": 16, "blockysize": 16} if random.random() < 0.5 else {}
    options = {"crs": crs, "nodata": 99, "scales": scales, **blocks}
    return raster_layer(path, cells, transform, random.random() < 0.3, **options)


@given(
    seed=st.integers(0, 10**6),
    tile_size=st.sampled_from([None, 7, 16, 25]),
    threads=st.integers(1, 4),
    skip=st.booleans(),
)
def test_a_cell_equals_a_point_at_its_centre(tmp_path_factory, seed, tile_size, threads, skip):
    folder, random = tmp_path_factory.mktemp("map"), np.random.default_rng(seed)
    polygons = in_cells(blobs(random, 6, 30, 6))
    layers = [some_raster(folder / f"{name}.tif", random) for name in "abc"[: 1 + seed % 3]]
    layers += [distance_layer(polygons[:3]), overlay_layer(polygons, np.arange(6))]
    grid = choose_grid(layers)
    if seed % 2:
        left, bottom, right, top = grid.bounds
        grid = choose_grid(layers, bounds=(1.2 * left - 0.2 * right, bottom, right, top))
    names = tuple(name for layer in layers for name in layer.variables)
    output = MapFile(folder / "map.tif", names, "float64")
    job = SmallTiles(
        layers,
        grid,
        [output],
        copy_values,
        None,
        "skip" if skip else "learn",
        100,
        tile_size=tile_size,
    )
    result = write_map(job, threads, "model", overwrite=False)
    with rasterio.open(output.path) as raster:
        x, y = raster.xy(*np.indices(raster.shape).reshape(2, -1))
        cells = raster.read().reshape(len(names), -1)
    points = extract(layers, geopandas.GeoSeries.from_xy(x, y, crs=grid.crs))
    expected = np.where(points.skipped & skip, np.nan, list(points.columns.values()))
    np.testing.assert_allclose(cells, expected, rtol=2e-7, atol=1e-6)
    same_centres = grid.centres(*np.indices((grid.height, grid.width)).reshape(2, -1))
    points = extract(layers, geopandas.GeoSeries.from_xy(*same_centres, crs=grid.crs))
    expected = np.where(points.skipped & skip, np.nan, list(points.columns.values()))
    np.testing.assert_array_equal(cells, expected)
    assert result.gaps == {name: gap.sum() for name, gap in points.gaps.items()}
    assert result.predicted == grid.cells - points.skipped.sum() * skip


DERIVED = {
    "steep": "slope(a)",
    "facing": "northness(a) + 2 * eastness(b)",
    "ratio": "(band_max(a) - band_min(b)) / band_mean(a, b)",
    "rough": "focal_std(band_median(a) - band_std(b), 5)",
    "nested": "focal_mean(slope(focal_mean(b, 3)) * band_min(a), 3)",
    "mixed": "where(zone > 1, band_mean(steep) * to, sqrt(band_min(b))) + x() - y()",
}


@settings(max_examples=12)
@given(
    seed=st.integers(0, 10**6),
    tile_size=st.sampled_from([None, 7, 16, 25]),
    nodata=st.sampled_from(["skip", "learn"]),
)
def test_a_derived_cell_equals_a_point_at_its_centre(tmp_path_factory, seed, tile_size, nodata):
    folder, random = tmp_path_factory.mktemp("map"), np.random.default_rng(seed)
    polygons = in_cells(blobs(random, 6, 30, 6))
    layers = [some_raster(folder / f"{name}.tif", random) for name in "ab"]
    layers += [distance_layer(polygons[:3]), overlay_layer(polygons, np.arange(6))]
    derivation = derivation_of(layers, DERIVED, ["band_max(a) > 8"], hidden=layers[1].variables)
    grid = choose_grid(layers, finest=seed % 2)
    centres = grid.centres(*np.indices((grid.height, grid.width)).reshape(2, -1))
    points = measured(layers, derivation, geopandas.points_from_xy(*centres), grid.crs, nodata)
    output = MapFile(folder / "map.tif", tuple(points.columns), "float64")
    job = SmallTiles(
        layers,
        grid,
        [output],
        copy_values,
        None,
        nodata,
        100,
        tile_size=tile_size,
        derivation=derivation,
    )
    result = write_map(job, 2, "model", overwrite=False)
    expected = pd.DataFrame(points.columns).astype(float).to_numpy().T
    cells = read(output.path).reshape(len(expected), -1)
    np.testing.assert_array_equal(cells, np.where(points.skipped, np.nan, expected))
    assert result.gaps == points.gap_counts()
    assert 0 < result.predicted == np.count_nonzero(~points.skipped)


def test_a_class_map_is_a_styled_cog(tmp_path):
    cells = np.random.default_rng(0).choice(np.int16([0, 20, 300, -1]), (700, 1100))
    cells[-1, -1] = 14
    layer = raster_layer(tmp_path / "r.tif", cells, categorical=True, nodata=-1)
    classes = {0: "water", 14: "rare", 20: '<b> & "Forêt"', 300: "Mixed forest"}
    result = map_of(layer, class_map(tmp_path / "map.tif", classes))
    assert cog_validate(tmp_path / "map.tif", strict=True, quiet=True) == (True, [], [])
    assert result.skipped == (cells == -1).sum()
    names = {"r.tif", "map.tif", "map.tif.aux.xml", "map.qml"}
    assert {file.name for file in tmp_path.iterdir()} == names
    rasterio.shutil.copy(tmp_path / "map.tif", tmp_path / "seen.vrt", driver="VRT")
    assert "<F>Mixed forest</F>" in (tmp_path / "seen.vrt").read_text(encoding="utf-8")
    (tmp_path / "map.tif.aux.xml").unlink()
    assert read_classes(tmp_path / "map.tif") == classes
    with rasterio.open(tmp_path / "map.tif") as raster:
        assert raster.nodata not in classes
        assert (raster.crs, raster.transform) == (UTM, north_up())
        np.testing.assert_array_equal(raster.read(1), np.where(cells < 0, raster.nodata, cells))
        assert raster.overviews(1) == [2, 4]
        assert set(raster.read(1, out_shape=(175, 275)).ravel()) <= {*classes, raster.nodata}
        assert {code: raster.colormap(1)[code][:3] for code in classes} == class_colours(classes)


@pytest.mark.parametrize(
    ("codes", "dtype"),
    [([1, 255], "uint8"), ([0, 255], "uint16"), ([-5, 3], "int16"), ([1, 10**6], "int32")],
)
def test_nodata_is_never_a_class(tmp_path, codes, dtype):
    layer = raster_layer(tmp_path / "r.tif", np.int32([[*codes, 77]]), nodata=77)
    map_of(layer, class_map(tmp_path / "map.tif", {code: str(code) for code in codes}))
    with rasterio.open(tmp_path / "map.tif") as raster:
        assert (raster.dtypes[0], raster.read(1, masked=True).tolist()) == (dtype, [[*codes, None]])


def test_colours_are_distinct():
    names = ["forest", "open water", "pine forest", *map(str, range(300))]
    assert len(set(class_colours(dict(enumerate(names))).values())) == len(names)


def test_overviews_of_numbers_average_the_known_cells(tmp_path):
    cells = np.tile(np.float32([[1, 3], [np.nan, 5]]), (300, 300))
    map_of(raster_layer(tmp_path / "r.tif", cells), tmp_path / "map.tif")
    with rasterio.open(tmp_path / "map.tif", overview_level=0) as overview:
        assert (overview.read() == 3).all()


@pytest.mark.parametrize("kind", ["polygons", "raster"])
def test_a_mask_keeps_some_cells(tmp_path, kind):
    layer = raster_layer(tmp_path / "r.tif", np.ones((8, 8), np.uint8))
    inside = geopandas.GeoSeries([in_cells(shapely.box(2, 0, 4, 4))], crs=UTM).to_crs(4326)
    inside.to_file(tmp_path / "polygons.gpkg")
    write_raster(tmp_path / "raster.img", np.uint8([[0, 1, 9]] * 2), north_up(60), nodata=9)
    mask = open_mask(next(tmp_path.glob(f"{kind}.*")))
    result = map_of(layer, tmp_path / "map.tif", mask=mask, tile_size=3)
    expected = np.full((1, 8, 8), np.nan)
    expected[0, :4, 2:4] = 1
    np.testing.assert_array_equal(read(tmp_path / "map.tif"), expected)
    assert (result.predicted, result.masked, result.skipped) == (8, 56, 0)


TILTED = rasterio.Affine(28, 9, WEST, 9, -28, NORTH)


def test_a_batch_knows_where_its_cells_are(tmp_path):
    def coordinates(cells):
        assert rasterio.CRS.from_wkt(cells.centres.crs) == UTM
        xy = np.column_stack(cells.centres.coordinates(cells.centres.crs))
        return [xy], Counts(predicted=cells.size)

    known = np.random.default_rng(0).integers(0, 2, (20, 30), np.uint8)
    layer = raster_layer(tmp_path / "r.tif", known, TILTED, nodata=0)
    output = MapFile(tmp_path / "map.tif", ("x", "y"), "float64")
    map_of(layer, output, coordinates, tile_size=7, batch_cells=10)
    expected = TILTED @ (np.indices(known.shape)[::-1] + 0.5)
    np.testing.assert_allclose(read(output.path), np.where(known, expected, np.nan), rtol=1e-14)


class AddingX(TileStage):
    def apply(self, tile, images):
        x, _ = tile.centres.coordinates(tile.grid.crs)
        images[0] += x.reshape(images[0].shape) - WEST


def test_stages_run_in_order_with_their_rims_added_up(tmp_path):
    def means(cells, side):
        found = ndimage.generic_filter(cells, np.nanmean, side, mode="constant", cval=np.nan)
        return np.where(np.isnan(cells), np.nan, found)

    cells = np.random.default_rng(0).uniform(0, 1000, (20, 30))
    cells[cells < 100] = np.nan
    layer = raster_layer(tmp_path / "r.tif", cells, TILTED)
    output = MapFile(tmp_path / "map.tif", dtype="float64")
    counts = map_of(layer, output, tile_size=7, stages=[Smoothing(1), AddingX(), Smoothing(2)])
    x, _ = TILTED @ (np.indices(cells.shape)[::-1] + 0.5)
    np.testing.assert_allclose(read(output.path)[0], means(means(cells, 3) + x - WEST, 5))
    assert counts.predicted == np.isfinite(cells).sum()


@pytest.mark.parametrize("name", ["map.tif", "map.vrt"])
def test_a_stage_of_the_whole_map_reads_what_the_last_one_wrote(tmp_path, name):
    cells = np.random.default_rng(0).integers(1, 5, (20, 30), np.uint8)
    layer = raster_layer(tmp_path / "r.tif", cells, categorical=True)
    output = class_map(tmp_path / name, {code: str(code) for code in range(1, 5)})
    map_of(layer, output, tile_size=7, stages=[Sieve(3), Sieve(6)])
    expected = rasterio.features.sieve(rasterio.features.sieve(cells, 3), 6)
    assert (expected != rasterio.features.sieve(cells, 6)).any()
    np.testing.assert_array_equal(read(output.path)[0], expected)


def test_an_input_is_never_the_output(tmp_path):
    layer = raster_layer(tmp_path / "r.tif", np.ones((2, 2), np.uint8))
    os.link(tmp_path / "r.tif", tmp_path / "link.tif")
    with pytest.raises(WealdError, match="would replace the input"):
        map_of(layer, tmp_path / "link.tif")


class Stopping:
    def __init__(self, error, after):
        self.error, self.left = error, after

    def __call__(self, values):
        self.left -= 1
        if self.left < 0:
            raise self.error
        return copy_values(values)


@pytest.fixture
def interrupted(tmp_path):
    """A map of 16 tiles that was stopped after 5, and a way to run it again."""
    layer = raster_layer(tmp_path / "r.tif", np.arange(1600, dtype=np.float32).reshape(40, 40))

    def run(compute=None, **options):
        """The counts, and the number of tiles that were not computed again."""
        compute, source = compute or Stopping(AssertionError, 16), open_layer(layer.recipe)
        return map_of(source, tmp_path / "map.tif", compute, tile_size=10, **options), compute.left

    with pytest.raises(KeyboardInterrupt):
        run(compute=Stopping(KeyboardInterrupt, 5))
    assert not (tmp_path / "map.tif").exists()
    yield run
    np.testing.assert_array_equal(read(tmp_path / "map.tif"), read(tmp_path / "r.tif"))
    assert {file.name for file in tmp_path.iterdir()} == {"r.tif", "map.tif"}


def test_an_interrupted_map_resumes(interrupted):
    counts, resumed = interrupted()
    assert (resumed, counts.total, counts.predicted) == (5, 1600, 1600)


def test_a_damaged_tile_is_made_again(interrupted, tmp_path):
    next(tmp_path.glob(".weald-tiles-*/*.tif")).write_bytes(b"")
    assert interrupted()[1] == 4


def test_another_model_starts_afresh(interrupted):
    assert interrupted(fingerprint="another model")[1] == 0


def test_a_changed_input_starts_afresh(interrupted, tmp_path):
    write_raster(tmp_path / "r.tif", np.ones((40, 40), np.float32))
    assert interrupted()[1] == 0


def test_another_executor_can_run_the_tiles(interrupted):
    def elsewhere(run, windows, deliver):
        copy = pickle.loads(pickle.dumps(run))
        for window in reversed(windows):
            deliver(window, pickle.loads(pickle.dumps(copy(window))))

    assert interrupted(executor=elsewhere)[0].predicted == 1600


def test_a_failure_leaves_the_old_map_and_nothing_else(tmp_path):
    layer = raster_layer(tmp_path / "r.tif", np.ones((40, 40), np.uint8))
    (tmp_path / "map.tif").write_bytes(b"old")
    failing = Stopping(RuntimeError, 3)
    with pytest.raises(RuntimeError):
        map_of(layer, tmp_path / "map.tif", compute=failing, tile_size=10)
    assert (tmp_path / "map.tif").read_bytes() == b"old"
    assert {file.name for file in tmp_path.iterdir()} == {"r.tif", "map.tif"}


def test_a_full_disk_at_any_stage_leaves_the_old_map(tmp_path):
    pytest.importorskip("resource")
    write_raster(tmp_path / "r.tif", np.random.default_rng(0).random((600, 600), np.float32))
    script = """
        import pathlib, resource, sys
        from weald.data.rasters.styles import MapFile
        from weald.errors import WealdError
        from weald.mapping.grid_choice import choose_grid
        from weald.variables.layers import Recipe, open_layer
        from weald.mapping.writing import Counts, MapJob, write_map

        MapJob._tile_layout = lambda job: ((200, 200), (0, 0))
        layers, old = [open_layer(Recipe("raster", "r", "r.tif"))], pathlib.Path("map.tif")
        def run():
            compute = lambda values: ([values.columns["r"]], Counts(predicted=values.size))
            job = MapJob(layers, choose_grid(layers), [MapFile(old)], compute)
            write_map(job, 2, "model", overwrite=True)
        run()
        before = old.read_bytes()
        for room in (1000, 200_000, len(before) // 2, len(before) - 5000, len(before) - 10):
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
            try:
                run()
            except WealdError as error:
                print(error)
            assert old.read_bytes() == before
        print(sorted({"pandas", "pyproj", "shapely"} & set(sys.modules)))
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert printed.stdout.count("Cannot write map.tif") == 5
    assert printed.stdout.endswith("[]\n"), "a map of rasters imports no vector library"
    assert {file.name for file in tmp_path.iterdir()} == {"r.tif", "map.tif"}


def test_odd_paths(tmp_path):
    folder = tmp_path / "Forêt #1 & wow! 100%"
    folder.mkdir()
    write_raster(tmp_path / "r.tif", np.uint8([[1, 2]])).rename(folder / "a b;é.TIF")
    layer = open_layer(Recipe("raster", "r", str(folder / "a b;é.TIF")))
    map_of(layer, class_map(folder / "carte #2!.tif", {1: "a", 2: "b"}))
    assert read_classes(folder / "carte #2!.tif") == {1: "a", 2: "b"}
    assert read((folder / "carte #2!.tif").rename(tmp_path / "map.tif")).tolist() == [[[1, 2]]]


def test_a_map_of_nothing_but_nodata(tmp_path):
    layer = raster_layer(tmp_path / "r.tif", np.zeros((3, 3), np.uint8), nodata=0)
    assert map_of(layer, tmp_path / "map.tif", compute=Stopping(AssertionError, 0)).skipped == 9
    assert np.isnan(read(tmp_path / "map.tif")).all()


def test_withdrawn_tiles_stop_a_copy_and_come_back(tmp_path):
    store, window = TileStore(tmp_path / "map.tif", "digest"), Window(0, 0, 2, 2)
    store.folder.mkdir()
    store.save(window, TileResult([encode_tile(np.ones((1, 2, 2), np.float32))], Counts()))
    style, tiles = (
        MapFile("map.tif"),
        [(f"{store.folder.name}/{store.image(window, 0).name}", window)],
    )
    write_vrt(tmp_path / "m.vrt", style, None, tuple(north_up())[:6], (2, 2), tiles)
    with pytest.raises(OSError, match=r"0-0-0\.tif"), store.withdrawable() as withdraw:
        withdraw()
        write_cog(tmp_path / "m.vrt", tmp_path / "map.tif", style, 1)
    assert store.has(window)


def test_counts_add_up_and_survive_json():
    def part(gaps, *extremes):
        seen = SeenRanges(*np.array(extremes)[:, None], outside=np.array([1]))
        return Counts(total=9, predicted=5, masked=1, gaps=gaps, not_applicable=2, seen=seen)

    whole = Counts()
    for counts in (
        part({"a": 2, "b": 1}, 1, 4),
        Counts(),
        part({"b": 1}, np.nan, np.nan),
        part({}, 2, 7),
    ):
        whole += Counts.from_json(json.loads(json.dumps(counts.to_json())))
    assert (whole.skipped, whole.gaps, whole.not_applicable) == (9, {"a": 2, "b": 2}, 6)
    assert np.ravel(whole.seen).tolist() == [1, 7, 3]
