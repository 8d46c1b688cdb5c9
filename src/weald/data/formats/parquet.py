"""Parquet and GeoParquet."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from weald.data.formats.batches import Batch, Output, Request, regroup


def read(request: Request) -> Iterator[Batch]:
    streaming = request.batch_rows is not None
    with pq.ParquetFile(request.path, pre_buffer=False, buffer_size=2**16 * streaming) as file:
        schema = file.schema_arrow
        geo = json.loads((schema.metadata or {}).get(b"geo", "{}"))
        total, rows = file.metadata.num_rows, request.rows_per_batch(len(schema))
        request.check_size(total, len(schema))
        tables = [file.read()] if rows is None else regroup(file.iter_batches(rows), schema, rows)
        is_located = geo.get("primary_column") in schema.names
        for table in tables:
            yield replace(_located(table, geo) if is_located else Batch(table), total_rows=total)


def _located(table: pa.Table, geo: dict[str, Any]) -> Batch:
    from geopandas import GeoDataFrame

    name = geo["primary_column"]
    about = geo["columns"][name]
    extension = {"ARROW:extension:name": f"geoarrow.{about['encoding'].lower()}"}
    column = table[name]
    if isinstance(column.type, pa.BaseExtensionType):
        column = pa.chunked_array([c.storage for c in column.chunks], column.type.storage_type)
    schema = pa.schema([pa.field(name, column.type, metadata=extension)])
    shapes = GeoDataFrame.from_arrow(pa.table([column], schema=schema))[name].to_numpy()
    boxes = {path[0] for path in about.get("covering", {}).get("bbox", {}).values()}
    fields = table.drop_columns([name, *boxes.intersection(table.column_names)])
    return Batch(fields, shapes, about.get("crs", "OGC:CRS84"))


def write(output: Output, path: Path) -> None:
    schema = output.schema
    if output.geometry is not None:
        about = {
            "encoding": "WKB",
            "geometry_types": sorted(output.geometry_types),
            "crs": output.crs.to_json_dict() if output.crs else None,
        }
        geo = {"version": "1.0.0", "primary_column": output.geometry}
        schema = schema.with_metadata(
            {"geo": json.dumps({**geo, "columns": {output.geometry: about}})}
        )
    # Trying a dictionary on measurements costs half the time of writing them, and saves nothing.
    repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with pq.ParquetWriter(path, schema, use_dictionary=repeating) as writer:
        for table in output.tables():
            writer.write_table(table)
