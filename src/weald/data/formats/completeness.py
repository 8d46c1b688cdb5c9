"""Check that vector files are whole. GDAL reads a cut one, and fills a disk, without a word."""

import errno
import json
import os
import struct
import zipfile
from contextlib import suppress
from itertools import chain
from pathlib import Path
from xml.parsers import expat

import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from weald.errors import WealdError
from weald.files import sidecars
from weald.sources import file_start

_RECORD_SEPARATOR = b"\x1e"


def check_whole(path: Path, source: str) -> None:
    """Refuse a vector file that is shorter than its header says, or whose zip or XML is broken."""
    parts = [path, *sidecars(path)] if path.is_file() else list(path.glob("*.gdbtablx"))
    if path.suffix.lower() == ".shp":
        for needed in sorted({".shx", ".dbf"} - {file.suffix.lower() for file in sidecars(path)}):
            raise WealdError(
                f"The shapefile {source} lacks its {needed} file. "
                f"Put {path.stem}{needed} in the same folder."
            )
    for file in filter(_is_cut_short, parts):
        subject = source if file == path else f"{file.name} of {source}"
        raise WealdError(f"{subject} is cut short. Copy it again.")
    if path.suffix.lower() == ".kmz":
        with zipfile.ZipFile(path) as archive:
            if damaged := archive.testzip():
                raise OSError(f"{damaged} in it is damaged")
    elif path.suffix.lower() in (".gpx", ".gml", ".xml", ".rss"):  # GDAL stops quietly at a flaw.
        try:
            with path.open("rb") as stream:
                expat.ParserCreate().ParseFile(stream)
        except (expat.ExpatError, ValueError, LookupError) as error:
            raise OSError(f"its XML is broken ({error})") from error


def rows_in_lines(path: Path) -> int:
    """The rows of a format with a line for each, where GDAL skips what it cannot read; else 0."""
    if path.suffix.lower() == ".mif":
        values = filter(Path.exists, map(path.with_suffix, (".mid", ".MID")))
        return next(map(_filled_lines, values), 0)
    if path.is_dir():
        return 0
    with path.open("rb") as stream:
        first = stream.readline(2**24)
        if first.startswith(_RECORD_SEPARATOR):
            return sum(line.count(_RECORD_SEPARATOR) for line in chain([first], stream))
    with suppress(ValueError, AttributeError):
        if b'"FeatureCollection"' not in first and json.loads(first).get("type") == "Feature":
            return _filled_lines(path)
    return 0


def _filled_lines(path: Path) -> int:
    with path.open("rb") as stream:
        return sum(not line.isspace() for line in stream)


def _is_cut_short(part: Path) -> bool:
    header = file_start(part, 72).ljust(72)
    suffix, size = part.suffix.lower(), part.stat().st_size
    if suffix == ".dbf":
        rows, header_bytes, row_bytes = struct.unpack_from("<4xIHH", header)
        return bool(not header_bytes or size < header_bytes + rows * row_bytes)
    if suffix in (".shp", ".shx"):
        return bool(size < 2 * struct.unpack_from(">24xI", header)[0])
    if suffix == ".gdbtablx":
        blocks, offset_bytes = struct.unpack_from("<4xI4xI", header)
        return bool(size < 16 + 1024 * blocks * offset_bytes)
    if header.startswith(b"PMTiles"):
        return bool(size < sum(struct.unpack_from("<56xQQ", header)))
    # SQLite misses only a cut within its last page.
    return header.startswith(b"SQLite format 3") and size % 512 != 0


def check_written(path: Path, driver: str, rows: int, complaints: list[str]) -> None:
    try:
        is_whole = _is_whole(path, driver, rows)
    except (DataLayerError, DataSourceError):
        is_whole = False
    # Every value is known to fit its field, so one that was not written met a full disk.
    if not is_whole or any("not successfully written" in each for each in complaints):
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
