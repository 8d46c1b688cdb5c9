"""Reading the vector formats of GDAL."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from weald.data.formats.batches import Batch, Request, regroup
from weald.data.formats.completeness import check_shapefile
from weald.data.formats.gdal import gdal_path, reading_settings
from weald.data.formats.plain_values import is_text
from weald.data.text.encoding import detect_encoding, known_encoding, wrong_encoding
from weald.errors import WealdError

_ZIPPED = (".shp", ".gdb", ".gpkg", ".fgb", ".geojson")
_AUTOMATIC_ID = re.compile(r"(ogc_)?fid(_\d+)?|objectid(_\d+)?", re.IGNORECASE)


def read(request: Request) -> Iterator[Batch]:
    try:
        with reading_settings(), gdal_path(request.path.resolve()) as path:
            yield from _read_layer(*_choose_layer(path, request), request)
    except (DataSourceError, DataLayerError, zipfile.BadZipFile) as error:
        raise WealdError(
            f"Cannot read {request.source} as a vector file. Check that it is whole, or export it "
            f"again. ({str(error).split('; It might help')[0]})"
        ) from error
    except UnicodeError as error:
        raise wrong_encoding(request.source, request.encoding or "UTF-8") from error


def only_layer(path: Path) -> str | None:
    """The name of a GeoPackage's one layer of features. None for any other file."""
    if path.suffix.lower() != ".gpkg":
        return None
    try:
        with reading_settings(), gdal_path(path.resolve()) as safe_path:
            return _choose_layer(safe_path, Request(path))[1]
    except (DataSourceError, WealdError):  # Reading it will say what is wrong.
        return None


def _datasets(path: Path, request: Request) -> list[str]:
    """GDAL's names for the file, or for the vector files in an archive or a folder."""
    suffix = path.suffix.lower()
    if suffix == ".shp":
        check_shapefile(path, request.source)
    if suffix != ".zip":
        return [str(path)]
    with zipfile.ZipFile(path) as archive:
        members = [PurePosixPath(name) for name in archive.namelist() if "__MACOSX" not in name]
    found = {part for m in members for part in (m, m.parent) if part.suffix.lower() in _ZIPPED}
    if not found:
        raise WealdError(
            f"{request.path} holds no vector file. Unzip it, and name the file to read."
        )
    return [f"/vsizip/{{{path}}}/{member}" for member in sorted(found)]


def _choose_layer(path: Path, request: Request) -> tuple[str, str]:
    layers: dict[str, tuple[str, str]] = {}
    spatial = []
    for dataset in _datasets(path, request):
        with warnings.catch_warnings(action="ignore"):
            listed = pyogrio.list_layers(dataset)
        for name, geometry_type in listed:
            label = name if name not in layers else dataset.rpartition("}/")[2]
            layers[label] = dataset, name
            spatial += [label] if geometry_type else []
    return layers[request.choose_part(list(layers), spatial or list(layers), "layer")]


def _read_layer(dataset: str, layer: str, request: Request) -> Iterator[Batch]:
    with warnings.catch_warnings(action="ignore"):
        is_json = dataset.lower().endswith(("json", "jsonl"))  # Each opening parses all of it.
        is_dbf = dataset.lower().endswith((".shp", ".dbf"))
        info = {} if is_json or is_dbf else pyogrio.read_info(dataset, layer=layer)
        encoding = _dbf_encoding(dataset, layer, request) if is_dbf else None
        counted = pyogrio.read_info(dataset, layer=layer, encoding=encoding) if is_dbf else info
        total = max(counted.get("features", 0), 0) or None
        request.check_size(total or 0)
        own_id = _meaningful_id(dataset, layer, info)
        time_types = _time_types(dataset, layer, info)
    options = {"layer": layer, "encoding": encoding, "return_fids": bool(own_id)}
    with pyogrio.open_arrow(dataset, use_pyarrow=True, **options) as (meta, reader):
        start = 0
        for table in regroup(reader, reader.schema, request.rows_per_batch(len(reader.schema))):
            shapes = None
            if meta["geometry_type"] is not None:
                last = table.num_columns - 1
                shapes = _geometries(table.column(last), dataset, layer, start)
                table = table.remove_column(last)
            try:
                table.validate(full=True)
            except pa.ArrowInvalid as error:
                raise UnicodeError from error
            for name, kind in time_types.items():
                at = table.column_names.index(name)
                table = table.set_column(at, name, table[name].cast(kind))
            identifiers = (own_id,) if own_id else ()
            yield Batch(table, shapes, _declared_crs(meta["crs"]), identifiers, total)
            start += table.num_rows


def _declared_crs(crs: str | None) -> str | None:
    """A GeoPackage must name a CRS, so it has placeholders for none."""
    return None if crs is None or '["Undefined ' in crs[:40] else crs


def _meaningful_id(dataset: str, layer: str, info: dict[str, Any]) -> str | None:
    """The name of the layer's key, where it is more than the automatic numbering of the rows."""
    name = info.get("fid_column")
    if not name or name in list(info["fields"]):
        return None
    if _AUTOMATIC_ID.fullmatch(name):
        ids = pyogrio.raw.read(
            dataset, layer=layer, columns=[], read_geometry=False, return_fids=True
        )[1]
        if np.array_equal(ids, np.arange(1, len(ids) + 1)):
            return None
    return str(name)


def _time_types(dataset: str, layer: str, info: dict[str, Any]) -> dict[str, pa.DataType]:
    """Whether times are local or in UTC. GDAL decides that by format; their text knows better."""
    types = {}
    for name, kind in zip(info.get("fields", ()), info.get("dtypes", ()), strict=True):
        if kind != "datetime64[ms]":
            continue
        quoted = name.replace('"', '""')
        options = {"columns": [name], "where": f'"{quoted}" IS NOT NULL', "max_features": 1}
        first = pyogrio.raw.read(dataset, layer=layer, datetime_as_string=True, **options)[3][0]
        if len(first) and not re.search("[-+]", first[0][11:]):
            types[name] = pa.timestamp("ms", "UTC" if first[0].endswith("Z") else None)
    return types


def _dbf_encoding(dataset: str, layer: str, request: Request) -> str | None:
    """The encoding of a shapefile, which need not declare one. Other formats are UTF-8."""
    if request.encoding:
        return known_encoding(request.encoding)
    if pyogrio.read_info(dataset, layer=layer)["encoding"].upper() == "UTF-8":
        return None
    # Latin-1 maps bytes to characters one to one, so this recovers the bytes.
    table = pyogrio.read_arrow(dataset, layer=layer, read_geometry=False, encoding="ISO-8859-1")[1]
    words = list(table.column_names)
    for column in table.columns:
        if is_text(column.type):
            words += column.filter(pc.invert(pc.string_is_ascii(column)))[:1000].to_pylist()
    return detect_encoding("\n".join(words).encode("latin-1"), request.source)


def _geometries(wkb: pa.ChunkedArray, dataset: str, layer: str, start: int) -> np.ndarray:
    try:
        return shapely.from_wkb(wkb.to_numpy(), on_invalid="fix")
    except (NotImplementedError, shapely.errors.GEOSException):
        # Curves, as ArcGIS draws them. GDAL's other reader turns them into short straight lines.
        straight = pyogrio.raw.read(
            dataset, layer=layer, columns=[], skip_features=start, max_features=len(wkb)
        )[2]
        return shapely.from_wkb(straight, on_invalid="fix")
