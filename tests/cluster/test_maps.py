import shutil
from contextlib import nullcontext

import numpy as np
import pytest
import rasterio
from rio_cogeo import cog_validate
from typer.testing import CliRunner

import weald
from tests.cluster.conftest import midway
from weald.cli.commands import app
from weald.data.rasters.styles import read_classes
from weald.progress import listening

pytestmark = pytest.mark.filterwarnings("ignore:.* were skipped", "ignore:Use `@`")


def cells(path):
    with rasterio.open(path) as file:
        return file.read().tobytes(), file.transform, file.crs, str(file.nodata), file.descriptions


def figures(summary):
    return summary.total, summary.predicted, summary.gaps, summary.ranges


@pytest.fixture(scope="module")
def local(land, tmp_path_factory):
    path = tmp_path_factory.mktemp("local") / "map.tif"
    return path, weald.load(land / "model.weald").predict_raster(path, probabilities=True)


def test_the_command_writes_the_local_map(cluster, land, local, tmp_path):
    line = ["map", land / "model.weald", "--probabilities", "--out", tmp_path / "map.tif"]
    result = CliRunner().invoke(app, [*map(str, line), "--scheduler", cluster.address])
    assert result.exit_code == 0, result.output
    for name in ("map.tif", "map_probabilities.tif"):
        assert (tmp_path / name).read_bytes() == local[0].with_name(name).read_bytes()


@pytest.mark.parametrize("suffix", [".tif", ".vrt"])
def test_a_cluster_finishes_a_map_alike(client, model, tmp_path, suffix):
    options = {"smooth": 5, "min_cells": 9}
    here = model.predict_raster(tmp_path / "here.tif", **options)
    there = model.predict_raster(tmp_path / f"there{suffix}", client=client, **options)
    assert cells(tmp_path / f"there{suffix}") == cells(tmp_path / "here.tif")
    assert there.areas == here.areas


def test_a_boosted_model_gives_the_local_map(client, land, tmp_path):
    options = {"rasters": land / "image.tif", "model": "boosted", "trees": 3, "holdout": 0}
    model = weald.train(land / "plots.gpkg", "cover", **options)
    for name, where in [("here.tif", None), ("there.tif", client)]:
        model.predict_raster(tmp_path / name, probabilities=True, client=where)
    assert cells(tmp_path / "here_probabilities.tif") == cells(tmp_path / "there_probabilities.tif")


def test_workers_derive_the_same_variables(client, land, tmp_path):
    derive = {"steep": "slope(image_1)", "ratio": "image_1 / (image_2 + 1)", "east": "x()"}
    layers = {"rasters": land / "image.tif", "exclude": "image", "valid": "image_2 > 20"}
    model = weald.train(land / "plots.gpkg", "cover", derive=derive, **layers, trees=8)
    here = model.predict_raster(tmp_path / "here.tif")
    there = model.predict_raster(tmp_path / "there.tif", client=client)
    assert cells(tmp_path / "there.tif") == cells(tmp_path / "here.tif")
    assert figures(there) == figures(here)


def test_a_killed_worker_changes_nothing(client, model, local, losing_a_worker, tmp_path):
    with losing_a_worker("Mapping"):
        summary = model.predict_raster(tmp_path / "map.tif", client=client)
    assert cells(tmp_path / "map.tif") == cells(local[0])
    assert figures(summary) == figures(local[1])


@pytest.mark.parametrize("on_cluster", [True, False])
def test_a_vrt_holds_the_same_map_in_cogs(client, model, local, tmp_path, on_cluster):
    client = client if on_cluster else None
    summary = model.predict_raster(tmp_path / "run" / "map.vrt", probabilities=True, client=client)
    folder = (tmp_path / "run").rename(tmp_path / "moved")
    assert figures(summary) == figures(local[1])
    for stem in ("map", "map_probabilities"):
        assert cells(folder / f"{stem}.vrt") == cells(local[0].with_stem(stem))
        tiles = sorted((folder / f"{stem}_tiles").iterdir())
        assert [tile.stem for tile in tiles] == ["0-0", "0-1024", "1024-0"]  # The fourth is empty.
        assert all(cog_validate(tile, quiet=True)[0] for tile in tiles)
    with rasterio.open(folder / "map_tiles" / "0-1024.tif") as tile:
        assert tile.bounds == (510_240, 4_989_760, 513_000, 5_000_000)
    assert read_classes(folder / "map.vrt") == read_classes(local[0])
    assert len(list(folder.iterdir())) == 7  # Two rasters, their tiles and pictures, and a style.


def test_a_vrt_replaces_only_its_own_tiles(model, tmp_path):
    out, small = tmp_path / "map.vrt", (500_000, 4_999_000, 501_000, 5_000_000)
    model.predict_raster(out)
    model.predict_raster(out, bounds=small, overwrite=True)
    assert [tile.name for tile in (tmp_path / "map_tiles").iterdir()] == ["0-0.tif"]
    with pytest.raises(weald.WealdError, match="holds an input"):
        model.predict_raster(out, mask=tmp_path / "map_tiles" / "0-0.tif", overwrite=True)
    (tmp_path / "map_tiles" / "notes.txt").write_text("mine")
    with pytest.raises(weald.WealdError, match="other files than tiles"):
        model.predict_raster(out, bounds=small, overwrite=True)
    out.unlink()
    out.with_suffix(".png").unlink()
    with pytest.raises(weald.WealdError, match="map_tiles already exists"):
        model.predict_raster(out, bounds=small)
    assert (tmp_path / "map_tiles" / "notes.txt").read_text() == "mine"


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize(("name", "changed"), [("m.tif", False), ("m.vrt", False), ("m.tif", True)])
def test_an_interrupted_map_resumes_unless_an_input_changed(
    client, model, land, local, tmp_path, name, changed
):
    image, out, steps = shutil.copy(land / "image.tif", tmp_path), tmp_path / name, {}
    with pytest.raises(KeyboardInterrupt), midway("Mapping", interrupt):
        model.predict_raster(out, rasters=image, client=client)
    assert not out.exists()
    if changed:
        shutil.copy(land / "image.tif", image)

    def listener(label, total):
        steps[label] = total
        return nullcontext(lambda done: None)

    with listening(listener):
        summary = model.predict_raster(out, rasters=image, client=client)
    if changed:
        assert steps["Mapping"] == summary.total
    else:
        assert 0 < steps["Resuming the map"] < summary.total
    assert cells(out) == cells(local[0])
    assert figures(summary) == figures(local[1])


def test_a_map_in_memory(client, model, local):
    with rasterio.open(local[0]) as file:
        assert np.array_equal(model.predict_raster(client=client), file.read(1))
