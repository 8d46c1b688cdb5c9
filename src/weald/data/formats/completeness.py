"""GDAL can read a shortened file, and write to a full disk, without a word. These checks tell."""

import errno
import os
import struct
from pathlib import Path

import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from weald.errors import WealdError
from weald.files import sidecars


def check_shapefile(path: Path, source: str) -> None:
    present = {file.suffix.lower() for file in sidecars(path)}
    for needed in sorted({".shx", ".dbf"} - present):
        raise WealdError(
            f"The shapefile {source} lacks its {needed} file. "
            f"Put {path.stem}{needed} in the same folder."
        )
    for file in filter(_is_cut_short, [path, *sidecars(path)]):
        raise WealdError(f"{file.name} of the shapefile {source} is cut short. Copy it again.")


def _is_cut_short(part: Path) -> bool:
    with part.open("rb") as stream:
        header = stream.read(28).ljust(28)
    if part.suffix.lower() == ".dbf":
        rows, header_bytes, row_bytes = struct.unpack_from("<4xIHH", header)
        return bool(not header_bytes or part.stat().st_size < header_bytes + rows * row_bytes)
    if part.suffix.lower() in (".shp", ".shx"):
        return bool(part.stat().st_size < 2 * struct.unpack(">24xI", header)[0])
    return False


def check_written(path: Path, driver: str, rows: int) -> None:
    try:
        is_whole = _is_whole(path, driver, rows)
    except (DataLayerError, DataSourceError):
        is_whole = False
    if not is_whole:
        raise OSError(errno.EIO, "only part of it reached the disk")


def _is_whole(path: Path, driver: str, rows: int) -> bool:
    if driver == "GeoJSON":
        with path.open("rb") as stream:
            stream.seek(-min(5, path.stat().st_size), os.SEEK_END)
            return stream.read() == b"\n]\n}\n"
    if driver == "FlatGeobuf":
        found = pyogrio.raw.read(path, columns=[], read_geometry=False, return_fids=True)[1]
        return len(found) == rows
    if any(_is_cut_short(part) or not part.stat().st_size for part in [path, *sidecars(path)]):
        return False
    return driver == "GPKG" or pyogrio.read_info(path)["features"] == rows
