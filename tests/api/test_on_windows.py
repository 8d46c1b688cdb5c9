"""What differs on Windows. Where its behaviour can be imitated, a test runs everywhere."""

import _thread
import gc
import os
import shutil
import signal
import sqlite3
import threading
import time
import zipfile
from contextlib import closing
from pathlib import Path, PureWindowsPath

import pandas as pd
import psutil
import pyogrio
import pytest
import rasterio
import rasterio.shutil
import rioxarray

import weald
from tests.data.frames import read_features
from tests.processes import finish, start
from weald import WealdError
from weald.api import training
from weald.engine.threads import parallel_map
from weald.files import check_name
from weald.mapping import writing as mapping
from weald.report import page

needs_windows = pytest.mark.skipif(os.name != "nt", reason="needs drives and Windows' attributes")


@pytest.fixture
def open_files_stay(monkeypatch):
    """As on Windows, a file that is open cannot be moved, replaced or deleted."""

    def guarded(operation):
        def attempt(*paths, **keywords):
            held = {file.path for file in psutil.Process().open_files()}
            if any(str(Path(path).resolve()) in held for path in paths):
                error = PermissionError(13, "It is being used by another process")
                error.winerror = 32
                raise error
            return operation(*paths, **keywords)

        return attempt

    if os.name != "nt":
        for name in ("rename", "replace", "unlink"):
            monkeypatch.setattr(os, name, guarded(getattr(os, name)))
    gc.disable()  # A file must not stay open until a collection happens to close it.
    yield
    gc.enable()


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def opening_during(monkeypatch, request, owner, step, file):
    original = getattr(owner, step)

    def opening(*arguments, **keywords):
        request.addfinalizer(file.open("rb").close)
        return original(*arguments, **keywords)

    monkeypatch.setattr(owner, step, opening)


@pytest.mark.usefixtures("open_files_stay")
class TestOpenFiles:
    @pytest.mark.parametrize("name", ["tables/importance.csv", "trained.gpkg"])
    def test_training_stops_before_it_works(self, site, tmp_path, monkeypatch, name):
        out = tmp_path / "run"
        site.train(out=out)
        monkeypatch.setattr(training, "train_model", lambda *_, **__: pytest.fail("It trained."))
        with (out / name).open("rb"), pytest.raises(WealdError, match=f"{Path(name).name} is open"):
            site.train("depth", out, overwrite=True)

    def test_a_table_opened_meanwhile_keeps_all_of_the_old_run(
        self, site, tmp_path, monkeypatch, request
    ):
        out = tmp_path / "run"
        site.train(out=out)
        before = contents(out)
        opening_during(monkeypatch, request, page, "report_html", out / "tables" / "importance.csv")
        with pytest.raises(WealdError, match=r"importance\.csv is open"):
            site.train("depth", out, overwrite=True)
        assert contents(out) == before

    @pytest.mark.parametrize(
        ("name", "held"), [("map.tif", "map.tif"), ("map.vrt", "map_tiles/0-0.tif")]
    )
    def test_a_map_opened_meanwhile_keeps_its_extras(
        self, site, tmp_path, monkeypatch, request, name, held
    ):
        out = tmp_path / "maps" / name
        site.train().predict_raster(out, probabilities=True)
        before, other = contents(out.parent), site.train(seed=1, trees=3)
        opening_during(monkeypatch, request, mapping, "_run_missing", out.parent / held)
        with pytest.raises(WealdError, match=f"{Path(held).name} is open"):
            other.predict_raster(out, probabilities=True, overwrite=True)
        assert contents(out.parent) == before

    def test_a_layer_joins_the_geopackage_that_is_read(self, site, tmp_path):
        package = tmp_path / "all.gpkg"
        grid = {"count": 1, "width": 30, "height": 30, "dtype": "float32"}
        with rasterio.open(site.east) as east:
            place = {"crs": east.crs, "transform": east.transform}
            with rasterio.open(package, "w", "GPKG", **grid, **place) as copy:
                copy.write(east.read())
        site.plots().to_file(package, layer="plots")
        model = site.train(rasters={"east": f"{package}::1"})
        model.predict_features(f"{package}::plots", f"{package}::found")
        assert len(pyogrio.read_dataframe(package, layer="found")) == 150

    def test_a_run_lets_go_of_its_files(self, site, tmp_path):
        site.plots().to_file(plots := tmp_path / "plots.gpkg")
        out, points = tmp_path / "map.tif", tmp_path / "points.gpkg"
        model = site.train(data=plots, out=tmp_path / "run", distances=site.road)
        loaded = weald.load(tmp_path / "run" / "model.weald")
        results = [
            model.predict_features(plots),
            loaded.predict_raster(out, like=site.east, mask=site.image),
            loaded.predict_raster(),
            weald.sample(out, points, total=30),
            weald.assess(out, plots, "cover"),
        ]
        assert all(each is not None for each in results)
        for file in contents(tmp_path):
            file.unlink()

    def test_a_failed_run_lets_go_of_its_files(self, site, tmp_path):
        """A notebook keeps the last error, while the user puts the input right."""
        (table := tmp_path / "plots.csv").write_text("a,b\n1,2\n3,4,5\n6,7\n")
        with pytest.raises(WealdError, match="Line 3") as uneven:
            weald.train(table, "a")
        with pytest.raises(WealdError) as misplaced:
            site.train(rasters=[site.raster("far.tif", site.rows, west=0)])
        assert uneven.tb and misplaced.tb
        for file in contents(tmp_path):
            file.unlink()


@pytest.mark.parametrize(
    "name", ["map_12:30.tif", "D:/run?/a.csv", 'C:/my data"', "CON", "out/aux.csv", "run /a.csv"]
)
def test_names_that_windows_reserves(name):
    with pytest.raises(WealdError, match="Windows does not allow"):
        check_name(PureWindowsPath(name))


@pytest.mark.parametrize(
    "name", ["C:a.tif", r"\\?\C:\a.tif", r"\\nas\gis\a.tif", "../null.csv", "contours/aux1.tif"]
)
def test_names_that_windows_allows(name):
    assert check_name(PureWindowsPath(name)) is None


@needs_windows
def test_outputs_that_cannot_be_written(site, tmp_path):
    model, kept = site.train(), tmp_path / "kept.csv"
    kept.touch(0o444)
    for out, cause in [
        (tmp_path / "12:30.csv", "does not allow"),
        ("Q:/a.csv", "no drive or share Q:"),
        (kept, "read-only"),
    ]:
        with pytest.raises(WealdError, match=cause):
            model.predict_features(site.plots(), out, overwrite=True)
    assert sorted(os.listdir(tmp_path)) == ["kept.csv", "site"]  # noqa: PTH208


@needs_windows
def test_a_model_on_another_drive_than_its_layers(site, tmp_path, request):
    other = Path(os.environ["TEMP"], f"weald-test-{os.getpid()}")
    if other.drive == tmp_path.drive:
        pytest.skip("needs --basetemp on another drive than TEMP")
    request.addfinalizer(lambda: shutil.rmtree(other))
    rasters = [f"e={site.east}", f"i={site.folder / 'ima*.tif'}::2"]
    expected = site.train(out=other / "run", rasters=rasters).predict_features(site.plots())
    moved = weald.load((other / "run").rename(other / "moved") / "model.weald")
    pd.testing.assert_frame_equal(moved.predict_features(site.plots()), expected)


@pytest.mark.parametrize("spelling", ["{}", pytest.param(r"\\localhost\{}", marks=needs_windows)])
def test_every_kind_of_file_in_a_folder_with_accents(site, tmp_path, spelling):
    """The second spelling reaches the same folder as a network share."""
    folder = tmp_path / "Zoë Łódź 森"
    shutil.copytree(site.folder, folder)
    plots = site.plots()
    plots.to_file(folder / "plots.gpkg", layer="été")
    rasterio.shutil.copy(folder / "east.tif", folder / "east.vrt", driver="VRT")
    with rioxarray.open_rasterio(site.east) as east:
        east.to_dataset(name="east").to_netcdf(tmp_path / "east.nc")
    (tmp_path / "east.nc").rename(folder / "east.nc")
    with zipfile.ZipFile(folder / "all.zip", "w") as archive:
        archive.write(site.east, "east.tif")
    if spelling != "{}":
        folder = Path(spelling.format(str(folder).replace(":", "$")))
        if not folder.is_dir():
            pytest.skip("needs this computer's administrative share")

    sources = ["east.vrt", "east.nc", "all.zip", "ima*.tif::2"]
    layers = {"rasters": [f"r{at}={folder / name}" for at, name in enumerate(sources)]}
    layers["distances"] = folder / "road.geojson"
    expected = site.train("depth", folder / "run", f"{folder / 'plots.gpkg'}::été", **layers)
    moved = folder.rename(folder.with_name("Zoë's"))
    model = weald.load(moved / "run" / "model.weald")
    model.predict_raster(moved / "森.vrt")
    with rasterio.open(moved / "森.vrt") as raster:
        mapped = [cell[0] for cell in raster.sample(plots.get_coordinates().to_numpy())]
    assert mapped == pytest.approx(expected.trained_features.PREDICTED.tolist())
    for suffix in (".csv", ".xlsx", ".parquet", ".shp", ".gpkg"):
        model.predict_features(moved / "plots.gpkg", moved / f"森{suffix}")
        assert len(read_features(moved / f"森{suffix}")) == len(plots)
    with closing(sqlite3.connect(moved / "森.gpkg")) as package:
        package.execute('CREATE TABLE linked ("USING VirtualText")')
    with pytest.raises(WealdError, match="linked tables"):
        read_features(moved / "森.gpkg")


@pytest.mark.parametrize("folder", ["site\\", "C:/site/", "2020-01-01T12:30/", "site./"])
def test_folders_in_a_zip(site, tmp_path, folder):
    plots = site.plots()
    plots.to_file(site.folder / "plots.shp")
    with zipfile.ZipFile(packed := tmp_path / "all.zip", "w") as archive:
        for file in [None, site.east, *site.folder.glob("plots.*")]:
            member = zipfile.ZipInfo()
            member.filename = folder + (file.name if file else "")  # Exactly so, on any system.
            archive.writestr(member, file.read_bytes() if file else b"")
    found = site.train(data=packed, rasters={"east": f"{packed}::east.tif"})
    expected = site.train(rasters=[site.east])
    pd.testing.assert_frame_equal(found.predict_features(plots), expected.predict_features(plots))


def test_ctrl_c_that_wakes_no_waiting_thread():
    cancelled = threading.Event()

    def work(_):
        time.sleep(0.1)  # By then the caller waits.
        _thread.interrupt_main()
        heard.append(cancelled.wait(30))

    heard, former = [], signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            parallel_map(work, [0], 1, cancelled.set)
    finally:
        signal.signal(signal.SIGINT, former)
    assert heard == [True]


@pytest.mark.parametrize("encoding", ["cp437", "cp1252"])
def test_the_command_in_an_old_code_page(site, tmp_path, encoding):
    """It also gets a pattern as typed, and a folder whose name no code page can spell."""
    plots, out = site.plots(), tmp_path / "Łódź 森"
    plots["cover"] = plots.cover.replace({"forest": "森", "crop": "blé"})
    plots.to_file(tmp_path / "plots.gpkg")
    script = """
    import sys
    from weald.cli import main
    out, train = sys.argv[-1], sys.argv[1:]
    for sys.argv[1:] in [
        ["train", "--help"],
        ["train", *train],
        ["describe", f"{out}/model.weald"],
        ["map", f"{out}/model.weald", "--out", f"{out}/森.tif"],
    ]:
        try:
            main()
        except SystemExit as end:
            assert not end.code
    """
    site.raster("band_1.tif", site.rows), site.raster("band_2.tif", site.columns)
    arguments = [tmp_path / "plots.gpkg", "--target", "cover", "--trees", 10, "--verbose"]
    arguments += ["--raster", site.folder / "band_*.tif", "--out", out]
    process = start(script, arguments=arguments, PYTHONIOENCODING=encoding)
    process.stdout.reconfigure(encoding=encoding)
    assert {"blé", r"\u68ee"} <= {*finish(process)}
    assert "森" in (out / "report.html").read_text(encoding="utf-8")
    assert (out / "森.png").is_file()
