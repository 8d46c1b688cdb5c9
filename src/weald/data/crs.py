"""Coordinate reference systems. Each travels as WKT text, or None where there is none."""

import math
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np

from weald.errors import WealdError, warn

_PLACEHOLDER = re.compile(
    r'(ENGCRS|LOCAL_CS)\["(undefined|unknown|unnamed|arbitrary)|\w+\["undefined geographic',
    re.IGNORECASE,
)
_IMPLIED = "Implied by coordinates in degrees east and north"
_ROUGH_SHIFT = 5  # Metres


def parse_crs(crs: Any, source: str | None = None) -> Any:
    """Parse a code such as "EPSG:28992", a PROJ string, WKT, or a pyproj or rasterio object."""
    import pyproj

    try:
        return pyproj.CRS.from_user_input(crs)
    except (pyproj.exceptions.CRSError, UnicodeError):
        subject = f"The CRS of {source}" if source else repr(str(crs)[:80])
        raise WealdError(
            f"{subject} is not a known CRS. Give --crs a code such as EPSG:4326."
        ) from None


def to_wkt(crs: Any) -> str | None:
    return None if crs is None else parse_crs(crs).to_wkt()


parsed = lru_cache(maxsize=64)(parse_crs)


def declared_crs(wkt: str | None) -> str | None:
    """The CRS, or None for the placeholder that GeoPackage, ENVI and others write for no CRS."""
    return None if wkt is None or _PLACEHOLDER.match(wkt) else wkt


def implied_lonlat() -> str:
    """The WKT of WGS 84, marked as only implied by a NetCDF file's axes. See `is_implied`."""
    return f'{parsed("EPSG:4326").to_wkt()[:-1]},REMARK["{_IMPLIED}"]]'


def is_implied(crs: str | None) -> bool:
    """Whether a CRS is only implied, so may stand beside none, and yields to a geographic --crs."""
    return crs is not None and _IMPLIED in crs


@lru_cache(maxsize=64)
def full_turn(crs: str | None) -> float | None:
    """The length of 360 degrees in a CRS's x units, or None if its x is not a longitude."""
    if crs is None or crs.startswith("PROJ"):  # The usual case needs no parser.
        return None
    if not parsed(crs).is_geographic:
        return None
    return round(math.tau / parsed(crs).axis_info[0].unit_conversion_factor, 6)


@lru_cache(maxsize=256)
def same_crs(first: str | None, second: str | None) -> bool:
    """Whether coordinates need no conversion. `check_declared` keeps None from meeting a CRS."""
    if first is None or second is None or first == second:
        return True
    return bool(parsed(first).equals(parsed(second), ignore_axis_order=True))


def reproject(
    x: np.ndarray, y: np.ndarray, source: str | None, target: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """Convert coordinates exactly, point by point. Those that have no image become NaN."""
    if same_crs(source, target) or not len(x):
        return x, y
    # pyproj takes an array of one element for a scalar.
    given = (x, y) if len(x) > 1 else (x.tolist(), y.tolist())
    with _offline():
        x, y = map(np.asarray, _transformer(source, target).transform(*given))
    failed = ~(np.isfinite(x) & np.isfinite(y))
    x[failed] = y[failed] = np.nan
    return x, y


def reproject_shapes(shapes: Any, source: Any, target: Any) -> np.ndarray:
    """Convert each vertex of Shapely geometries to another CRS. Heights stay as they are."""
    import shapely

    route = to_wkt(source), to_wkt(target)

    def move(vertices: np.ndarray) -> np.ndarray:
        x, y, *heights = vertices.T
        check_datum_shift(x, y, *route)
        return np.column_stack([*reproject(x, y, *route), *heights])

    return shapely.transform(np.asarray(shapes, object), move, include_z=None)


def check_datum_shift(x: np.ndarray, y: np.ndarray, source: str | None, target: str | None) -> None:
    """Warn where PROJ, for lack of a grid, shifts these places roughly or not at all."""
    placed = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    if same_crs(source, target) or not len(placed):
        return
    middle = placed[np.argsort(x[placed])[len(placed) // 2]]
    if error := _shift_error(float(x[middle]), float(y[middle]), source, target):
        warn(f"Coordinates converted from {crs_name(source)} to {crs_name(target)} {error}")


def _shift_error(x: float, y: float, source: str | None, target: str | None) -> str | None:
    from pyproj.transformer import AreaOfInterest, TransformerGroup

    ends = parsed(source), parsed(target)
    axes = [(e.semi_major_metre, e.semi_minor_metre) for crs in ends if (e := crs.ellipsoid)]
    # Datums on one ellipsoid are within a metre or two, and a sphere's is a mere convention.
    if len(axes) < 2 or any(a == b for a, b in axes) or math.dist(*axes) < 1:
        return None
    degrees = reproject(np.array([x]), np.array([y]), source, ends[0].geodetic_crs.to_wkt())
    place = (float(degrees[0][0]) + 180) % 360 - 180, float(degrees[1][0])
    if not abs(place[1]) <= 90:
        return None
    with _offline(), warnings.catch_warnings(action="ignore"):
        group = TransformerGroup(*ends, area_of_interest=AreaOfInterest(*place, *place))
    if not group.transformers or 0 <= (used := group.transformers[0]).accuracy < _ROUGH_SHIFT:
        return None
    error = f"about {used.accuracy:g} m" if used.accuracy > 0 else "100 m or more"
    for grid in (grid for each in group.unavailable_operations for grid in each.grids):
        if not grid.available:
            return (
                f"may be off by {error}, as the datum grid {grid.short_name} is not installed. Put "
                "it in PROJ's data folder, or convert the inputs to one CRS first."
            )
    if "Ballpark" not in used.description:
        return None
    return (
        f"may be off by {error}, as no shift between their datums is known here. If a CRS lacks "
        "its datum, overrule it with --crs NAME=CRS."
    )


@contextmanager
def _offline() -> Iterator[None]:
    """Keep PROJ from downloading datum grids, which some installations, such as conda's, allow."""
    from pyproj import network

    enabled = network.is_network_enabled()
    network.set_network_enabled(False)
    try:
        yield
    finally:
        network.set_network_enabled(enabled)


@lru_cache(maxsize=64)
def _transformer(source: str, target: str) -> Any:
    import pyproj

    try:
        return pyproj.Transformer.from_crs(parsed(source), parsed(target), always_xy=True)
    except pyproj.exceptions.ProjError as error:
        raise WealdError(
            f"Coordinates cannot be converted from {crs_name(source)} to {crs_name(target)}. "
            "If an input declares the wrong CRS, overrule it with --crs NAME=CRS."
        ) from error


def crs_name(crs: str | None) -> str:
    if crs is None:
        return "no CRS"
    code = parsed(crs).to_authority(min_confidence=100)
    return f"{parsed(crs).name} ({':'.join(code)})" if code else parsed(crs).name


def check_declared(inputs: Iterable[tuple[str, str | None]]) -> None:
    """Refuse a mix of (label, CRS) inputs with and without a CRS: there is no safe guess."""
    inputs = list(inputs)
    lacking = list(dict.fromkeys(label for label, crs in inputs if crs is None))
    # Under `literal_tags` a raster keeps its placeholder, which may stand beside no CRS too.
    declared = [(label, crs) for label, crs in inputs if declared_crs(crs) and not is_implied(crs)]
    if lacking and declared:
        label, crs = declared[0]
        others = f" (nor for {len(lacking) - 1} more inputs)" if len(lacking) > 1 else ""
        raise WealdError(
            f"No CRS is declared for {lacking[0]}{others}, while {label} is in {crs_name(crs)}. "
            "Give the CRS of the inputs that lack one with --crs, as in --crs EPSG:4326."
        )
