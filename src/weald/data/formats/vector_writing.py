"""Writing GeoPackage, shapefile, GeoJSON and FlatGeobuf."""

import math
import sqlite3
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from weald import limits
from weald.data.crs import parse_crs, reproject, reproject_shapes, same_crs, to_wkt
from weald.data.formats.batches import Output
from weald.data.formats.completeness import check_written
from weald.data.formats.field_names import MAX_GEOPACKAGE_FIELDS, fitted_names
from weald.data.formats.gdal import gdal_path
from weald.data.formats.plain_values import as_text, is_text
from weald.data.text.tables import unused_name
from weald.errors import WealdError
from weald.files import open_elsewhere, scratch_folder, sidecars

_SHAPEFILE = "ESRI Shapefile"
_DRIVERS = {
    ".gpkg": "GPKG",
    ".shp": _SHAPEFILE,
    ".geojson": "GeoJSON",
    ".json": "GeoJSON",
    ".fgb": "FlatGeobuf",
}
_MAX_FIELDS = {"GPKG": MAX_GEOPACKAGE_FIELDS, _SHAPEFILE: 2046}
_DBF_NAME_BYTES, _DBF_TEXT_BYTES, _DBF_INTEGERS = 10, 254, 10**17
_WGS84 = "EPSG:4326"
_REMEDY = "Write a .gpkg or .parquet file instead."


def write(output: Output, path: Path) -> None:
    driver = _DRIVERS[path.suffix.lower()]
    fields = [field for field in output.schema if field.name != output.geometry]
    if driver in _MAX_FIELDS:
        what = f"columns for {output.name}"
        remedy = "Write a .parquet file instead."
        limits.refuse_above(_MAX_FIELDS[driver], len(fields), what, remedy)
    names = _field_names([field.name for field in fields], driver, output)
    types = {field.name: _stored_type(field, driver, output) for field in fields}
    schema = pa.schema(zip(names, types.values(), strict=True))
    if driver == _SHAPEFILE:
        schema = pa.schema(map(partial(_with_width, output=output), schema, types))
    geometry = unused_name("geom", names)
    if output.geometry is not None:
        schema = schema.append(pa.field(geometry, pa.binary()))
    options = {
        "GPKG": {"FID": unused_name("fid", names), "GEOMETRY_NAME": geometry},
        "FlatGeobuf": {"SPATIAL_INDEX": "NO"},  # An index would reorder the rows.
        "GeoJSON": {"SIGNIFICANT_FIGURES": "17", "AUTODETECT_JSON_STRINGS": "NO"},
        _SHAPEFILE: {},  # RESIZE would shrink a half-written table until it looked whole.
    }[driver]
    failures: list[BaseException] = []
    try:
        crs = _stored_crs(driver, path.suffix.lower(), output)
        batches = _noting_failure(_batches(output, types, schema, crs), failures)
        # On a full disk GDAL blames the values, so its warnings wait until the file is known whole.
        with warnings.catch_warnings(record=True) as held, gdal_path(path) as safe_path:
            warnings.simplefilter("default")
            warnings.filterwarnings("ignore", "'crs' was not provided|Layer .* non-M geometry")
            pyogrio.write_arrow(
                pa.RecordBatchReader.from_batches(schema, batches),
                str(safe_path),
                layer=output.layer or path.stem,
                driver=driver,
                geometry_name=geometry if output.geometry else None,
                geometry_type=_layer_type(driver, output),
                crs=_crs_text(crs),
                encoding="UTF-8" if driver == _SHAPEFILE else None,
                layer_options=options,
            )
            if driver == _SHAPEFILE and not path.exists():  # GDAL writes extensions in lower case.
                path.with_suffix(".shp").rename(path)
            complaints = [str(each.message) for each in held]
            check_written(safe_path, driver, output.rows, complaints)
    except (DataSourceError, DataLayerError, RuntimeError) as error:
        raise (failures[0] if failures else OSError(str(error))) from None
    for each in held:
        warnings.warn(each.message, stacklevel=2)


def write_zipped_shapefile(output: Output, path: Path) -> None:
    shapefile = path.with_name(f"{output.layer or path.stem.removesuffix('.shp')}.shp")
    write(output, shapefile)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in (shapefile, *sidecars(shapefile)):
            archive.write(file, file.name)


def copy_geopackage(existing: Path, draft: Path) -> None:
    """Start the draft from the existing layers, so that a failure cannot harm them."""
    if not existing.is_file():
        return
    try:
        with closing(sqlite3.connect(existing)) as old, closing(sqlite3.connect(draft)) as new:
            old.execute("SELECT 1 FROM sqlite_master")  # A backup would wait on a lock; this fails.
            old.backup(new)
        if draft.stat().st_size:
            with closing(sqlite3.connect(draft)) as new:
                new.execute("SELECT 1 FROM gpkg_contents")
    except sqlite3.Error as error:
        raise WealdError(
            f"Cannot add a layer to the GeoPackage {existing}: {error}. Choose another file."
        ) from error
    # Its journal would be replayed onto the new file.
    if Path(f"{existing.resolve()}-wal").exists():
        raise open_elsewhere(existing)


def _noting_failure(batches: Iterator[Any], failures: list[BaseException]) -> Iterator[Any]:
    """GDAL pulls the batches, and would turn Ctrl-C or our own error into one of its own."""
    try:
        yield from batches
    except (Exception, KeyboardInterrupt) as error:
        failures.append(error)
        raise


def _batches(
    output: Output, types: dict[str, pa.DataType], schema: pa.Schema, crs: Any
) -> Iterator[pa.RecordBatch]:
    for table in output.tables():
        columns = [
            (as_text(table[name]) if is_text(kind) else table[name]).cast(kind, safe=False)
            for name, kind in types.items()
        ]
        if output.geometry is not None:
            wkb = table[output.geometry]
            columns.append(wkb if crs is output.crs else _reprojected(wkb, output.crs, crs))
        yield from pa.table(columns, schema=schema).to_batches(65_536)


def _reprojected(wkb: pa.ChunkedArray, old: Any, new: Any) -> pa.Array:
    import shapely

    shapes = reproject_shapes(shapely.from_wkb(wkb.to_numpy()), old, new)
    return pa.array(shapely.to_wkb(shapes), pa.binary())


def _field_names(names: list[str], driver: str, output: Output) -> list[str]:
    fitted = fitted_names(names, _DBF_NAME_BYTES if driver == _SHAPEFILE else None)
    changes = [f"{old} is {new}" for old, new in zip(names, fitted, strict=True) if old != new]
    if changes:
        reason = "allows names of 10 bytes" if driver == _SHAPEFILE else "ignores letter case"
        output.notes.append(
            f"Columns were renamed in {output.name}, whose format {reason}: {', '.join(changes)}."
        )
    return fitted


def _stored_type(field: pa.Field, driver: str, output: Output) -> pa.DataType:
    """The column's own type where the format has it, and text where it would lose something."""
    kind = field.type
    if pa.types.is_boolean(kind) or pa.types.is_date(kind):
        return kind
    if pa.types.is_floating(kind):
        if driver == _SHAPEFILE and _has_size_between(1e22, math.inf, field.name, output):
            return pa.string()
        if driver == _SHAPEFILE and _has_size_between(0, 1e-9, field.name, output):
            output.notes.append(
                f"A shapefile keeps 15 decimals, so the smallest values of {field.name} are "
                f"rounded in {output.name}. A .gpkg file would keep them."
            )
        return pa.float64()
    if pa.types.is_integer(kind):
        if kind.bit_width < 32 or kind == pa.int32():
            return pa.int32()
        limit = _DBF_INTEGERS if driver == _SHAPEFILE else 2**63
        ends = (pc.min_max(table[field.name]).values() for table in output.tables())
        if all(abs(end.as_py() or 0) < limit for pair in ends for end in pair):
            return pa.int64()
    if pa.types.is_timestamp(kind) and driver != _SHAPEFILE:
        coarse = pa.timestamp("ms", kind.tz and "UTC")
        columns = (table[field.name] for table in output.tables())
        if all(c.cast(coarse, safe=False).cast(kind).equals(c) for c in columns):
            return coarse
    return pa.string()


def _with_width(field: pa.Field, column: str, output: Output) -> pa.Field:
    """A shapefile's text field, as wide as its longest value."""
    if not is_text(field.type):
        return field
    lengths = (pc.max(pc.binary_length(as_text(table[column]))) for table in output.tables())
    longest = max(length.as_py() or 1 for length in lengths)
    what = f"bytes in a value of {column!r} for the shapefile {output.name}"
    limits.refuse_above(_DBF_TEXT_BYTES, longest, what, _REMEDY)
    return field.with_metadata({"GDAL:OGR:width": str(longest)})


def _has_size_between(low: float, high: float, name: str, output: Output) -> bool:
    sizes = (pc.abs(table[name]) for table in output.tables())
    return any(pc.any(pc.and_(pc.greater(s, low), pc.less(s, high))).as_py() for s in sizes)


def _layer_type(driver: str, output: Output) -> str | None:
    if output.geometry is None:
        return None
    kinds = output.geometry_types
    if driver != _SHAPEFILE:
        if len(kinds) == 1:
            return next(iter(kinds))
        if driver == "FlatGeobuf" and any(kind.endswith(" Z") for kind in kinds):
            raise WealdError(f"{output.name} would lose the heights of mixed geometries. {_REMEDY}")
        return "Unknown"
    flat = {kind.removesuffix(" Z") for kind in kinds} or {"Point"}
    families = {kind if kind == "MultiPoint" else kind.removeprefix("Multi") for kind in flat}
    if len(families) > 1 or "GeometryCollection" in families:
        raise WealdError(
            f"A shapefile holds one kind of geometry, but {output.name} would hold "
            f"{', '.join(sorted(flat))}. {_REMEDY}"
        )
    return families.pop() + (" Z" if any(kind.endswith(" Z") for kind in kinds) else "")


def _stored_crs(driver: str, suffix: str, output: Output) -> Any:
    """The features' own CRS, unless the format would drop a part of it, such as a datum shift."""
    if output.crs is None or _stay_in_place(output, _as_read_back(output.crs, driver, suffix)):
        return output.crs
    output.notes.append(
        f"The format of {output.name} cannot hold the CRS of these features, so they are in "
        "longitude and latitude there. A .parquet file would keep it."
    )
    return parse_crs(_WGS84)


def _as_read_back(crs: Any, driver: str, suffix: str) -> str | None:
    with scratch_folder() as folder:
        probe = str(folder / f"probe{suffix}")
        options = {"driver": driver, "geometry_type": "Point", "crs": _crs_text(crs)}
        with warnings.catch_warnings(action="ignore"):
            empty = pa.table({"geom": pa.array([], pa.binary())})
            pyogrio.write_arrow(empty, probe, geometry_name="geom", **options)
            return to_wkt(pyogrio.read_info(probe)["crs"])


def _stay_in_place(output: Output, stored: str | None) -> bool:
    """Whether the first vertices lie within a centimetre of their place, if read in `stored`."""
    import shapely

    own, world = to_wkt(output.crs), to_wkt(_WGS84)
    if stored is None or same_crs(own, stored):
        return stored is not None
    for table in output.tables():
        wkb = table[output.geometry].drop_null()[:100].to_numpy()
        x, y = shapely.get_coordinates(shapely.from_wkb(wkb))[:100].T
        if len(x):
            try:
                found, place = (reproject(x, y, crs, world) for crs in (stored, own))
            except WealdError:  # A local grid, or another planet, has no place on WGS 84.
                return not parse_crs(stored).equals(world, ignore_axis_order=True)
            return np.allclose(found, place, rtol=0, atol=1e-7, equal_nan=True)
    return True


def _crs_text(crs: Any) -> str | None:
    if crs is None:
        return None
    authority = crs.to_authority(min_confidence=90)
    return ":".join(authority) if authority else str(crs.to_wkt())
