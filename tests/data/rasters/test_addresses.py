"""Rasters by URL, from a server on this computer."""

import traceback
import zipfile

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_array_equal

import weald
from tests.data.rasters.scenes import IMAGE, floats, train, write
from weald import WealdError
from weald.data.rasters.raster import Window
from weald.data.rasters.reading import open_raster


@pytest.mark.parametrize("start", ["http://{}", "s3://bucket"])
def test_only_the_wanted_ranges_are_sent(server, tmp_path, start):
    cells = np.random.default_rng(0).integers(1, 2**16, (2048, 2048), np.uint16)
    path = write(tmp_path / "big.tif", cells, tiled=True, blockxsize=128, blockysize=128)
    raster = open_raster(f"{start.format(server.host)}/big.tif")
    assert_array_equal(raster.read(Window(900, 700, 9, 9))[0].values, cells[900:909, 700:709])
    assert 0 < server.sent < path.stat().st_size / 20
    assert {each.rpartition("/")[2] for each in server.requests} == {"big.tif"}


def test_a_model_keeps_no_secret_and_fetches_nothing(server, tmp_path):
    url, run = f"http://me:hush@{server.host}/image.tif?sig=hush&a=1", tmp_path / "run"
    local = train(write(tmp_path / "image.tif", IMAGE))
    local.predict_raster(tmp_path / "local.tif")
    assert train(url, out=run).variables == local.variables
    with zipfile.ZipFile(run / "model.weald") as archive:
        contents = list(map(archive.read, archive.namelist()))
    contents += [file.read_bytes() for file in run.rglob("*.*")]
    assert not any(b"hush" in each for each in contents)
    server.requests.clear()
    model = weald.load(run / "model.weald")
    with pytest.raises(WealdError, match=f"read from http://{server.host}/image.tif in training"):
        model.predict_raster(tmp_path / "map.tif")
    assert not server.requests
    model.predict_raster(tmp_path / "map.tif", rasters=f"image={url}", like=url)
    assert_array_equal(floats(tmp_path / "map.tif"), floats(tmp_path / "local.tif"))
    assert_array_equal(floats(f"{url}::2"), IMAGE[1:2])


@pytest.mark.parametrize("name", ["absent.tif", "text.tif"])
@pytest.mark.parametrize("option", ["rasters", "distances"])
def test_a_message_keeps_no_secret(server, tmp_path, name, option):
    (tmp_path / "text.tif").write_text("No raster.")
    given = {"rasters": None, option: f"http://me:hush@{server.host}/{name}?sig=hush"}
    with pytest.raises(WealdError, match=name) as raised:
        train(**given)
    assert "hush" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize("sign", "/?#")
def test_a_password_that_breaks_its_address_is_not_shown(sign):
    with pytest.raises(WealdError, match="%2F") as raised:
        train(f"http://127.0.0.1:hush{sign}hush@127.0.0.1/image.tif")
    assert "hush" not in "".join(traceback.format_exception_only(raised.value))


def vrt(source):
    return (
        '<VRTDataset rasterXSize="40" rasterYSize="40"><GeoTransform>0,1,0,0,0,-1</GeoTransform>'
        '<VRTRasterBand dataType="UInt16" band="1"><SimpleSource>'
        f"<SourceFilename>{source}</SourceFilename></SimpleSource></VRTRasterBand></VRTDataset>"
    )


def test_an_address_in_a_file_is_never_fetched(server, tmp_path):
    other = f"http://{server.host}/other.tif"
    write(tmp_path / "other.tif", IMAGE)
    (tmp_path / "direct.vrt").write_text(vrt(other))
    (tmp_path / "nested.vrt").write_text(vrt(tmp_path / "direct.vrt"))
    write(tmp_path / "masked.tif", IMAGE)
    (tmp_path / "masked.tif.msk").write_text(vrt(other))
    with rasterio.open(write(tmp_path / "tagged.tif", IMAGE), "r+") as raster:
        raster.update_tags(ns="OVERVIEWS", OVERVIEW_FILE=other)
    names = ["direct.vrt", "nested.vrt", "masked.tif", "tagged.tif"]
    for source in [*(tmp_path / name for name in names), f"http://{server.host}/tagged.tif"]:
        with pytest.raises(WealdError, match="network"):
            floats(source)
    with pytest.raises(WealdError, match="GeoTIFF"):
        floats(f"http://{server.host}/direct.vrt")
    assert "/other.tif" not in server.requests


def test_a_map_at_an_address_is_assessed_without_its_secret(server, tmp_path):
    write(tmp_path / "cover.tif", np.arange(400, dtype=np.uint8).reshape(20, 20) % 3 + 1)
    url = f"http://{server.host}/cover.tif?token=secret"
    found = weald.assess(url, weald.sample(url, per_class=5), "MAP_CLASS")
    assert (found.map, found.points["used"]) == ("cover.tif", 15)
    assert "secret" not in found.to_json()
