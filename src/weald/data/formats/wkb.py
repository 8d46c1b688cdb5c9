"""Well-known binary, with the kinds of geometry that GEOS does not know."""

import struct
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pandas as pd
import shapely

from weald.errors import WealdError, warn

_POINT, _LINE, _POLYGON, _MULTIPOLYGON = 1, 2, 3, 6
_CURVES = {
    8: "CircularString",
    9: "CompoundCurve",
    10: "CurvePolygon",
    11: "MultiCurve",
    12: "MultiSurface",
}
# A polyhedral surface, a TIN and a triangle are laid out as these are. A MultiPatch comes as them.
_SURFACES = {15: _MULTIPOLYGON, 16: _MULTIPOLYGON, 17: _POLYGON}
_HAS_Z, _HAS_M, _HAS_SRID = 2**31, 2**30, 2**29
_BROKEN = (struct.error, IndexError, RecursionError)


class _Curve(Exception):
    """The geometry holds a curve of this name."""


def from_wkb(
    wkb: np.ndarray, source: str, straightened: Callable[[], np.ndarray] | None = None
) -> np.ndarray:
    """Surfaces become polygons. Curves are refused, unless `straightened` gives `wkb` without."""
    try:
        shapes = _parsed(wkb)
        unread = np.flatnonzero(shapely.is_missing(shapes))
    except NotImplementedError:  # Shapely's answer to any curve.
        shapes, unread = np.full(len(wkb), None), np.arange(len(wkb))
    if not len(unread := unread[pd.notna(wkb[unread])]):
        return shapes
    try:
        shapes[unread] = _parsed(np.array([_as_polygons(each) for each in wkb[unread]], object))
    except _Curve as curve:
        if straightened is not None:
            return from_wkb(straightened(), source)
        raise WealdError(
            f"{source} holds a {curve}, and curves are read only from vector files. Save it as a "
            ".gpkg file, or turn its curves into straight lines."
        ) from None
    if broken := np.count_nonzero(shapely.is_missing(shapes[unread])):
        warn(
            f"{source} has {broken:,} broken geometries, such as lines of one point. Their rows "
            "have no location."
        )
    return shapes


def is_whole(wkb: bytes) -> bool:
    """Hashes and fingerprints can start as a geometry does, but they do not end where it would."""
    try:
        return _rename_surfaces(bytearray(wkb), 0) == len(wkb)
    except _Curve:
        return True
    except _BROKEN:
        return False


def _parsed(wkb: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return shapely.from_wkb(wkb, on_invalid="fix")


def _as_polygons(wkb: bytes) -> bytes:
    content = bytearray(wkb)
    with suppress(*_BROKEN):  # GEOS will find it broken too.
        _rename_surfaces(content, 0)
    return bytes(content)


def _rename_surfaces(content: bytearray, start: int) -> int:
    """Rewrite the geometry at `start` in place, and return where it ends."""
    word = struct.Struct("<I" if content[start] else ">I")
    (code,) = word.unpack_from(content, start + 1)
    dimensions, kind = divmod(code & 0xFFFF, 1000)
    if kind in _CURVES:
        raise _Curve(_CURVES[kind])
    plain = _SURFACES.get(kind, kind)
    word.pack_into(content, start + 1, code - kind + plain)
    vertex = 8 * (2 + dimensions.bit_count() + (code & (_HAS_Z | _HAS_M)).bit_count())
    at = start + (9 if code & _HAS_SRID else 5)
    if plain == _POINT:
        return at + vertex
    (count,), at = word.unpack_from(content, at), at + 4
    if plain == _LINE:
        return at + count * vertex
    for _ in range(count):
        if plain == _POLYGON:
            at += 4 + word.unpack_from(content, at)[0] * vertex
        else:
            at = _rename_surfaces(content, at)
    return at
