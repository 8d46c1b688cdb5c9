"""Geometries in ordinary columns: WKT, GeoJSON, WKB, ODK's text, or Shapely's objects."""

import json
import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from weald.data.degrees import ODK, from_odk
from weald.errors import WealdError
from weald.schema.columns import Origin
from weald.schema.text.cells import MISSING

USUAL_NAMES = ("geometry", "geom", "wkt", "the_geom", ".geo")
_PROBE = 16
_KINDS = (
    "(MULTI)?(POINT|LINESTRING|POLYGON|CURVE|SURFACE)|GEOMETRYCOLLECTION|CIRCULARSTRING"
    "|COMPOUNDCURVE|CURVEPOLYGON|POLYHEDRALSURFACE|TIN|TRIANGLE"
)
_FIRST_VERTEX = r"[\s(]*([-+.\d][-+.\dE]*|NAN)\s+([-+.\d]|NAN)"
_WKT = re.compile(
    rf"(?i)\s*(SRID=\d+;)?(\(?\s*({_KINDS})\s*(Z|M|ZM)?\s*)+(\({_FIRST_VERTEX}|EMPTY[),]|EMPTY$)"
)
_GEOJSON = re.compile(r'(?s)\s*\{(?=.*"type"\s*:)(?=.*"(coordinates|geometries)"\s*:\s*\[)')
# The byte order and the type. Text of only 0 and 1 is a vector of bits.
_HEX = re.compile(
    r"(?i)(?![01]*$)(\\x|0x)?(01[\da-f]{2}0[\dab]00[\dace]0|00[\dace]0000[\dab][\da-f]{2})"
    r"([\da-f]{2}){4,}$"
)
_EXTENDED = re.compile(r"(?is)\s*SRID=(\d+);(.*)")


def geometry_columns(frame: pd.DataFrame) -> list[str]:
    """The columns that hold geometries, those with a usual name first."""
    found = [
        name
        for name, kind in frame.dtypes.items()
        if kind.name == "geometry" or (kind.kind in "OUS" and _holds_geometries(frame[name]))
    ]
    return sorted(found, key=lambda name: name.lower() not in USUAL_NAMES)


def _holds_geometries(column: pd.Series) -> bool:
    has_usual_name = str(column.name).lower() in USUAL_NAMES
    if not len(column):
        return False
    top = column.array[0]  # One word settles most columns, which matters in a wide table.
    is_word = isinstance(top, str) and not (_is_blank(top) or top.startswith("01"))
    if is_word and not has_usual_name and _notation(top) is None:
        return False
    first = _filled(column.iloc[:_PROBE]) or _filled(column.dropna().iloc[: 16 * _PROBE])
    if not first:  # An early batch may have none.
        return has_usual_name and pd.api.types.is_string_dtype(column.dtype)
    return 2 * sum(_notation(cell) is not None for cell in first) >= len(first)


def _filled(cells: pd.Series) -> list[Any]:
    return [cell for cell in cells.to_numpy(object, na_value=None) if not _is_blank(cell)]


def _is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and cell.strip().lower() in MISSING)


def _notation(cell: Any) -> str | None:
    if isinstance(cell, bytes):
        return "wkb" if _HEX.match(cell[:32].hex() + "ff") and _is_whole_wkb(cell) else None
    if not isinstance(cell, str):
        return "object" if hasattr(cell, "geom_type") else None
    patterns = {"wkt": _WKT, "geojson": _GEOJSON, "hex": _HEX, "odk": ODK}
    notation = next((name for name, pattern in patterns.items() if pattern.match(cell)), None)
    return None if notation == "hex" and not _is_whole_wkb(_unhexed(cell)) else notation


def _is_whole_wkb(content: bytes | None) -> bool:
    from weald.data.formats.wkb import is_whole

    return content is not None and is_whole(content)


def _unhexed(cell: str) -> bytes | None:
    with suppress(ValueError):
        return bytes.fromhex(cell[2:] if cell[1:2] in ("x", "X") else cell)
    return None


def parse_geometries(column: pd.Series, origin: Origin) -> tuple[np.ndarray, str | None]:
    """A geometry column's shapes, and the CRS that its cells declare."""
    import shapely

    from weald.data.formats.wkb import from_wkb

    cells = column.to_numpy(object, na_value=None, copy=True)
    first, notation = next(((c, n) for c in cells if (n := _notation(c))), (None, "wkt"))
    crs, codes = None, set[int]()
    if notation == "object":
        shapes = np.where(shapely.is_geometry(cells), cells, np.array(None))
    elif notation == "geojson":
        shapes, crs = shapely.from_geojson(cells, on_invalid="ignore"), _geojson_crs(first)
    elif notation == "odk":
        shapes, crs = np.fromiter(map(from_odk, cells), object), "EPSG:4326"
    elif notation == "wkt":
        shapes, codes = _from_wkt(cells, is_extended=bool(_EXTENDED.match(first or "")))
    else:
        wkb = cells if notation == "wkb" else np.array([c and _unhexed(c) for c in cells], object)
        shapes = from_wkb(wkb, f"Column {column.name!r} of {origin.source}")
        codes = set(np.unique(shapely.get_srid(shapes)).tolist()) - {0, -1}
    for row in np.flatnonzero(shapely.is_missing(shapes) & pd.notna(cells)):
        if not _is_blank(cells[row]):
            problem = f"is not a point, a line or a polygon: {str(cells[row])[:60]!r}."
            raise origin.fault(column.name, int(row), f"{problem} Correct or clear it.")
    if len(codes) > 1:
        raise WealdError(
            f"Column {column.name!r} of {origin.source} mixes the SRIDs {min(codes)} and "
            f"{max(codes)}. Export it in one CRS."
        )
    return shapes, f"EPSG:{codes.pop()}" if codes else crs


def _from_wkt(cells: np.ndarray, is_extended: bool) -> tuple[np.ndarray, set[int]]:
    import shapely

    codes = set()
    if is_extended:  # As PostGIS writes it.
        found = [cell and _EXTENDED.match(cell) for cell in cells]
        codes = {int(each[1]) for each in found if each} - {0}
        pairs = zip(found, cells, strict=True)
        cells = np.array([each[2] if each else cell for each, cell in pairs], object)
    with np.errstate(invalid="ignore"):
        with suppress(NotImplementedError):
            return shapely.from_wkt(cells, on_invalid="fix"), codes
        # Leave the curves unread, so that the first one is named.
        curved = pd.Series(cells).str.contains("(?i)CURVE|CIRCULAR|SURFACE", na=False)
        return shapely.from_wkt(np.where(curved, np.array(None), cells), on_invalid="fix"), codes


def _geojson_crs(text: Any) -> str:
    """Earth Engine names the CRS of a geometry that is not in longitude and latitude."""
    with suppress(ValueError, KeyError, TypeError):
        return str(json.loads(text)["crs"]["properties"]["name"])
    return "EPSG:4326"
