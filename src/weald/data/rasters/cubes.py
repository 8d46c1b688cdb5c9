"""Read NetCDF and Zarr files through xarray, since GDAL knows too little of the CF conventions."""

import json
import mmap
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from weald.data.rasters import completeness, unpacking
from weald.data.rasters.arrays import ArrayRaster
from weald.data.rasters.axes import find_axes
from weald.data.rasters.raster import Band, ReadingRules, Window
from weald.errors import WealdError, listed

_UNWRITTEN = 9.969209968386869e36  # NetCDF's own marker, in a float that has no _FillValue.


class CubeRaster(ArrayRaster):
    """A raster in a NetCDF or Zarr file. `part` picks a variable, a band, or `VARIABLE::BAND`."""

    def __init__(self, path: Path, part: str | None, rules: ReadingRules) -> None:
        self.label = str(path) if part is None else f"{path}::{part}"
        name, _, band = (part or "").partition("::")
        group, _, name = name.strip("/").rpartition("/")
        with _reading(self.label):
            self._dataset = dataset = _open(path, group or None)
            names = _gridded(dataset, path)
            if name in names:
                names = [name]
            elif name and (band or len(names) > 1):
                raise WealdError(
                    f"There is no variable {self.label}. Choose from {listed(names)}, and for one "
                    "of its bands write PATH::VARIABLE::BAND."
                )
            else:
                band = name
            if len({find_axes(dataset[each]) for each in names}) > 1:
                raise WealdError(
                    f"The variables of {path} lie on several grids. Write PATH::NAME, with one of "
                    f"{listed(names)}."
                )
            super().__init__(_north_up(dataset[names]), band or None, rules)
        self.files = (path.absolute(),)
        self.codings = [
            each._replace(nodata=(_UNWRITTEN,))
            if each.dtype.kind == "f" and not each.nodata
            else each
            for each in self.codings
        ]
        self._follow_chunks(dataset[names[0]])
        self.release()

    def release(self) -> None:
        self._dataset.close()

    def _follow_chunks(self, array: Any) -> None:
        chunks = array.encoding.get("preferred_chunks", {})
        if self._x not in chunks:
            return
        self.block = chunks[self._y], chunks[self._x]
        if unpacking.is_oversized(self.block, self.width, len(self.bands) * array.dtype.itemsize):
            together = any(chunks[name] > 1 for name in self._other_dimensions(array))
            rows, self.block = self.block[0], unpacking.BLOCK
            self._unpacked = unpacking.Unpacked((self.height, self.width), rows, rows, together)

    def _read_stored(self, window: Window, bands: Sequence[int]) -> list[Band]:
        with _reading(self.label):
            return super()._read_stored(window, bands)


def cube_variables(path: Path) -> list[str]:
    """The names of a file's variables that lie on a grid, outside any group."""
    with _reading(str(path)), _open(path, None) as dataset:
        return _gridded(dataset, path)


@contextmanager
def _reading(label: str) -> Iterator[None]:
    """Report any failure as an unreadable raster, since each codec has errors of its own."""
    try:
        yield
    except (WealdError, MemoryError):
        raise
    except Exception as error:
        raise WealdError(
            f"Cannot read {label} as a raster: {str(error).rstrip('.')}. "
            "Check that it is a complete copy."
        ) from error


def _open(path: Path, group: str | None) -> Any:
    """Open a dataset still packed, so that codes keep their type and --nodata-value its meaning."""
    backend = "zarr" if path.is_dir() else "netCDF4"
    if not (find_spec("rioxarray") and find_spec(backend)):
        raise WealdError(f"To read NetCDF and Zarr files, such as {path}, install 'weald[xarray]'.")
    import xarray

    options: dict[str, Any] = {"mask_and_scale": False, "decode_times": False, "cache": False}
    source: Any = path.absolute()
    place: dict[str, Any] = {"engine": backend.lower(), "group": group}
    if path.is_dir():
        _refuse_code(path / (group or ""))
        options["consolidated"] = False
    else:
        completeness.check_netcdf(path)
        if os.name == "nt" and not str(source).isascii():
            manager = xarray.backends.CachingFileManager(_mapped_netcdf, source, mode="r")
            source, place = xarray.backends.NetCDF4DataStore(manager, group, "r"), {}
    with warnings.catch_warnings(action="ignore"):  # Of conventions broken in what is not used.
        dataset = xarray.open_dataset(source, decode_coords="all", **place, **options)
        for name in list(dataset.indexes):
            with suppress(ValueError, OverflowError):  # "Months since" stay numbers.
                axis = xarray.Dataset({"axis": dataset[name].variable.to_base_variable()})
                dataset.coords[name] = xarray.decode_cf(axis)["axis"].variable
    if path.is_file():
        completeness.check_large_netcdf(path, sum(a.nbytes for a in dataset.data_vars.values()))
    return dataset


def _mapped_netcdf(path: Path, mode: str) -> Any:
    """Open a file through a memory map, as on Windows NetCDF's library finds only ASCII paths."""
    import netCDF4

    with path.open("rb") as file:
        content: Any = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return netCDF4.Dataset("mapped", "r", memory=content)


def _refuse_code(store: Path) -> None:
    for file in [*store.glob("*/.zarray"), *store.glob("*/zarr.json")]:
        if re.search(r'"(numcodecs\.)?pickle"', json.dumps(json.loads(file.read_bytes()))):
            raise WealdError(f"{file.parent} is pickled, so reading it could run code. Remove it.")


def _gridded(dataset: Any, path: Path) -> list[str]:
    arrays = dataset.data_vars.items()
    names = [str(name) for name, array in arrays if array.dtype.kind in "biuf" and find_axes(array)]
    if not names:
        raise WealdError(
            f"No variable of {path} lies on a grid of x and y, or of longitude and latitude. "
            "Interpolate it to a regular grid, or name one in a group, as PATH::GROUP/NAME."
        )
    return names


def _north_up(dataset: Any) -> Any:
    """Flip a dataset to north up, since its map would be a GeoTIFF that many programs mishandle."""
    for name, sign in zip(find_axes(dataset) or (), (1, -1), strict=False):
        steps = dataset[name].astype(float).diff(name)
        if name in dataset.coords and 2 * (sign * steps < 0).sum() > steps.size:
            dataset = dataset.isel({name: slice(None, None, -1)})
    return dataset
