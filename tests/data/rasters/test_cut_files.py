"""A raster that is cut short is refused, even where the wanted cells are still there."""

import numpy as np
import pytest
import rasterio.shutil
import xarray

from tests.data.rasters.scenes import floats, write
from tests.variables.test_raster_values import mosaic
from weald.data.rasters.raster import ReadingRules
from weald.data.rasters.reading import open_raster
from weald.errors import WealdError

CELLS = np.random.default_rng(0).integers(1, 200, (1, 300, 310)).astype(np.uint8)
FORMATS = {
    **{"GTiff": "tif", "COG": "tif", "ENVI": "img", "EHdr": "bil", "HFA": "img", "RRASTER": "grd"},
    **{"SAGA": "sdat", "RST": "rst", "AAIGrid": "asc", "PNG": "png", "JPEG": "jpg", "ERS": "ers"},
    **{"JP2OpenJPEG": "jp2", "GPKG": "gpkg", "netCDF": "nc", "GRIB": "grb2", "GSBG": "grd"},
    **{"GS7BG": "grd", "PCIDSK": "pix", "PCRaster": "map", "NITF": "ntf", "BMP": "bmp"},
    **{"GSAG": "grd"},
}


def cut(path, share):
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])


@pytest.mark.parametrize("driver", FORMATS)
@pytest.mark.parametrize("share", [0.1, 0.9])
def test_a_cut_is_an_error_that_names_the_file(tmp_path, driver, share):
    (tmp_path / "copy").mkdir()
    path = tmp_path / "copy" / f"scene.{FORMATS[driver]}"
    cells = CELLS[..., :300] if driver == "GS7BG" else CELLS  # GDAL 3.12 writes only squares.
    rasterio.shutil.copy(write(tmp_path / "r.tif", cells), path, driver=driver)
    assert floats(path).shape == cells.shape
    cut(max(path.parent.iterdir(), key=lambda file: file.stat().st_size), share)
    for gdal_only in (True, False):
        with pytest.raises(WealdError, match="scene"):
            open_raster(path, rules=ReadingRules(gdal_only=gdal_only))


@pytest.mark.parametrize("width", [40, 64, 65])
@pytest.mark.parametrize("name", ["EHdr.bil", "ERS.ers", "RRASTER.grd"])
def test_a_cut_shows_in_a_narrow_raster_too(tmp_path, name, width):
    path = write(tmp_path / name, CELLS[..., :width], driver=name.partition(".")[0])
    cut(max(tmp_path.iterdir(), key=lambda file: file.stat().st_size), 0.7)
    with pytest.raises(WealdError, match=name):
        open_raster(path)


def test_a_mosaic_does_not_hide_a_cut(tmp_path):
    source = write(tmp_path / "part.img", CELLS, driver="ENVI")
    cut(source, 0.5)
    with pytest.raises(WealdError, match=r"part\.img is cut short"):
        open_raster(mosaic(tmp_path / "m.vrt", ["part.img"]).source)


@pytest.mark.parametrize("form", ["NETCDF4", "NETCDF3_64BIT", "NETCDF3_64BIT_DATA", "zarr"])
@pytest.mark.parametrize("share", [0.3, 0.95])
def test_a_cut_cube_is_an_error(tmp_path, form, share):
    axes = {"time": [0, 1], "y": np.arange(300.0), "x": np.arange(310.0)}
    data = xarray.DataArray(np.float32([*CELLS, *CELLS]), axes).to_dataset(name="rain")
    path = tmp_path / "scene.nc"
    if form == "zarr":
        data.to_zarr(path, consolidated=False)
    else:
        data.to_netcdf(path, format=form, engine="netcdf4", unlimited_dims=["time"])
    cut(max([path, *path.rglob("*")], key=lambda file: file.is_file() * file.stat().st_size), share)
    with pytest.raises(WealdError, match="scene"):
        floats(path)
