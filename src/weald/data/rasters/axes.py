"""Where an xarray object's cells lie: its two horizontal axes, its CRS and its transform."""

import warnings
from typing import Any

import numpy as np

from weald.data.crs import implied_lonlat, parsed
from weald.data.rasters.raster import Transform
from weald.errors import WealdError

_NAMES = [("x", "y"), ("lon", "lat"), ("longitude", "latitude"), ("easting", "northing")]
_CF_MARKS = (
    {"x", "longitude", "grid_longitude", "projection_x_coordinate", "degrees_east", "degree_east"},
    {"y", "latitude", "grid_latitude", "projection_y_coordinate", "degrees_north", "degree_north"},
)
_KILOMETRES = ("km", "kilometer", "kilometers", "kilometre", "kilometres")


def find_axes(data: Any) -> tuple[str, str] | None:
    """The dimensions that are x and y: by their usual names, or else by CF's attributes."""
    dimensions = {str(name).lower(): name for name in data.dims}
    for x, y in _NAMES:
        if x in dimensions and y in dimensions:
            return dimensions[x], dimensions[y]
    across, down = ([d for d in data.dims if _marks(data[d]) & marks] for marks in _CF_MARKS)
    return (across[0], down[0]) if across and down else None


def implied_crs(array: Any, x: str, y: str) -> str | None:
    """The CRS that coordinates in degrees east and north imply, though they name no datum."""
    east, north = _marks(array[x]), _marks(array[y])
    says_so = east & {"longitude", "degrees_east", "degree_east"} and north & _CF_MARKS[1]
    return implied_lonlat() if says_so and "grid_longitude" not in east else None


def placement(array: Any, x: str, y: str, crs: str | None, label: str) -> Transform:
    """An array's transform. The stored one is exact, but stale once it is sliced or sorted."""
    from rioxarray.exceptions import RioXarrayError

    is_curved = crs is None and any(
        {x, y} == {*at.dims} and (_marks(at) | {str(name).lower()}) & {"lat", *_CF_MARKS[1]}
        for name, at in array.coords.items()
    )
    if is_curved:
        raise WealdError(
            f"{label} has a latitude and a longitude for each cell, and no CRS in which they form "
            "a regular grid. Interpolate it to one, as gdalwarp -geoloc does."
        )
    with warnings.catch_warnings(action="ignore"):
        try:
            stored = array.rio.transform()
        except RioXarrayError as error:
            raise WealdError(f"{label} does not say how large its cells are.") from error
    a, b, c, d, e, f = tuple(stored)[:6]
    if x in array.coords and y in array.coords and not (b or d):
        a, c = _spacing(_centres(array[x], crs), a, c, f"The {x} coordinates of {label}")
        e, f = _spacing(_centres(array[y], crs), e, f, f"The {y} coordinates of {label}")
    elif stored.is_identity:
        raise WealdError(f"{label} needs coordinates for {x} and {y}.")
    return a, b, c, d, e, f


def _marks(axis: Any) -> set[str]:
    return {str(axis.attrs.get(key)).lower() for key in ("axis", "standard_name", "units")}


def _centres(axis: Any, crs: str | None) -> np.ndarray:
    centres = axis.to_numpy().astype(np.float64)
    if crs is None:
        return centres
    if parsed(crs).is_geographic:  # Longitudes may jump at the date line, or at Greenwich.
        return np.unwrap(centres, discont=270, period=360)
    if axis.attrs.get("units") in _KILOMETRES:
        return centres * (1000 / parsed(crs).axis_info[0].unit_conversion_factor)
    return centres


def _spacing(centres: np.ndarray, step: float, edge: float, subject: str) -> tuple[float, float]:
    halves = np.arange(len(centres)) + 0.5
    if len(centres) > 1 and np.abs(edge + step * halves - centres).max() > 1e-7 * abs(step):
        step = (centres[-1] - centres[0]) / (len(centres) - 1)
        edge = centres[0] - step / 2
    if not np.abs(edge + step * halves - centres).max() < 0.02 * abs(step):
        raise WealdError(f"{subject} are not evenly spaced. Interpolate it to a regular grid.")
    return float(step), float(edge)
