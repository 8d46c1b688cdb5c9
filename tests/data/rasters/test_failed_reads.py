"""Servers that fail, stall, refuse or swap the file, and files with a damaged tile."""

import itertools
import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from numpy.testing import assert_array_equal

from tests.data.rasters.scenes import IMAGE, floats, train, write
from weald import WealdError
from weald.data.rasters import offline, unpacking
from weald.data.rasters.connection import Connection
from weald.data.rasters.raster import Window
from weald.data.rasters.reading import open_raster

CELLS = np.random.default_rng(0).integers(1000, 3000, (1, 512, 512), np.uint16)
WHOLE, TOP, BOTTOM = Window(0, 0, 512, 512), Window(0, 0, 256, 512), Window(256, 0, 256, 512)
TILED = {"tiled": True, "blockxsize": 128, "blockysize": 128, "compress": "deflate"}
COMMAND = [sys.executable, "-c", "from weald.cli import main; main()"]


def tiled(folder, ending, cells=CELLS):
    path = write(folder / "image.tif", cells, **TILED)
    if ending == "jp2":
        lossless = {"QUALITY": 100, "REVERSIBLE": "YES", "BLOCKXSIZE": 128, "BLOCKYSIZE": 128}
        rasterio.shutil.copy(path, path.with_suffix(".jp2"), "JP2OpenJPEG", **lossless)
    return path.with_suffix(f".{ending}")


def failing(fault, start, count=1):
    """A fault for `count` requests, from number `start` on."""
    numbers = itertools.count()
    return lambda request: fault if start <= next(numbers) < start + count else None


@pytest.mark.parametrize("through_vrt", [False, True])
@pytest.mark.parametrize("ending", ["jp2", "tif"])
def test_a_damaged_tile_is_an_error(tmp_path, monkeypatch, ending, through_vrt):
    monkeypatch.setenv("GDAL_NUM_THREADS", "4")
    content = bytearray((path := tiled(tmp_path, ending)).read_bytes())
    if through_vrt:
        rasterio.shutil.copy(path, tmp_path / "image.vrt", "VRT")
    middle = len(content) // 2
    at = content.index(b"\xff\x90\x00\x0a", middle) + 12 if ending == "jp2" else middle
    content[at : at + 2000] = bytes(2000)
    path.write_bytes(content)
    with pytest.raises(WealdError, match="Cannot read"):
        floats(tmp_path / "image.vrt" if through_vrt else path)


def test_tiles_that_are_unpacked_are_read_whole_or_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("GDAL_NUM_THREADS", "4")
    monkeypatch.setattr(unpacking, "_LARGEST_BLOCK", 100)
    cells = np.concatenate([CELLS, CELLS[:, ::-1]])[:, :500, :450]
    assert_array_equal(floats(path := tiled(tmp_path, "jp2", cells)), cells)
    content = bytearray(path.read_bytes())
    at = content.index(b"\xff\x90\x00\x0a", len(content) // 2) + 12
    content[at : at + 2000] = bytes(2000)
    path.write_bytes(content)
    with pytest.raises(WealdError, match="Cannot read"):
        floats(path)


@pytest.mark.parametrize("fault", [503, "drop", "cut"])
@pytest.mark.parametrize("ending", ["jp2", "tif"])
def test_any_reply_may_fail(server, tmp_path, ending, fault):
    path, expected = tiled(tmp_path, ending), CELLS.astype(float)
    if ending == "tif":  # Its tags and its mask then lie far from its start.
        with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), rasterio.open(path, "r+") as raster:
            raster.scales = [2]
            raster.update_tags(history="long " * 9000)
            raster.write_mask(CELLS[0] > 1100)
        expected = np.where(CELLS > 1100, 2 * expected, np.nan)
    assert_array_equal(floats(url := f"http://{server.host}/{path.name}"), expected)
    for start, count in itertools.product(range(len(server.requests)), (1, 3)):
        server.fault = failing(fault, start, count)
        assert_array_equal(floats(url), expected, f"From request {start}")


@pytest.mark.parametrize("status", [403, 503])
@pytest.mark.parametrize("ending", ["jp2", "tif"])
def test_a_refusal_is_named_and_no_secret_is_shown(server, tmp_path, capfd, caplog, ending, status):
    caplog.set_level(logging.DEBUG, "rasterio")
    name = tiled(tmp_path, ending, np.tile(CELLS, 4)).name
    raster = open_raster(f"http://me:hush@{server.host}/{name}?sig=hush")
    server.fault = lambda request: status if request.command == "GET" else None
    with pytest.raises(WealdError, match=f"{name}: HTTP response code: {status}") as raised:
        raster.read(Window(0, 0, 512, 2048))
    assert raised.value.__context__ is None
    shown = [*capfd.readouterr(), caplog.text, *traceback.format_exception(raised.value)]
    assert "hush" not in "".join(shown)


@pytest.mark.parametrize("start", ["http://{}", "s3://bucket"])
@pytest.mark.parametrize("kind", ["compares", "ignores", "weak", "dated"])
def test_a_replaced_file_is_an_error(server, tmp_path, start, kind):
    tag = server.version
    server.heeds_conditions = kind == "compares"
    if kind == "weak":
        server.version = lambda content: {"ETag": "W/" + tag(content)["ETag"]}
    if kind == "dated":
        date = "Mon, 01 Jan 2024 00:00:0{} GMT"
        server.version = lambda content: {"Last-Modified": date.format(content[-1] % 2)}
    write(tmp_path / "image.tif", np.full_like(CELLS, 0x0101))
    raster = open_raster(url := f"{start.format(server.host)}/image.tif")
    assert (raster.read_floats(TOP) == 0x0101).all()
    write(tmp_path / "image.tif", np.full_like(CELLS, 0x0202))
    for each in (raster, pickle.loads(pickle.dumps(raster))):
        with pytest.raises(WealdError, match=r"image\.tif was replaced"):
            each.read(BOTTOM)
    assert (floats(url) == 0x0202).all()


@pytest.mark.parametrize("refusal", [400, 403, 404, 405, 501, "drop"])
def test_a_server_need_not_take_head(server, tmp_path, refusal):
    server.fault = lambda request: refusal if request.command == "HEAD" else None
    assert_array_equal(floats(f"http://{server.host}/{tiled(tmp_path, 'tif').name}"), CELLS)


@pytest.mark.parametrize("headers", ["Key: a, b", 'Other: c,"Key: a, b"', "Key: a, b\r\nOther: c"])
def test_the_users_own_headers_are_sent(server, tmp_path, monkeypatch, headers):
    monkeypatch.setenv("GDAL_HTTP_HEADERS", headers)
    server.fault = lambda request: None if request.headers["Key"] == "a, b" else 401
    assert_array_equal(floats(f"http://{server.host}/{tiled(tmp_path, 'tif').name}"), CELLS)


def test_a_local_read_does_not_cut_off_a_remote_one(server, tmp_path, monkeypatch):
    for key in [key for key in os.environ if key.lower().endswith("_proxy")]:
        monkeypatch.delenv(key)
    raster = open_raster(f"http://{server.host}/{tiled(tmp_path, 'tif').name}")
    with rasterio.Env(**offline.OPTIONS):  # On the main thread, this sets them for all threads.
        assert_array_equal(raster.read_floats(WHOLE), CELLS)


def test_the_machines_role_is_looked_up_only_on_request(monkeypatch):
    monkeypatch.delenv("AWS_NO_SIGN_REQUEST", raising=False)
    monkeypatch.setenv("AWS_PROFILE", "absent")
    assert Connection("s3://b/a.tif").options["CPL_AWS_EC2_API_ROOT_URL"] == "offline://none"
    monkeypatch.setenv("AWS_NO_SIGN_REQUEST", "NO")
    assert "CPL_AWS_EC2_API_ROOT_URL" not in Connection("s3://b/a.tif").options


@pytest.mark.parametrize(
    ("file", "section", "settings", "is_signed"),
    [
        (".aws/config", "default", {}, True),
        ("mine", "default", {"AWS_CONFIG_FILE": "mine"}, True),
        ("mine", "default", {"CPL_AWS_CREDENTIALS_FILE": "mine"}, True),
        (".aws/config", "profile work", {"AWS_DEFAULT_PROFILE": "work"}, True),
        (".aws/credentials", "other", {}, False),
    ],
)
def test_an_account_is_found_wherever_gdal_looks(
    server, tmp_path, file, section, settings, is_signed
):
    (tmp_path / ".aws").mkdir()
    (tmp_path / file).write_text(f"[{section}]\naws_access_key_id=ME\naws_secret_access_key=x\n")
    signatures = []
    server.fault = lambda request: signatures.append(request.headers["Authorization"] or "")
    url = f"s3://bucket/{tiled(tmp_path, 'tif').name}"
    script = f"from weald.data.rasters.reading import open_raster; open_raster({url!r})"
    # GDAL keeps an account for as long as its process lasts.
    variables = os.environ | settings
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=variables, check=True)
    assert {"Credential=ME/" in each for each in signatures} == {is_signed}
    assert set(server.requests) == {"/bucket/image.tif"}


@pytest.fixture
def mapping(server, tmp_path):
    """The command that maps a remote image of several tiles, and GDAL's most talkative settings."""
    train(write(tmp_path / "image.tif", IMAGE[:1])).save(tmp_path / "model.weald")
    tiled(tmp_path, "tif", np.tile(CELLS, (3, 3)))
    url = f"http://me:hush@{server.host}/image.tif?sig=hush"
    words = ["map", "model.weald", f"--raster=image={url}", "--out=map.tif", "--threads=2"]
    talkative = os.environ | {"CPL_DEBUG": "ON", "CPL_CURL_VERBOSE": "YES"}
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return lambda *more: subprocess.Popen(
        [*COMMAND, *words, *more], cwd=tmp_path, env=talkative, text=True, **output
    )


@pytest.mark.parametrize(("more", "status"), [([], 0), (["http://me:hush@127.0.0.1/a?b=hush"], 2)])
def test_the_command_prints_and_writes_no_secret(server, tmp_path, mapping, more, status):
    server.fault = failing(503, 8)
    with mapping(*more) as process:
        assert "hush" not in process.communicate()[0]
    assert process.returncode == status
    assert not any(b"hush" in file.read_bytes() for file in tmp_path.glob("map*"))


@pytest.mark.skipif(os.name == "nt", reason="Windows sends Ctrl-C to a whole console.")
@pytest.mark.parametrize("replies", [0, 9])
def test_ctrl_c_does_not_wait_for_a_stalled_server(server, tmp_path, mapping, replies):
    stalled, ended, numbers = threading.Event(), threading.Event(), itertools.count()

    def stall(request):
        if next(numbers) >= replies:
            stalled.set()
            ended.wait()

    server.fault = stall
    with mapping() as process:
        try:
            assert stalled.wait(300)
            process.send_signal(signal.SIGINT)
            process.communicate(timeout=30)  # GDAL itself would wait for 60 seconds.
        finally:
            ended.set()
    assert process.returncode == 130
    assert not (tmp_path / "map.tif").exists()
