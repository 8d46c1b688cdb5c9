"""Refuse a raster file that is shorter than it declares. Several readers would pad it with 0."""

import gzip
import io
import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import rasterio

from weald.errors import WealdError
from weald.sources import file_start

_PCRASTER_HEADER = 256
_SHORT_ROW = 64
_TEXT_GRIDS = {"AAIGrid": 0, "GRASSASCIIGrid": 0, "ISG": 0, "GSAG": 8}  # Bare numbers in a header.
_HEADER_LINES = re.compile(rb"\s*(?:(?!nan|null|inf)[a-z][^\r\n]*\s+)*", re.IGNORECASE)


def check_dataset(dataset: Any) -> None:
    """Refuse a cut file, by our error or GDAL's, even if the cells that are wanted are there."""
    path, driver = Path(dataset.files[0] if dataset.files else ""), dataset.driver
    if driver in ("VRT", "GTI") or not (dataset.count and path.is_file()):
        return
    if driver == "netCDF":
        check_netcdf(path)
    elif (declared := _declared_size(dataset, path)) is not None:
        found = _envi_size(dataset, path) if driver == "ENVI" else path.stat().st_size
        if found < declared:
            raise _cut_short(path, f"it has {found:,} of {declared:,} bytes")
    elif driver in _TEXT_GRIDS:  # GDAL takes exponential time to find that a late row is not there.
        if _count_numbers(path) < dataset.height * dataset.width + _TEXT_GRIDS[driver]:
            raise _cut_short(path, "it has fewer numbers than cells")
    elif driver == "GRIB":  # GDAL would leave out the last message, and so a band.
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - 4096))
            if b"7777" not in file.read().rstrip(b"\0")[-16:]:
                raise _cut_short(path, "its last message has no end")
    elif driver not in ("XYZ", "ZMap"):
        _read_end_rows(dataset)


def _read_end_rows(dataset: Any) -> None:
    """Read the first row and the last, since rows are stored from the top or from the bottom.

    For part of a long row, and for any short one, GDAL has a shortcut that misses the file's end.
    """
    first, last = 0 if dataset.block_shapes[0][0] == 1 else dataset.width - 1, dataset.height - 1
    with rasterio.Env(**{"GDAL_ONE_BIG_READ": "NO"} if dataset.width <= _SHORT_ROW else {}):
        for row in [last] if dataset.driver == "JP2OpenJPEG" else [0, last]:
            dataset.read(dataset.count, window=((row, row + 1), (first, dataset.width)))


def check_netcdf(path: Path) -> None:
    """Refuse a cut classic file, which the library reads past its end. HDF5 checks itself."""
    if file_start(path, 4) in (b"CDF\x01", b"CDF\x02"):
        from scipy.io import netcdf_file

        try:
            with path.open("rb") as file:
                netcdf_file(file, mmap=True).close()
        except (ValueError, LookupError, TypeError):
            raise _cut_short(path, "it ends before its variables do") from None


def check_large_netcdf(path: Path, least: int) -> None:
    """Refuse a classic file of 64-bit data with under `least` bytes. SciPy cannot read those."""
    if file_start(path, 4) == b"CDF\x05" and path.stat().st_size < least:
        raise _cut_short(path, f"it has {path.stat().st_size:,} of at least {least:,} bytes")


def _cut_short(path: Path, sign: str) -> WealdError:
    return WealdError(f"{path} is cut short: {sign}. Copy or download it again.")


def _count_numbers(path: Path) -> int:
    count, last = 0, b" "
    with path.open("rb") as file:
        header = _HEADER_LINES.match(file.read(4096))
        file.seek(header.end() if header else 0)
        while block := file.read(2**22):
            is_space = np.frombuffer(last + block, np.uint8) <= ord(" ")
            count, last = count + int(np.count_nonzero(is_space[:-1] > is_space[1:])), block[-1:]
    return count


def _cell_bytes(dataset: Any) -> int:
    return dataset.height * dataset.width * sum(np.dtype(kind).itemsize for kind in dataset.dtypes)


def _declared_size(dataset: Any, path: Path) -> int | None:
    """The bytes that a file says it has, or None if its format does not say."""
    match dataset.driver:
        case "GTiff":  # GDAL gives a lone strip the number of the first block.
            corners = (0, 0), (dataset.height - 1, dataset.width - 1)
            return max(sum(tiff_block(dataset, dataset.count, *cell)) for cell in corners)
        case "ENVI":
            return int(dataset.tags(ns="ENVI").get("header_offset", 0)) + _cell_bytes(dataset)
        case "GPKG" | "MBTiles":
            header = file_start(path, 32)
            page, pages = int.from_bytes(header[16:18]), int.from_bytes(header[28:32])
            return (65536 if page == 1 else page) * pages
        case "PCIDSK":
            return 512 * int(file_start(path, 32)[16:])
        case "PCRaster":
            return _PCRASTER_HEADER + _cell_bytes(dataset)
    return None


def tiff_block(dataset: Any, band: int, row: int, column: int) -> list[int]:
    """The offset and the size in bytes of the block that holds a cell. Each is 0 if unknown."""
    height, width = dataset.block_shapes[0]
    tags = (f"BLOCK_{item}_{column // width}_{row // height}" for item in ("OFFSET", "SIZE"))
    return [int(dataset.get_tag_item(tag, "TIFF", bidx=band) or 0) for tag in tags]


def _envi_size(dataset: Any, path: Path) -> int:
    """The bytes that an ENVI file has once it is decompressed."""
    if dataset.tags(ns="ENVI").get("file_compression", "0") == "0":
        return path.stat().st_size
    try:
        with gzip.open(path) as file:
            return file.seek(0, io.SEEK_END)
    except (EOFError, OSError, zlib.error):
        raise _cut_short(path, "it cannot be decompressed") from None
