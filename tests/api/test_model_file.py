import copy
import json
import shutil

import numpy as np
import pandas as pd
import pytest
import rioxarray

import weald
from weald import WealdError
from weald.api.arguments import input_options
from weald.forest.storage import load_model


def test_a_project_can_be_moved_as_a_whole(site, tmp_path):
    model = site.train(out=site.folder / "run", distances=site.road)
    expected = model.predict_features(site.centres())
    shutil.move(site.folder, tmp_path / "moved")
    moved = weald.load(tmp_path / "moved" / "run" / "model.weald")
    assert moved.predict_features(site.centres()).equals(expected)
    moved.save(tmp_path / "copy.weald")
    assert weald.load(tmp_path / "copy.weald").predict_features(site.centres()).equals(expected)
    (tmp_path / "moved" / "east.tif").unlink()
    with pytest.raises(WealdError, match="--raster east=PATH"):
        moved.predict_raster()


def test_a_layer_from_memory_must_be_given_again_after_loading(site, tmp_path):
    rasters = rioxarray.open_rasterio(site.east).to_dataset(name="east")
    model = site.train(out=tmp_path, rasters=rasters)
    loaded = weald.load(tmp_path / "model.weald")
    with pytest.raises(WealdError, match="east=PATH"):
        loaded.predict_raster()
    assert loaded.predict_raster(rasters=site.east).equals(model.predict_raster())


@pytest.mark.parametrize("asked", [False, True])
def test_the_file_holds_only_what_was_asked_for_and_says_so(site, tmp_path, asked):
    site.train("depth", tmp_path, interval=asked, applicability=asked)
    stored = load_model(tmp_path / "model.weald")
    assert bool(stored.arrays) == asked
    text = json.dumps(stored.metadata)
    assert str(tmp_path) not in text
    assert not any(f"{y:.0f}" in text for y in site.plots().geometry.y)
    lines = weald.load(tmp_path / "model.weald").describe().splitlines()
    held = [line.split()[2] for line in lines if line.startswith(("Training ro", "Training res"))]
    assert held == ["yes," if asked else "no"] * 2


@pytest.mark.parametrize("xy", ["lon,lat", None])
def test_the_file_quotes_no_row_but_for_the_ends_of_ranges(tmp_path, xy):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.uniform(40, 50, (200, 4)), columns=["lon", "lat", "rain", "crop"])
    model = weald.train(table, "crop", tmp_path, xy=xy, crs=4326, trees=10, holdout=0)
    content = (tmp_path / "model.weald").read_bytes()
    for name, column in table.items():
        quoted = {
            v
            for v in column
            if repr(v)[:9].encode() in content or np.float64(v).tobytes() in content
        }
        assert quoted == ({column.min(), column.max()} if name in model.variables else set())
    told = next(line for line in model.describe().splitlines() if line.startswith("Locations"))
    assert told.endswith(" no") if xy else "lon and lat" in told


def places(value, depth=4):
    """The path to each value in some JSON, taking one item of each list."""
    keys = value if isinstance(value, dict) else [0] if isinstance(value, list) and value else []
    for key in keys:
        yield [key]
        if depth > 1:
            yield from ([key, *rest] for rest in places(value[key], depth - 1))


@pytest.mark.filterwarnings("ignore::weald.WealdWarning")
def test_damaged_metadata_gives_a_clear_error_or_a_working_model(site, tmp_path):
    site.train(out=tmp_path)
    stored, plots, refused = load_model(tmp_path / "model.weald"), site.plots()[:3], 0
    whole = copy.deepcopy(stored.metadata)
    for number, (*parents, last) in enumerate(places(whole)):
        stored.metadata.update(copy.deepcopy(whole))
        owner = stored.metadata
        for key in parents:
            owner = owner[key]
        owner[last] = [None, "x", -7, [], {"a": 1}][number % 5]
        try:
            model = weald.Model.from_stored(stored, tmp_path / "model.weald")
            if parents[:1] == ["diagnostics"] and "ranges" not in (*parents, last):
                assert "Variables" in model.describe()
            else:
                assert len(model.predict_features(plots)) == 3
        except WealdError:
            refused += 1
    assert refused > 20


def test_a_notebook_shows_names_as_text(farms):
    page = weald.train(farms.rename(columns={"rain": "<b>rain"}), "harvest", trees=5)._repr_html_()
    assert "&lt;b&gt;rain" in page
    assert "<b>rain" not in page


def test_equals_signs_in_a_path_or_a_crs_are_not_names(tmp_path):
    path = tmp_path / "year=2020" / "rain.tif"
    path.parent.mkdir()
    path.touch()
    given = dict.fromkeys(["distances", "overlays", "xy", "encoding"])
    proj = "+proj=utm +zone=31"
    found = input_options(
        given | {"rasters": [f"{path}::2", f"wet={path}"], "crs": [proj, f"wet={proj}"]}
    )
    assert [(layer.name, layer.source) for layer in found.layers] == [
        ("rain", f"{path}::2"),
        ("wet", str(path)),
    ]
    assert (found.default_crs, found.named_crs) == (proj, {"wet": proj})
