"""Reading the vector formats of GDAL."""

import re
import warnings
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError, GeometryError

from weald.data.crs import declared_crs
from weald.data.formats import kml
from weald.data.formats.batches import Batch, Request, regroup
from weald.data.formats.completeness import check_whole, rows_in_lines
from weald.data.formats.gdal import readable_path, reading_settings, refuse_pointers
from weald.data.formats.geoarrow import declared_geometries
from weald.data.formats.plain_values import is_text
from weald.data.formats.wkb import from_wkb
from weald.data.text.encoding import detect_encoding, known_encoding, wrong_encoding
from weald.data.text.tables import unused_name
from weald.errors import WealdError

_AUTOMATIC_ID = re.compile(r"(ogc_)?fid(_\d+)?|objectid(_\d+)?|_?rowid_?", re.IGNORECASE)
_COUNTS_DELETED_ROWS = ("ESRI Shapefile", "MapInfo File", "GPKG")
_ZONED = r":\d\d(\.\d+)?(Z|[-+][\d:]+)$"
_DOMAIN = b"GDAL:OGR:domain_name"
_CODED_DOMAINS = {
    "GPKG": "SELECT constraint_name FROM gpkg_data_column_constraints WHERE constraint_type='enum'",
    "OpenFileGDB": "SELECT Name FROM GDB_Items WHERE Definition LIKE '%GPCodedValueDomain%'",
}


class _Layer(NamedTuple):
    dataset: str
    name: str
    is_spatial: bool


def read(request: Request, files: dict[str, Path] | None = None) -> Iterator[Batch]:
    """Read one layer of the request's file, or of the `files` that were unpacked from it."""
    try:
        with ExitStack() as stack:
            with reading_settings():
                dataset, layer, _ = _choose_layer(files or _files(request.path), request, stack)
            batches = stack.enter_context(closing(_read_layer(dataset, layer, request)))
            while True:
                with reading_settings():  # They are global, so they must not outlast the step.
                    batch = next(batches, None)
                if batch is None:
                    return
                yield batch
    except GeometryError as error:
        raise WealdError(
            f"{request.source} declares a layer of surfaces, such as a TIN or a polyhedral "
            f"surface. Export it as multi-polygons. ({error})"
        ) from error
    except (DataSourceError, DataLayerError) as error:
        if "not recognized as" in str(error):
            raise request.unreadable("it is not a table or a vector file") from error
        raise request.unreadable(error) from error
    except UnicodeError as error:
        raise wrong_encoding(request.source, request.encoding or "UTF-8") from error


def only_layer(path: Path) -> str | None:
    """The name of a GeoPackage's one layer of features. None for any other file."""
    if path.suffix.lower() != ".gpkg":
        return None
    try:
        with reading_settings(), ExitStack() as stack:
            return _choose_layer(_files(path), Request(path), stack).name
    except (DataSourceError, DataLayerError, OSError, WealdError):  # Reading it will say why.
        return None


def _files(path: Path) -> dict[str, Path]:
    if path.is_dir() and path.suffix.lower() != ".gdb":
        return {file.name: file for file in sorted(path.glob("[!.]*.[sS][hH][pP]"))}
    return {path.name: path}


def _choose_layer(files: dict[str, Path], request: Request, stack: ExitStack) -> _Layer:
    layers: dict[str, _Layer] = {}
    for member, given in files.items():
        path = given.resolve()
        source = request.file if given == request.path else f"{member} in {request.file}"
        if path.is_file():
            refuse_pointers(path, source)
        check_whole(path, source)
        dataset = str(stack.enter_context(readable_path(path)))
        with warnings.catch_warnings(action="ignore"):
            listed = pyogrio.list_layers(dataset)
        for name, geometry_type in listed:
            label = name if name not in layers else unused_name(member, layers)
            layers[label] = _Layer(dataset, name, bool(geometry_type))
    names = list(layers)
    if request.part is None and len(names) > 1:
        names = [n for n in names if n != "layer_styles"]  # QGIS keeps its styles there.
        names = [n for n in names if len(names) == 1 or _has_rows(layers[n])] or names
    likely = [name for name in names if layers[name].is_spatial] or names
    return layers[request.choose_part(names, likely, "layer")]


def _has_rows(layer: _Layer) -> bool:
    options = {"layer": layer.name, "batch_size": 1, "use_pyarrow": True}
    with (
        warnings.catch_warnings(action="ignore"),
        pyogrio.open_arrow(layer.dataset, **options) as (_, reader),
    ):
        return any(piece.num_rows for piece in reader)


def _read_layer(dataset: str, layer: str, request: Request) -> Generator[Batch]:
    with warnings.catch_warnings(action="ignore"):
        is_json = dataset.lower().endswith(("json", "jsonl"))  # Each opening parses all of it.
        is_dbf = dataset.lower().endswith((".shp", ".dbf"))
        encoding = _dbf_encoding(dataset, layer, request) if is_dbf else None
        info = {} if is_json else pyogrio.read_info(dataset, layer=layer, encoding=encoding)
        total = max(info.get("features", 0), 0) or None
        request.check_size(total or 0)
        own_id = _meaningful_id(dataset, layer, info)
    options = {"encoding": encoding, "return_fids": bool(own_id), "datetime_as_string": True}
    identifiers = (own_id,) if own_id else ()
    start, zones = 0, dict[str, str | None]()

    def straightened() -> np.ndarray:
        """The batch's WKB from GDAL's other reader, which turns curves into short lines."""
        window = {"skip_features": start, "max_features": table.num_rows}
        return pyogrio.raw.read(dataset, layer=layer, columns=[], **window)[2]

    with pyogrio.open_arrow(dataset, layer, use_pyarrow=True, **options) as (meta, reader):
        coded = _coded_fields(reader.schema, dataset, info.get("driver"))
        if info.get("driver") == "LIBKML":
            reader = kml.as_data(reader.read_all(), Path(dataset), request).to_reader()
        for table in regroup(reader, reader.schema, request.rows_per_batch(len(reader.schema))):
            shapes, fields = None, table
            if meta["geometry_type"] is not None:
                name = next(iter(declared_geometries(table.schema)))
                at = table.schema.get_all_field_indices(name)[-1]
                shapes = from_wkb(table.column(at).to_numpy(), request.source, straightened)
                fields = table.remove_column(at)
            crs = declared_crs(meta["crs"])
            yield Batch(_typed(fields, zones), shapes, crs, identifiers, total, coded)
            start += table.num_rows
    _check_count(start, dataset, layer, info)


def _coded_fields(schema: pa.Schema, dataset: str, driver: str | None) -> tuple[str, ...]:
    """The fields declared to hold codes. GDAL marks only 32-bit ones; a domain may be a range."""
    domains = {each.name: (each.metadata or {}).get(_DOMAIN, b"").decode() for each in schema}
    coded = set[str]()
    if any(domains.values()) and driver in _CODED_DOMAINS:
        with suppress(DataLayerError, DataSourceError):  # Old geodatabases have no such table.
            (names,) = pyogrio.raw.read(dataset, sql=_CODED_DOMAINS[driver], read_geometry=False)[3]
            coded = set(filter(None, names))
    return tuple(
        each.name
        for each in schema
        if pa.types.is_dictionary(each.type) or domains[each.name] in coded
    )


def _check_count(rows: int, dataset: str, layer: str, info: dict[str, Any]) -> None:
    """Refuse a layer that ended early. GDAL's Arrow reader hides a fault; its other raises it."""
    declared = info.get("features", rows)
    if rows != declared:
        with warnings.catch_warnings(action="ignore"):
            _keys(dataset, layer)
    if info.get("driver") in _COUNTS_DELETED_ROWS:
        declared = 0
    if rows < (declared := max(declared, rows_in_lines(Path(dataset)))):
        raise OSError(f"only {rows:,} of its {declared:,} rows can be read")


def _keys(dataset: str, layer: str) -> np.ndarray:
    options = {"columns": [], "read_geometry": False, "return_fids": True}
    return pyogrio.raw.read(dataset, layer=layer, **options)[1]


def _typed(table: pa.Table, zones: dict[str, str | None]) -> pa.Table:
    for at, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type):  # A coded domain. The file holds the codes.
            codes = [chunk.indices for chunk in table.column(at).chunks]
            table = table.set_column(at, field.name, pa.chunked_array(codes, field.type.index_type))
        elif (field.metadata or {}).get(b"GDAL:OGR:type") == b"DateTime":
            table = table.set_column(at, field.name, _times(table.column(at), field.name, zones))
    try:
        table.validate(full=True)
    except pa.ArrowInvalid as error:
        raise UnicodeError from error
    return table


def _times(text: pa.ChunkedArray, name: str, zones: dict[str, str | None]) -> pa.ChunkedArray:
    """Times with an offset in UTC. GDAL's own conversion drops the offset in most formats.

    A column's first time decides, in `zones`, whether all its batches are marked as UTC.
    """
    if name not in zones and text.null_count < len(text):
        zones[name] = "UTC" if re.search(_ZONED, text.drop_null()[0].as_py()) else None
    kind = pa.timestamp("us", zones.get(name))
    with suppress(pa.ArrowInvalid):
        return text.cast(kind)
    in_utc = pc.binary_join_element_wise(text, pa.scalar("Z", text.type), pa.scalar("", text.type))
    zoned = pc.if_else(pc.match_substring_regex(text, _ZONED), text, in_utc)
    with suppress(pa.ArrowInvalid):
        return zoned.cast(pa.timestamp("us", "UTC")).cast(kind)
    return text  # A database may hold anything in a column of times.


def _meaningful_id(dataset: str, layer: str, info: dict[str, Any]) -> str | None:
    """The name of the layer's key, where it is more than the automatic numbering of the rows."""
    name = info.get("fid_column")
    if not name or name in list(info["fields"]):
        return None
    if _AUTOMATIC_ID.fullmatch(name):
        ids = _keys(dataset, layer)
        if np.array_equal(ids, np.arange(1, len(ids) + 1)):
            return None
    return str(name)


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
