import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import geopandas as gpd
import pytest

from weald.errors import WealdError
from weald.files import check_outputs, claiming, replacing
from weald.sources import source_name, split_source


def names_in(folder):
    return sorted(file.name for file in folder.iterdir())


def link_or_skip(path, target):
    with suppress(OSError):
        path.symlink_to(target, target_is_directory=not target.is_file())
    if not path.is_symlink():
        pytest.skip("needs symbolic links, which on Windows take a privilege")


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failed_write_keeps_the_old_file_and_leaves_nothing(tmp_path, failure):
    target = tmp_path / "map.tif"
    target.write_text("old")
    with pytest.raises((KeyboardInterrupt, WealdError)), replacing(target) as draft:
        draft.write_text("half")
        raise failure
    assert target.read_text() == "old"
    assert names_in(tmp_path) == ["map.tif"]


def test_a_killed_process_keeps_the_old_file(tmp_path):
    target = tmp_path / "out.csv"
    target.write_text("old")
    code = (
        "import os, sys; from weald.files import replacing\n"
        "with replacing(sys.argv[1]) as draft: draft.write_text('half'); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", code, target]).returncode == 9
    assert target.read_text() == "old"


def test_a_claim_keeps_others_out_and_leaves_nothing(tmp_path):
    link_or_skip(tmp_path / "link", tmp_path / "new")
    with claiming(tmp_path / "new" / "deep" / "a.gpkg::one"), claiming(tmp_path / "new" / "b.gpkg"):
        for same in ("new/deep/a.gpkg::two", "link/deep/a.gpkg"):
            with (
                pytest.raises(WealdError, match=r"Another run .*a\.gpkg"),
                claiming(tmp_path / same),
            ):
                pass
    assert names_in(tmp_path) == ["link"]


def test_a_claim_ends_with_its_process(tmp_path):
    target = tmp_path / "out.csv"
    code = (
        "import sys; from weald.files import claiming\n"
        "with claiming(sys.argv[1]): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, target], **pipes) as other:
        other.stdout.readline()
        with pytest.raises(WealdError, match="Another run"), claiming(target):
            pass
        other.kill()
    with claiming(target):
        target.touch()
    assert names_in(tmp_path) == ["out.csv"]


def test_sidecars_move_with_the_file_and_stale_ones_go(tmp_path):
    for name in ("a.shp", "a.dbf", "a.prj", "a.qix", "a.csv"):
        (tmp_path / name).write_text("old")
    with replacing(tmp_path / "a.shp") as draft:
        draft.write_text("new")
        draft.with_suffix(".dbf").write_text("new")
    found = {file.name: file.read_text() for file in tmp_path.iterdir()}
    assert found == {"a.shp": "new", "a.dbf": "new", "a.csv": "old"}


def test_a_locked_sidecar_rolls_the_others_back(tmp_path, monkeypatch):
    for name in ("a.shp", "a.shx", "a.dbf"):
        (tmp_path / name).write_text("old")
    move = Path.replace

    def replace(source, destination):
        if source == tmp_path / "a.dbf":
            raise PermissionError(13, "In use")
        return move(source, destination)

    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(WealdError, match="In use"), replacing(tmp_path / "a.shp") as draft:
        for suffix in (".shp", ".shx", ".dbf"):
            draft.with_suffix(suffix).write_text("new")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"] * 3


@pytest.mark.parametrize("output", ["in.tif", "sub/../in.tif", "soft.tif", "hard.tif"])
def test_an_input_is_never_an_output(tmp_path, monkeypatch, output):
    monkeypatch.chdir(tmp_path)
    source = tmp_path / "in.tif"
    source.touch()
    Path("sub").mkdir()
    if output == "soft.tif":
        link_or_skip(Path(output), source)
    Path("hard.tif").hardlink_to(source)
    with pytest.raises(WealdError, match="would replace the input"):
        check_outputs([output], [object(), f"{source}::2"], overwrite=True)


def test_a_shapefile_does_not_replace_the_table_that_it_came_from(tmp_path):
    (tmp_path / "a.dbf").touch()
    with pytest.raises(WealdError, match="would replace the input"):
        check_outputs([tmp_path / "a.shp"], [tmp_path / "a.dbf"], overwrite=True)


def test_an_existing_output_needs_overwrite(tmp_path):
    (tmp_path / "a.csv").touch()
    check_outputs([tmp_path / "a.csv"], [], overwrite=True)
    with pytest.raises(WealdError, match="overwrite=True"):
        check_outputs([tmp_path / "a.csv"], [], overwrite=False)


def test_layers_of_a_geopackage_are_outputs_of_their_own(tmp_path):
    path = tmp_path / "a.gpkg"
    for layer in ("plots", "old"):
        gpd.GeoSeries.from_xy([0], [0], crs=4326).to_file(path, layer=layer)
    check_outputs([f"{path}::new"], [f"{path}::plots"], overwrite=False)
    check_outputs([f"{path}::old"], [f"{path}::plots"], overwrite=True)
    with pytest.raises(WealdError, match="overwrite=True"):
        check_outputs([f"{path}::old"], [f"{path}::plots"], overwrite=False)
    for output, source in [("::PLOTS", "::plots"), ("::plots", ""), ("", "::plots")]:
        with pytest.raises(WealdError, match="would replace the input"):
            check_outputs([f"{path}{output}"], [f"{path}{source}"], overwrite=True)


def test_sources_split_into_path_part_and_name():
    assert split_source("C:/my data/a.gpkg::plots") == (Path("C:/my data/a.gpkg"), "plots")
    assert split_source(Path("a.csv")) == (Path("a.csv"), None)
    names = [source_name(name) for name in ("x/dem.v2.tif::1", "roads.shp.zip", "a.csv.gz")]
    assert names == ["dem.v2", "roads", "a"]
