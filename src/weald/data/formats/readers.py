"""Which reader takes which file. Readers are imported on use: a plain table needs no GDAL."""

import csv
import re
import shutil
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from pathlib import Path, PurePath

import pyarrow as pa

from weald.data.formats import archives
from weald.data.formats.batches import Batch, Request
from weald.data.formats.tables import LIBRARY_READERS
from weald.data.text.content import UNPACKERS
from weald.errors import WealdError
from weald.files import scratch_folder
from weald.sources import PARQUET, file_start

# GDAL is offered every other file.
_READERS = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt", ".psv", ".dat", ".data"], "delimited"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "excel"),
    **dict.fromkeys(PARQUET, "parquet"),
    **dict.fromkeys(LIBRARY_READERS, "tables"),
    **dict.fromkeys(UNPACKERS, "compressed"),
    **dict.fromkeys([".zip", ".shz"], "zip"),
}
_RUNS_CODE = (".pkl", ".pickle", ".joblib")
_UNREAD = {
    **dict.fromkeys([".rds", ".rda", ".rdata"], ("R", "write.csv, or sf::st_write to a .gpkg")),
    **dict.fromkeys([".sav", ".zsav"], ("SPSS", "Save As, to a .csv or .dta file")),
}
# These only tell the data in an archive from its notes and sidecars.
_USUAL_VECTORS = (
    *(".shp", ".gdb", ".gpkg", ".fgb", ".geojson", ".geojsonl", ".topojson"),
    *(".kml", ".kmz", ".gpx", ".gml", ".mif", ".sqlite", ".dxf"),
)
_OFTEN_NOTES = (".txt", ".json", ".dat", ".data")
_JSON_FEATURES = re.compile(
    rb'(?s)[^\[{]*\{(\s*"type"\s*:\s*"((Multi)?(Point|LineString|Polygon)|GeometryCollection)"'
    rb'|.*("type"\s*:\s*"(Feature|FeatureCollection|Topology)"|"geometryType"\s*:\s*"esri'
    rb'|gdal_streamed_alg|"features"\s*:\s*\[\s*\{\s*"(type|id|geometry|properties|attributes)"))'
)


def read(request: Request) -> Iterator[Batch]:
    try:
        kind = _kind_of(request)
        if kind == "zip":
            yield from _read_archive(request)
        elif kind == "compressed":
            unpack = UNPACKERS[request.path.suffix.lower()]
            with scratch_folder() as folder:  # Unpacking it to a copy verifies its checksum.
                path = folder / request.path.stem
                with unpack(request.path) as packed, path.open("wb") as copy:
                    shutil.copyfileobj(packed, copy)
                yield from read(replace(request, path=path, name=request.file))
        elif request.part is not None and kind not in ("excel", "vector"):
            raise WealdError(
                f"{request.file} has no layers or sheets. Leave out '::{request.part}'."
            )
        else:
            yield from import_module(f"weald.data.formats.{kind}").read(request)
    except MemoryError as error:
        raise WealdError(
            f"{request.source} does not fit in memory. Take a sample of its rows or columns."
        ) from error
    except (OSError, pa.ArrowException, csv.Error, *archives.ERRORS) as error:
        raise request.unreadable(error) from error


def _kind_of(request: Request) -> str:
    path = request.path
    suffix, inner = path.suffix.lower(), Path(path.stem).suffix.lower()
    if path.is_dir():
        holds_shapefiles = any(file.suffix.lower() == ".shp" for file in path.iterdir())
        return "vector" if suffix == ".gdb" or holds_shapefiles else "parquet"
    if suffix in _RUNS_CODE:
        raise WealdError(
            f"{request.file} is a pickle, which can run code when it is opened, so it is never "
            "read. Save the table as a .parquet file."
        )
    if suffix in _UNREAD:
        program, remedy = _UNREAD[suffix]
        raise WealdError(
            f"{request.file} is in {program}'s own format, which weald does not read. In "
            f"{program}, export the table with {remedy}."
        )
    if suffix in UNPACKERS and inner not in (*_USUAL_VECTORS, *_RUNS_CODE, ".tar"):
        is_text = _READERS.get(inner, "delimited") == "delimited"  # That reader unpacks it.
        return "delimited" if is_text and inner not in _UNREAD else "compressed"
    if suffix in (".tab", ".json", ".jsonl", ".ndjson"):
        head = file_start(path, 2**16)
        is_mapinfo = head.lstrip()[:6].lower() == b"!table"
        if is_mapinfo or (suffix != ".tab" and _JSON_FEATURES.match(head)):
            return "vector"
    return _READERS.get(suffix, "vector")


def _read_archive(request: Request) -> Iterator[Batch]:
    """Read a layer of any of the vector files in a zip, or else one of its tables."""
    members = archives.members(request.path)
    vectors = [member for member in members if _is_vector(member, members)]
    named = [each for each in members if request.part in (str(each), each.name, each.stem)]
    if vectors and (any(each in vectors for each in named) or not _tables(named)):
        from weald.data.formats import vector

        with archives.extracted(request.path, vectors, request.file) as paths:
            yield from vector.read(request, dict(zip(map(str, vectors), paths, strict=True)))
        return
    tables = _tables(named) or named or _tables(members) or members
    by_name = {str(member): member for member in tables}
    # Where only one file could be meant, `::PART` is its sheet.
    choice = replace(request, part=None) if named or len(tables) == 1 else request
    chosen = by_name[choice.choose_part(list(by_name), list(by_name), "table")]
    with archives.extracted(request.path, [chosen], request.file) as (path,):
        part = None if named else request.part
        yield from read(replace(request, path=path, part=part, name=f"{chosen} in {request.file}"))


def _is_vector(member: PurePath, members: list[PurePath]) -> bool:
    if member.suffix.lower() != ".tab":
        return member.suffix.lower() in _USUAL_VECTORS
    return any(member.with_suffix(index) in members for index in (".id", ".ID"))  # MapInfo's.


def _tables(members: list[PurePath]) -> list[PurePath]:
    tables = [each for each in members if each.suffix.lower() in (*_READERS, ".dbf")]
    return [each for each in tables if each.suffix.lower() not in _OFTEN_NOTES] or tables
