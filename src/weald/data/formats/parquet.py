"""Parquet and GeoParquet."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from weald.data.formats.batches import Batch, Output, Request, regroup
from weald.data.formats.geoarrow import declared_geometries, located
from weald.errors import WealdError
from weald.sources import PARQUET


def read(request: Request) -> Iterator[Batch]:
    if request.path.is_dir():
        yield from _read_parts(request)
        return
    options = {"pre_buffer": False, "buffer_size": 2**16 * (request.batch_rows is not None)}
    with pq.ParquetFile(request.path, page_checksum_verification=True, **options) as file:
        schema = file.schema_arrow
        total, rows = file.metadata.num_rows, request.rows_per_batch(len(schema))
        request.check_size(total, len(schema))
        tables = [file.read()] if rows is None else regroup(file.iter_batches(rows), schema, rows)
        geometries = _geometries(file)
        yield from (located(table, request.source, total, geometries) for table in tables)


def _geometries(file: pq.ParquetFile) -> dict[str, Any]:
    """What GeoParquet's metadata says, and else what Parquet's own geometry types do."""
    found = declared_geometries(file.schema_arrow)
    for column in file.schema:
        kind = json.loads(column.logical_type.to_json())
        if kind["Type"] in ("Geometry", "Geography") and column.path == column.name:
            crs = kind.get("crs") or "OGC:CRS84"
            if isinstance(crs, str) and crs.startswith("projjson:"):
                key = crs.removeprefix("projjson:").encode()
                crs = (file.metadata.metadata or {}).get(key, key).decode()
            elif isinstance(crs, str) and crs.startswith("srid:"):
                crs = None if crs == "srid:0" else crs.replace("srid", "EPSG")
            found.setdefault(column.name, {"encoding": "WKB", "crs": crs})
    return found


def _read_parts(request: Request) -> Iterator[Batch]:
    """A folder as Spark, Dask or DuckDB writes it. Folders such as `year=2020` give columns."""
    import pyarrow.dataset as ds

    paths = _parts(request)
    schemas, kinds, total = [], set(), 0
    for path in paths:
        try:
            with pq.ParquetFile(path) as file:
                schemas.append(file.schema_arrow)
                geometries, total = _geometries(file), total + file.metadata.num_rows
        except pa.ArrowException as error:
            raise Request(path).unreadable(error) from error
        crs = [about.get("crs", "OGC:CRS84") for about in geometries.values()]
        kinds.add((frozenset(schemas[-1].names), json.dumps(crs, sort_keys=True)))
        if len(kinds) > 1:
            raise WealdError(
                f"{path} and {paths[0]} differ in their columns or their CRS, so they are not the "
                "parts of one table. Name one file."
            )
    summary = request.path / "_metadata"
    if summary.is_file() and total < (declared := pq.read_metadata(summary).num_rows):
        raise request.unreadable(f"it holds {total:,} of its {declared:,} rows")
    names = [path.as_posix() for path in paths]
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    layout = {"partitioning": "hive", "partition_base_dir": request.path.as_posix()}
    # Some writers keep the folders' columns in the files as well.
    if not {*re.findall("([^/=]+)=[^/]*/", _within(paths[0], request))} <= {*schema.names}:
        keys = ds.dataset(names, **layout).schema
        schema = pa.schema([*schema, *(key for key in keys if key.name not in schema.names)])
    request.check_size(total, len(schema))
    options = ds.ParquetFragmentScanOptions(pre_buffer=False, page_checksum_verification=True)
    parts = ds.dataset(names, schema, **layout)
    pieces = parts.to_batches(fragment_scan_options=options, fragment_readahead=1)
    for table in regroup(pieces, schema, request.rows_per_batch(len(schema))):
        yield located(table, request.source, total, geometries)


def _within(path: Path, request: Request) -> str:
    return path.relative_to(request.path).as_posix()


def _parts(request: Request) -> list[Path]:
    """In natural order, so that part 10 follows part 9."""
    folder = request.path
    if any(any(folder.glob(log)) for log in ("_delta_log", ".hoodie", "metadata/*.metadata.json")):
        raise WealdError(
            f"{request.file} is a Delta, Hudi or Iceberg table, whose files may hold deleted rows. "
            "Export it as plain Parquet."
        )
    files = (path for path in folder.rglob("*") if path.suffix.lower() in PARQUET)
    paths = [p for p in files if p.is_file() and not re.search("(^|/)[._]", _within(p, request))]
    if not paths:
        raise WealdError(f"{request.file} is a folder without Parquet parts. Name a file in it.")
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), path.as_posix()))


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
