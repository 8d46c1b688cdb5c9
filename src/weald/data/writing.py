"""Write features in the format that the file's extension names, whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from weald import progress
from weald.data.formats.batches import Output
from weald.data.formats.plain_values import as_text, is_text, to_arrow
from weald.data.frames import is_located
from weald.data.text.layout import refuse_repeated
from weald.errors import WealdError
from weald.files import replacing
from weald.sources import PARQUET, FilePath, split_source

_WRITERS = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt"], ("delimited", "write")),
    ".xlsx": ("excel", "write"),
    **dict.fromkeys(PARQUET, ("parquet", "write")),
    **dict.fromkeys([".gpkg", ".shp", ".geojson", ".json", ".fgb"], ("vector_writing", "write")),
    ".zip": ("vector_writing", "write_zipped_shapefile"),
}
_NEEDS_GEOMETRY = (".shp", ".zip", ".geojson", ".json", ".fgb")
_KEEPS_MEASURES = (".gpkg", ".csv", ".tsv", ".tab", ".txt", ".xlsx")
_GEOMETRY_TYPES = (
    *("Point", "LineString", "LineString", "Polygon"),
    *("MultiPoint", "MultiLineString", "MultiPolygon", "GeometryCollection"),
)


def check_target(target: FilePath) -> None:
    """Refuse an output that cannot be written, before any work is spent on it."""
    path, layer = split_source(target)
    suffix = path.suffix.lower()
    if suffix not in _WRITERS:
        raise WealdError(
            f"The extension of {path} names no format that weald writes. Use .csv, .tsv, .xlsx, "
            ".parquet, .gpkg, .shp, .zip, .geojson or .fgb."
        )
    if layer is not None and suffix not in (".gpkg", ".xlsx"):
        raise WealdError(
            f"{path} cannot hold layers. Leave out '::{layer}', or write a .gpkg file."
        )
    if layer is not None and suffix == ".xlsx":
        from weald.data.formats.excel import refuse_losing_sheets

        refuse_losing_sheets(path, layer)


def write_features(frame: pd.DataFrame, target: FilePath) -> list[str]:
    """Write a (Geo)DataFrame to `PATH` or `PATH::LAYER`; return notes on what had to change."""
    with FeatureWriter(target) as writer:
        writer.write(frame)
    return writer.notes


class FeatureWriter:
    """Writes batches with the same columns; the file appears when the `with` block succeeds.

    Batches wait on disk until the last has come, since a column's type, the kind of geometry and
    the width of a field depend on all of them.
    """

    def __init__(self, target: FilePath) -> None:
        check_target(target)
        self._path, layer = split_source(target)
        self._output = Output(os.fspath(target), layer)
        self.notes = self._output.notes
        self._suffix = self._path.suffix.lower()
        self._spooled: list[Path] = []
        self._latest: pa.Table | None = None
        self._filled_types: dict[str, pa.DataType] = {}

    def __enter__(self) -> Self:
        self._stack = ExitStack()
        self._draft = self._stack.enter_context(replacing(self._path))
        self._stack.push(self._finish_unless_failed)
        return self

    def __exit__(self, *failure: Any) -> None:
        self._stack.__exit__(*failure)

    def write(self, frame: pd.DataFrame, xy: tuple[str, str] | None = None) -> None:
        """Add a batch. A format without geometries omits points made of the columns `xy`."""
        is_plain = _WRITERS[self._suffix][0] in ("delimited", "excel")
        if is_plain and xy and {*xy} <= {*frame.columns}:
            frame = frame.drop(columns=frame.geometry.name)
        table = self._to_table(frame)
        self._output.rows += table.num_rows
        if self._suffix == ".xlsx":
            from weald.data.formats.excel import check_size

            check_size(self._output.rows, table.num_columns, self._output.name)
        for name, column in zip(table.column_names, table.columns, strict=True):
            if column.null_count < len(column):
                self._filled_types[name] = _wider(self._filled_types.get(name), column.type)
        if self._latest is not None:
            self._spool(self._latest)
        self._latest = table

    def _to_table(self, frame: pd.DataFrame) -> pa.Table:
        if all(name is not None and name not in frame.columns for name in frame.index.names):
            frame = frame.reset_index()
        names = [str(name) for name in frame.columns]
        refuse_repeated(names, self._output.name)
        shapes = frame.geometry.name if is_located(frame) else None
        if shapes is None and self._suffix in _NEEDS_GEOMETRY:
            raise WealdError(
                f"{self._output.name} needs locations, and the table has none. Name its "
                "coordinate columns with --xy, or write a .csv, .xlsx or .parquet file."
            )
        columns = {}
        for name, (label, column) in zip(names, frame.items(), strict=True):
            if label != shapes:
                columns[name] = to_arrow(column)
            else:
                self._output.geometry, self._output.crs = name, frame.crs
                columns[name] = self._to_wkb(column.to_numpy())
        return pa.table(columns)

    def _to_wkb(self, shapes: np.ndarray) -> pa.Array:
        import shapely

        if self._suffix in (".shp", ".zip"):  # It stores every empty geometry as null.
            shapes = np.where(shapely.is_empty(shapes), np.array(None), shapes)
        has_z = shapely.has_z(shapes)
        if self._suffix not in _KEEPS_MEASURES and shapely.has_m(shapes).any():
            raised = shapely.from_wkb(shapely.to_wkb(shapes, output_dimension=3))
            shapes = np.where(has_z, raised, shapely.force_2d(shapes))
            name = self._output.name
            note = f"{name} omits the geometries' M values. A .gpkg file would keep them."
            self.notes += [note] * (note not in self.notes)
        codes = 2 * shapely.get_type_id(shapes) + has_z
        for code in np.unique(codes[codes >= 0]):
            self._output.geometry_types.add(_GEOMETRY_TYPES[code // 2] + " Z" * (code % 2))
        return pa.array(shapely.to_wkb(shapes, flavor="iso"), pa.binary())

    def _spool(self, table: pa.Table) -> None:
        path = self._draft.with_name(f"batch-{len(self._spooled)}.spool")
        with pa.OSFile(str(path), "wb") as file, pa.ipc.new_stream(file, table.schema) as stream:
            stream.write_table(table)
        self._spooled.append(path)

    def _tables(self, latest: pa.Table, schema: pa.Schema) -> Iterator[pa.Table]:
        for path in self._spooled:
            with pa.OSFile(str(path)) as file:
                yield _conformed(pa.ipc.open_stream(file).read_all(), schema)
        yield _conformed(latest, schema)

    def _finish_unless_failed(self, failure: type[BaseException] | None, *_: Any) -> None:
        if failure is not None:
            return
        if (latest := self._latest) is None:
            raise WealdError(f"There are no features to write to {self._output.name}.")
        schema = pa.schema((f.name, self._filled_types.get(f.name, f.type)) for f in latest.schema)
        output = replace(self._output, schema=schema, tables=lambda: self._tables(latest, schema))
        module_name, function = _WRITERS[self._suffix]
        module = import_module(f"weald.data.formats.{module_name}")
        if self._suffix == ".gpkg":
            module.copy_geopackage(self._path, self._draft)
        with progress.step("Writing"):
            getattr(module, function)(output, self._draft)


def _wider(known: pa.DataType | None, kind: pa.DataType) -> pa.DataType:
    if known is None or known == kind:
        return kind
    try:
        schemas = [pa.schema({"column": known}), pa.schema({"column": kind})]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return pa.large_string()


def _conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    if table.schema == schema:
        return table
    return pa.table([_as_type(table[field.name], field.type) for field in schema], schema=schema)


def _as_type(column: pa.ChunkedArray, kind: pa.DataType) -> pa.Array:
    if column.null_count == len(column):
        return pa.nulls(len(column), kind)
    is_spelled = pa.types.is_timestamp(column.type) and is_text(kind)
    return (as_text(column) if is_spelled else column).cast(kind)
