"""Where an xarray object's cells lie: its two horizontal axes, its CRS and its transform."""

import warnings
from contextlib import suppress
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
_UNEVEN = 0.02  # The share of a cell by which a coordinate may miss its place.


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


def centred(data: Any, x: str, y: str) -> Any:
    """Move coordinates to the cells' centres, if a stored transform shows that they are corners."""
    if not (x in data.coords and y in data.coords and (stored := _stored_transform(data))):
        return data
    a, b, c, d, e, f = stored
    axes = {x: (c, a), y: (f, e)}
    if b or d or not all(_are_corners(data[name].to_numpy(), *axes[name]) for name in axes):
        return data
    return data.assign_coords(
        {name: (name, data[name].data + axes[name][1] / 2, data[name].attrs) for name in axes}
    )


def _stored_transform(data: Any) -> Transform | None:
    """The transform in an object's attributes, as stackstac keeps it, or in its grid mapping."""
    for holder in (data, *getattr(data, "data_vars", {}).values(), *data.coords.values()):
        with suppress(KeyError, TypeError, ValueError):
            if "GeoTransform" in holder.attrs:
                c, a, b, f, d, e = map(float, holder.attrs["GeoTransform"].split())
            else:
                a, b, c, d, e, f = map(float, tuple(holder.attrs["transform"])[:6])
            return a, b, c, d, e, f
    return None


def _are_corners(coordinates: np.ndarray, edge: float, step: float) -> bool:
    """Whether coordinates are the edges of neighbouring cells, though perhaps sliced or sorted."""
    if not step or coordinates.dtype.kind not in "iuf":
        return False
    cells = (coordinates.astype(float) - edge) / step
    whole = np.rint(cells)
    return bool((np.abs(cells - whole) < _UNEVEN).all() and (np.abs(np.diff(whole)) == 1).all())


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
    if not np.abs(edge + step * halves - centres).max() < _UNEVEN * abs(step):
        raise WealdError(f"{subject} are not evenly spaced. Interpolate it to a regular grid.")
    return float(step), float(edge)
