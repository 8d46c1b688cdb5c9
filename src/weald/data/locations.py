"""Give rows their place: geometries, a CRS, and longitude before latitude."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from weald.data.columns import find_column, has_column
from weald.data.crs import parse_crs
from weald.data.degrees import as_degrees
from weald.data.frames import is_located
from weald.data.geometry_columns import USUAL_NAMES, geometry_columns, parse_geometries
from weald.data.text.tables import unused_name
from weald.errors import WealdError, listed, warn
from weald.options.values import column_pair
from weald.schema.columns import Origin
from weald.schema.numbers import as_floats, as_numbers
from weald.schema.text.cells import name_key

_MAX_LATITUDE, _MAX_LONGITUDE = 90.01, 360.01  # World-wide layers overshoot a little.


@dataclass
class Locator:
    """Locates the batches of one input, and treats them all as it did the first."""

    name: str
    xy: str | Sequence[str] | None = None
    crs: Any = None
    force_crs: Any = None
    columns: tuple[str, str] | None = None
    """`xy` as the table spells it, once points have been made of it."""
    _is_swapped: bool | None = None
    _candidates: list[str] | None = None
    _stated_crs: str | None = None

    def locate(
        self, frame: pd.DataFrame, origin: Origin, shapes: Any = None, declared: Any = None
    ) -> pd.DataFrame:
        """`frame` as a GeoDataFrame, or as it is if it has no locations."""
        column = unused_name("geometry", frame.columns)
        if is_located(frame):
            column, shapes, declared = frame.geometry.name, frame.geometry.to_numpy(), frame.crs
        elif shapes is None and (found := self._geometry_column(frame, origin)) is not None:
            column, (shapes, stated) = found, parse_geometries(frame[found], origin)
            declared = self._stated_crs = stated or self._stated_crs
        elif shapes is None and self.xy is not None:
            shapes = self._points(frame, origin)
        if shapes is None:
            return frame
        from geopandas import GeoDataFrame
        from geopandas.array import from_shapely

        geometries = from_shapely(shapes, crs=self._choose_crs(declared, origin))
        frame = pd.DataFrame(frame).copy(deep=False)
        frame[column] = self._longitude_first(geometries, origin)
        return GeoDataFrame(frame, geometry=column, copy=False)

    def _geometry_column(self, frame: pd.DataFrame, origin: Origin) -> str | None:
        """The column of geometries to use, if any. `--xy` comes first if it names a column here."""
        if self._candidates is None:
            has_xy = self.xy and any(has_column(frame, name) for name in column_pair(self.xy))
            found = self._candidates = [] if has_xy else geometry_columns(frame)
            if len(found) > 1 and found[0].lower() not in USUAL_NAMES:
                warn(
                    f"{origin.source} has geometries in {listed(found)}. The first gives the "
                    "locations; to use another, rename it 'geometry'."
                )
        return next(iter(self._candidates), None)

    def _choose_crs(self, declared: Any, origin: Origin) -> Any:
        if self.force_crs is not None:
            return parse_crs(self.force_crs)
        if declared is not None:
            return parse_crs(declared, origin.source)
        return None if self.crs is None else parse_crs(self.crs)

    def _points(self, frame: pd.DataFrame, origin: Origin) -> np.ndarray:
        import shapely

        try:
            columns = [find_column(frame, name, origin.source) for name in column_pair(self.xy)]
        except WealdError as error:
            remedy = f"One table's own coordinate columns are given as --xy {self.name}=X,Y."
            raise WealdError(f"{error.text} {remedy}") from None
        x = self._coordinates(frame[columns[0]], "EW", origin)
        y = self._coordinates(frame[columns[1]], "NS", origin)
        if name_key(columns[0]) in ("lat", "latitude") and not (np.abs(y) > _MAX_LATITUDE).any():
            raise WealdError(
                f"--xy takes longitude first, but {columns[0]!r} in {origin.source} is a latitude. "
                f"Give --xy {columns[1]},{columns[0]}."
            )
        self.columns = columns[0], columns[1]
        points = shapely.points(x, y)
        points[~(np.isfinite(x) & np.isfinite(y))] = None
        return points

    def _coordinates(self, column: pd.Series, hemispheres: str, origin: Origin) -> np.ndarray:
        if (degrees := as_degrees(column, hemispheres, origin)) is None:
            return as_floats(as_numbers(column, origin)).astype(float)
        if (crs := self._choose_crs(None, origin)) and not crs.is_geographic:
            raise WealdError(
                f"Column {column.name!r} of {origin.source} is in degrees, but {crs.name} is not. "
                f"Give its own CRS, as in --crs {self.name}=EPSG:4326."
            )
        return degrees

    def _longitude_first(self, geometries: Any, origin: Origin) -> Any:
        crs = geometries.crs
        if (
            crs is None
            or not crs.is_geographic
            or "degree" not in crs.axis_info[0].unit_name.lower()
        ):
            return geometries
        reach = np.abs(geometries.bounds)
        reach[np.isinf(reach)] = np.nan
        x, y = np.maximum(reach[:, 0], reach[:, 2]), np.maximum(reach[:, 1], reach[:, 3])
        if self._is_swapped is None and (placed := np.isfinite(y).sum()):
            # Most rows must show it: one latitude of 95 is a slip of the finger.
            fits_swapped = not ((x > _MAX_LATITUDE) | (y > _MAX_LONGITUDE)).any()
            self._is_swapped = fits_swapped and 2 * (y > _MAX_LATITUDE).sum() > placed
            if self._is_swapped:
                warn(
                    f"Longitude and latitude are swapped in {origin.source}: its y values pass 90. "
                    "They were read the right way round."
                )
        if self._is_swapped:
            geometries, x, y = geometries.transform(_swap_axes, include_z=None), y, x
        outside = np.flatnonzero((x > _MAX_LONGITUDE) | (y > _MAX_LATITUDE))
        if len(outside):
            left, bottom = geometries.bounds[outside[0], :2]
            raise WealdError(
                f"In {origin.source}, {origin.row(outside[0])} is at x = {left:.8g}, y = "
                f"{bottom:.8g}, which is no longitude and latitude, yet the CRS is {crs.name}. If "
                f"they are swapped, put longitude first; if the CRS is wrong, give "
                f"--crs {self.name}=CRS."
            )
        return geometries


def _swap_axes(coordinates: np.ndarray) -> np.ndarray:
    return coordinates[:, [1, 0, 2][: coordinates.shape[1]]]
