"""Which cells of a file are missing, and what the others hold."""

import pickle

import numpy as np
import pytest
import rasterio
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.data.rasters.scenes import IMAGE, INSIDE, floats, train, write
from tests.variables.landscapes import NORTH, WEST, in_cells, measure
from weald.data.rasters import unpacking
from weald.data.rasters.files import FileRaster
from weald.data.rasters.raster import ReadingRules, Window
from weald.data.rasters.reading import open_raster
from weald.variables.layers import Recipe, open_layer

TYPES = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "int64", "float32", "float64"]
TRANSFORMS = [(30, 0, 0, -30), (30, 0, 0, 20), (-30, 0, 0, -30), (24, 18, 18, -24)]


@settings(max_examples=150)
@given(
    dtype=st.sampled_from(TYPES),
    nodata=st.sampled_from([None, 0, 7, 7.5, 127, -1, -9999.9, 1e20, -3.4e38, np.nan]),
    masking=st.sampled_from([None, "mask", "alpha"]),
    scaling=st.sampled_from([(1, 0), (0.01, -5), (-2, 1e9)]),
    steps=st.sampled_from(TRANSFORMS),
    count=st.sampled_from([1, 3]),
)
def test_values_and_masks_are_gdals(
    tmp_path_factory, dtype, nodata, masking, scaling, steps, count
):
    random, kind = np.random.default_rng(0), np.dtype(dtype)
    limits = np.finfo(kind) if kind.kind == "f" else np.iinfo(kind)
    if masking or (nodata is not None and not limits.min <= nodata <= limits.max):
        nodata = nodata if kind.kind == "f" and not masking else None
    pool = [0, 1, 7, 8, 127]
    if nodata is not None and kind.kind == "f":
        pool += [nodata, float(np.float32(nodata)), nodata * (1 + 3e-7), nodata * (1 - 6e-7)]
    cells = random.choice(np.array(pool, kind), (count, 6, 7))
    visible, options = random.random((6, 7)) < 0.7, {}
    if masking == "alpha" and dtype in ("uint8", "uint16"):
        cells, options = np.array([*cells, visible * kind.type(limits.max)]), {"alpha": True}
    elif masking:
        options = {"mask": visible}
    transform = rasterio.Affine(*steps[:2], WEST, *steps[2:], NORTH)
    scales = [[each] * len(cells) for each in scaling]
    path = tmp_path_factory.mktemp("raster") / "r.tif"
    write(path, cells, transform=transform, nodata=nodata, scales=scales, **options)
    with rasterio.open(path) as raster:
        stored = raster.read(list(range(1, count + 1)), masked=True)
    expected = (stored.astype(float) * scaling[0] + scaling[1]).filled(np.nan)
    rows, columns = np.indices((6, 7)).reshape(2, -1) + random.uniform(0.01, 0.99, (2, 42))
    layer = open_layer(Recipe("raster", "r", str(path)))
    found = measure(layer, in_cells(shapely.points(columns, rows), transform))
    np.testing.assert_allclose(found.reshape(expected.shape), expected, rtol=2e-7)


def test_float64_cells_that_hold_float32s_marker_are_missing(tmp_path):
    path = write(tmp_path / "r.tif", np.array([[np.float32(-9999.9), 1]], float), nodata=-9999.9)
    np.testing.assert_array_equal(floats(path), [[[np.nan, 1]]])
    assert not np.isnan(floats(path, rules=ReadingRules(literal_tags=True))).any()


@pytest.mark.parametrize(("dtype", "opaque"), [("uint16", 65535), ("int16", 32767), ("f4", 255)])
def test_alpha_masks_any_number_of_bands_and_is_no_variable(tmp_path, dtype, opaque):
    cells = np.array([*IMAGE, INSIDE * opaque], dtype)
    path = write(tmp_path / "warped.tif", cells, alpha=True)
    np.testing.assert_array_equal(floats(path), np.where(INSIDE, IMAGE, np.nan))
    np.testing.assert_array_equal(floats(path, part="2")[0], np.where(INSIDE, IMAGE[1], np.nan))
    np.testing.assert_array_equal(floats(path, part="6")[0], cells[5])
    model = train(path)
    assert model.variables == [f"warped_{band}" for band in range(1, 6)]
    np.testing.assert_array_equal(model.predict_raster() != 255, INSIDE)


@pytest.mark.parametrize("is_land", [INSIDE, ~INSIDE])
def test_near_infrared_that_is_tagged_as_alpha_is_data(tmp_path, is_land):
    cells = (IMAGE[:4] // 16).astype(np.uint8)
    cells[3] *= is_land
    path = write(tmp_path / "rgbn.tif", cells)
    with rasterio.open(path) as raster:
        assert raster.colorinterp[3].name == "alpha"
    np.testing.assert_array_equal(floats(path), cells)


@pytest.mark.parametrize(
    ("dtype", "layout"),
    [
        ("uint16", {"blockysize": 2100}),
        ("uint16", {"blockysize": 700, "interleave": "band"}),
        ("uint8", {"blockysize": 2100}),
        ("uint8", {"blockysize": 2100, "interleave": "band"}),
    ],
)
def test_a_huge_strip_is_decompressed_once(tmp_path, monkeypatch, dtype, layout):
    random = np.random.default_rng(0)
    cells, mask = (
        random.integers(0, 99, (2, 2100, 30)).astype(dtype),
        random.random((2100, 30)) < 0.9,
    )
    mask = mask if layout["blockysize"] < 2000 else None  # GDAL cannot write it for a lone strip.
    path = write(tmp_path / "r.tif", cells, mask=mask, compress="deflate", **layout)
    monkeypatch.setattr(unpacking, "_LARGEST_BLOCK", 2000)
    read, counts = FileRaster._read_stored, []

    def counted(self, window, bands):
        counts.append(window.height * window.width * len(bands))
        return read(self, window, bands)

    monkeypatch.setattr(FileRaster, "_read_stored", counted)
    raster, expected = open_raster(path), np.where(True if mask is None else mask, cells, np.nan)
    for row in random.integers(0, 1800, 20):
        window = Window(row, 3, 300, 20)
        np.testing.assert_array_equal(raster.read_floats(window), expected[:, *window.slices()])
    assert sum(counts) == cells.size
    copy = pickle.loads(pickle.dumps(raster))
    np.testing.assert_array_equal(copy.read_floats(window), expected[:, *window.slices()])
