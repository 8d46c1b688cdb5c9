"""Globs, folders and zips, against the arrays that their files were cut from."""

import os
import pickle
import shutil
import zipfile

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from numpy.testing import assert_array_equal

import weald
from tests.data.rasters.scenes import IMAGE, INSIDE, SIDE, floats, heard, train, write
from weald import WealdError
from weald.data.rasters.mosaics import Mosaic
from weald.data.rasters.raster import USUAL_RULES, Window
from weald.data.rasters.reading import open_raster
from weald.mapping import writing as mapping

pytestmark = pytest.mark.filterwarnings("ignore::weald.WealdWarning")
BANDS = ["B2", "B3", "B8", "B8A", "B10"]


def piece(path, cells, row=0, column=0, step=1, scale=None, **profile):
    """A file whose first cell is that of the scene at this row and column."""
    path.parent.mkdir(parents=True, exist_ok=True)
    write(path, cells, **profile)
    with rasterio.open(path, "r+") as raster:
        a, _, c, _, e, f = raster.transform[:6]
        raster.transform = rasterio.Affine(a * step, 0, c + a * column, 0, e * step, f + e * row)
        if scale:
            raster.scales = [scale] * raster.count
    return path


def scene(folder, image=IMAGE, names=BANDS, prefix="S2_20200101_", **placing):
    for name, band in zip(names, image, strict=False):
        piece(folder / f"{prefix}{name}.tif", band, **placing)
    return folder


def tiles(folder, side=16):
    for row in range(0, SIDE, side):
        for column in range(0, SIDE, side):
            cells = IMAGE[:, row : row + side, column : column + side]
            piece(folder / f"{column}_{row}.tif", cells, row, column)
    return folder


def mapped(model, path, **options):
    model.predict_raster(path, overwrite=True, **options)
    return floats(path)


def test_bands_are_in_natural_order_among_other_files(tmp_path):
    folder = scene(tmp_path / "a [1]")
    for name in ("MTL.txt", "B2.tif.aux.xml", "._B2.tif", "thumb.jpg", "x_preview.tif", "p.gpkg"):
        (folder / name).write_text("<other/>")
    for pattern in (folder, folder / "*", folder / "S2*.tif", tmp_path / "**" / "*_B*.tif"):
        assert_array_equal(floats(pattern), IMAGE)
    assert_array_equal(floats(f"{folder}::4"), IMAGE[3:4])
    model = train(str(folder / "*.tif"))
    assert model.diagnostics.title("a [1]_5") == "a [1]_5 (S2_20200101_B10.tif)"


def test_bands_keep_their_types_and_take_the_finest_cells(tmp_path):
    coarse = IMAGE[1, :14, :14].astype(np.int16)
    piece(tmp_path / "1.tif", coarse, step=3, scale=0.5, nodata=int(coarse[2, 2]))
    piece(tmp_path / "2.tif", IMAGE[0].astype(np.float32))
    expected = np.where(coarse == coarse[2, 2], np.nan, coarse / 2).repeat(3, 0).repeat(3, 1)
    assert_array_equal(floats(tmp_path), [expected[:SIDE, :SIDE], IMAGE[0]])
    part = open_raster(tmp_path).read_floats(Window(4, 7, 9, 2))
    assert_array_equal(part[0], expected[4:13, 7:9])


@pytest.mark.parametrize("seed", range(4))
def test_the_first_valid_cell_wins(tmp_path, seed):
    random, expected = np.random.default_rng(seed), np.full((60, 60), np.nan)
    for number in range(12):
        row, column = random.integers(1, 40, 2) * (number > 0)
        step, scale = (1, 1) if number == 0 else (random.choice([1, 2]), random.choice([1, 0.5]))
        cells = random.integers(0, 5, (10, number % 7 + 3)).astype(
            random.choice(["u1", "i2", "f4"])
        )
        piece(tmp_path / f"t{number}.tif", cells, row, column, step, scale, nodata=number % 5)
        values = (
            np.where(cells == number % 5, np.nan, cells * scale).repeat(step, 0).repeat(step, 1)
        )
        under = expected[row : row + len(values), column : column + values.shape[1]]
        under[...] = np.where(np.isnan(under), values, under)
    mosaic = Mosaic([open_raster(tmp_path / f"t{n}.tif") for n in range(12)], USUAL_RULES)
    raster = pickle.loads(pickle.dumps(mosaic))
    whole = Window(0, 0, raster.height, raster.width)
    assert_array_equal(raster.read_floats(whole)[0], expected[whole.slices()])
    assert_array_equal(raster.read_floats(Window(7, 9, 21, 13))[0], expected[7:28, 9:22])


def test_every_layout_gives_the_map_of_one_file(tmp_path):
    model = train({"b": write(tmp_path / "whole.tif", IMAGE)})
    expected = mapped(model, tmp_path / "map.tif")
    scene(tmp_path / "both" / "west", IMAGE[:, :, :25], prefix="W_")
    scene(tmp_path / "both" / "east", IMAGE[:, :, 20:], prefix="E_", column=20)
    zipped = shutil.make_archive(tmp_path / "zipped", "zip", tmp_path, "both")
    inside = [f"{zipped}/both", f"{zipped}/*/*/*.tif"]
    for source in (tiles(tmp_path / "tiles"), tmp_path / "both", zipped, *inside):
        assert_array_equal(mapped(model, tmp_path / "map.tif", rasters={"b": source}), expected)
    for source in (f"{zipped}/both/west/W_B3.tif", f"{zipped}::W_B3.tif"):
        copied = pickle.loads(pickle.dumps(open_raster(source)))
        assert_array_equal(copied.read(Window(0, 0, SIDE, 25))[0].values, IMAGE[1, :, :25])


def test_a_collar_is_nodata_and_the_next_scene_shows_through(tmp_path):
    model = train({"b": scene(tmp_path / "one", IMAGE * INSIDE)})
    alone = mapped(model, tmp_path / "map.tif")[0]
    assert_array_equal(np.isnan(alone), ~INSIDE)
    scene(tmp_path / "one", np.tile(IMAGE, 2)[:, :, 15:55], prefix="S2_20200202_", column=-25)
    whole = mapped(model, tmp_path / "whole.tif", rasters={"b": write(tmp_path / "w.tif", IMAGE)})
    assert_array_equal(mapped(model, tmp_path / "map.tif")[0, :35, 25:], whole[0, :35])


def test_a_scenario_is_matched_by_what_its_names_differ_in(tmp_path):
    model, out = train({"b": scene(tmp_path / "now")}), tmp_path / "map.tif"
    expected = mapped(model, out)
    later = scene(tmp_path / "later", names=["B02", "B03", "B08", "B8A", "B10"], prefix="X_2031_")
    piece(later / "X_2031_B01.tif", IMAGE[4])
    with heard() as said:
        assert_array_equal(mapped(model, out, rasters={"b": later}), expected)
    assert len(said) == 1 and "did not have ('X_2031_B01.tif')" in said[0]
    (later / "X_2031_B03.tif").unlink()
    with pytest.raises(WealdError, match=r"no file for the band that was 'S2_20200101_B3\.tif'"):
        mapped(model, out, rasters={"b": later})


def test_files_that_do_not_fit_are_named(tmp_path):
    scene(tmp_path, prefix="W_")
    scene(tmp_path, names=BANDS[:4], prefix="X_", column=SIDE)
    with pytest.raises(WealdError, match=r"X_B2\.tif has 4 bands"):
        open_raster(tmp_path)
    piece(tmp_path / "X_B11.tif", IMAGE[0], column=SIDE)
    with pytest.raises(WealdError, match=r"X_B11\.tif"):
        open_raster(tmp_path)
    piece(tmp_path / "Y.tif", IMAGE[0], crs="EPSG:3857")
    with pytest.raises(WealdError, match=r"Y\.tif is in .*3857"):
        open_raster(tmp_path)
    (tmp_path / "Y.tif").write_bytes(b"")
    with pytest.raises(WealdError, match=r"Cannot read .*Y\.tif"):
        open_raster(tmp_path)
    with pytest.raises(WealdError, match="no raster in"):
        open_raster(tmp_path / "*.jp2")


def test_a_vrt_over_the_files_adds_no_band(tmp_path):
    folder = scene(tmp_path / "scene")
    rasterio.shutil.copy(folder / "S2_20200101_B2.tif", folder / "all.vrt", driver="VRT")
    for source in (folder, shutil.make_archive(tmp_path / "scene", "zip", folder)):
        assert_array_equal(floats(source), IMAGE)


def test_a_flipped_bit_in_a_zip_is_refused(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        archive.write(write(tmp_path / "a.tif", IMAGE), "a.tif")
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(WealdError, match=r"a\.zip.*CRC"):
        open_raster(path)


def test_a_moved_model_finds_its_pattern_and_writes_nothing_into_it(tmp_path):
    tiles(tmp_path / "old" / "year=2020")
    train(str(tmp_path / "old" / "year=2020" / "*.tif"), out=tmp_path / "old" / "run")
    new = (tmp_path / "old").rename(tmp_path / "new [2]")
    model = weald.load(new / "run" / "model.weald")
    assert np.isfinite(mapped(model, new / "year=2020" / "maps" / "map.tif")).all()
    for name in ("map.tif", "0_0.tif"):
        with pytest.raises(WealdError, match="would be read as a part of the input"):
            mapped(model, new / "year=2020" / name)


def test_resuming_notices_a_changed_or_added_tile(tmp_path, monkeypatch):
    model, digests, digest = train({"b": tiles(tmp_path / "t")}), [], mapping._digest
    monkeypatch.setattr(mapping, "_digest", lambda *given: digests.append(digest(*given)))
    mapped(model, tmp_path / "map.tif")
    mapped(model, tmp_path / "map.tif")
    for name, start in (("16_16.tif", 16), ("0.tif", 39)):
        piece(tmp_path / "t" / name, IMAGE[:, :16, :16], start, start)
        mapped(model, tmp_path / "map.tif")
    assert digests[0] == digests[1]
    assert len({*digests}) == 3


@pytest.mark.skipif(not os.path.exists("/proc/self/fd"), reason="It counts open files.")  # noqa: PTH110
def test_few_files_are_open_at_once(tmp_path):
    before = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    raster = open_raster(tiles(tmp_path, side=3))
    assert_array_equal(raster.read_floats(Window(0, 0, SIDE, SIDE)), IMAGE)
    assert len(os.listdir("/proc/self/fd")) - before < 100  # noqa: PTH208
