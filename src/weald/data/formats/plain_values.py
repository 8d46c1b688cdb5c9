"""Columns as plain Arrow types, and spellings for the values that a format has no type for."""

import json
from collections.abc import Iterator

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from weald.data.formats.batches import Output


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def simplified(column: pa.ChunkedArray) -> pa.ChunkedArray:
    kind = column.type
    if getattr(kind, "extension_name", "").startswith(("arrow.json", "geoarrow.")):
        return pa.chunked_array([chunk.storage for chunk in column.chunks], kind.storage_type)
    if pa.types.is_dictionary(kind):
        return simplified(column.cast(kind.value_type))
    if pa.types.is_string_view(kind):
        return column.cast(pa.large_string())
    return column


def to_arrow(column: pd.Series) -> pa.ChunkedArray:
    if column.dtype.name == "geometry":
        column = column.to_wkt(rounding_precision=-1)
    try:
        values = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # Mixed or unusual Python objects.
        values = pa.array(column.astype(object).map(str, na_action="ignore"), from_pandas=True)
    values = simplified(
        values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])
    )
    return values.cast(pa.large_string()) if is_text(values.type) else values


def as_text(column: pa.Array) -> pa.Array:
    """Text that loses nothing: ISO dates, JSON for lists and records, hexadecimal for bytes."""
    kind = column.type
    if pa.types.is_nested(kind):
        dump = json.JSONEncoder(ensure_ascii=False, default=str).encode
        return pa.array([v if v is None else dump(v) for v in column.to_pylist()], pa.string())
    if kind in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(kind):
        return pa.array([v if v is None else v.hex() for v in column.to_pylist()], pa.string())
    if pa.types.is_duration(kind) or isinstance(kind, pa.BaseExtensionType):
        return pa.array([v if v is None else str(v) for v in column.to_pylist()], pa.string())
    if pa.types.is_timestamp(kind) and kind.tz is not None:
        return _zoned_text(column)
    text = column.cast(pa.large_string())
    if pa.types.is_timestamp(kind) or pa.types.is_time(kind):
        return pc.replace_substring_regex(text, r"\.0+$", "")
    if pa.types.is_floating(kind) and pc.any(pc.equal(column, pc.floor(column))).as_py():
        point, nothing = (pa.scalar(value, text.type) for value in (".0", ""))
        is_whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
        return pc.binary_join_element_wise(text, pc.if_else(is_whole, point, nothing), nothing)
    return text


def _zoned_text(column: pa.Array) -> pa.Array:
    """Local times with their offsets. On Windows, Arrow may have no database of time zones."""
    plain = pa.timestamp(column.type.unit)
    utc = column.cast(plain)
    if column.type.tz == "UTC":
        local, ends = utc, pa.scalar("Z", pa.large_string())
    else:
        local = pa.array(column.to_pandas().dt.tz_localize(None), plain)
        minutes = pc.minutes_between(utc, local)
        offsets = pc.unique(minutes).drop_null()
        spelled = [f"{'+-'[m < 0]}{abs(m) // 60:02}{abs(m) % 60:02}" for m in offsets.to_pylist()]
        ends = pa.array(spelled, pa.large_string()).take(pc.index_in(minutes, offsets))
    return pc.binary_join_element_wise(as_text(local), ends, pa.scalar("", pa.large_string()))


def with_wkt(output: Output) -> Iterator[pa.Table]:
    """The output's tables, with the geometry as well-known text."""
    for table in output.tables():
        if output.geometry is not None:
            import shapely

            shapes = shapely.from_wkb(table[output.geometry].to_numpy())
            text = pa.array(shapely.to_wkt(shapes, rounding_precision=-1), pa.large_string())
            table = table.set_column(
                table.column_names.index(output.geometry), output.geometry, text
            )
        yield table
