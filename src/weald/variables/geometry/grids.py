"""Grids of cells, positions in them, and the tiles that they are cut into."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from weald.data.crs import crs_name, full_turn, is_implied, same_crs, to_wkt
from weald.data.rasters.raster import Raster, Transform, Window
from weald.variables.geometry.locations import Points

Bounds = tuple[float, float, float, float]

# A position within this share of a cell from a centre or an edge is on it. Otherwise rounding in
# a coordinate's last digit would decide which cell is under a point.
SNAP = 1e-6


@dataclass(frozen=True)
class Grid:
    """Rows and columns of cells, placed by an affine transform in any orientation."""

    crs: str | None
    transform: Transform
    width: int
    height: int

    @classmethod
    def of(cls, raster: Raster, crs: Any = None, force_crs: Any = None) -> "Grid":
        is_overruled = is_implied(raster.crs) and full_turn(to_wkt(crs))
        chosen = to_wkt(force_crs) or (None if is_overruled else raster.crs) or to_wkt(crs)
        return cls(chosen, raster.transform, raster.width, raster.height)

    @property
    def cells(self) -> int:
        return self.width * self.height

    @property
    def bounds(self) -> Bounds:
        x, y = self.place(np.array([[0], [self.height]]), np.array([0, self.width]))
        return float(x.min()), float(y.min()), float(x.max()), float(y.max())

    def place(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The x and y of fractional positions; (0, 0) is the first cell's outer corner."""
        a, b, c, d, e, f = self.transform
        return (a * columns + c) + b * rows, d * columns + (e * rows + f)

    def centres(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.place(rows + 0.5, columns + 0.5)

    def locate(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The fractional rows and columns of coordinates in the grid's CRS."""
        a, b, c, d, e, f = self.transform
        if not (b or d):
            return (y - f) / e, (x - c) / a
        x, y, area = x - c, y - f, a * e - b * d
        return (a * y - d * x) / area, (e * x - b * y) / area

    def turns(self, x: np.ndarray) -> np.ndarray | float:
        """The whole turns that bring longitudes nearest to the grid, be it -180..180 or 0..360."""
        turn = full_turn(self.crs)
        if turn is None:
            return 0.0
        left, _, right, _ = self.bounds
        return -turn * np.floor((x - (left + right) / 2) / turn + 0.5)

    def positions(self, points: Points) -> tuple[np.ndarray, np.ndarray]:
        """The fractional rows and columns of points in any CRS."""
        x, y = points.coordinates(self.crs)
        rows, columns = self.locate(x + self.turns(x), y)
        return _snapped(rows), _snapped(columns)

    def holds(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return (rows >= 0) & (rows < self.height) & (columns >= 0) & (columns < self.width)

    def meets(self, points: Points) -> bool:
        """Whether the box around the points reaches the grid."""
        rows, columns = self.positions(points)
        known = np.isfinite(rows)
        return bool(known.any()) and all(
            axis[known].min() <= size and axis[known].max() >= 0
            for axis, size in ((rows, self.height), (columns, self.width))
        )

    def lattice(self, steps: int = 64) -> Points:
        """Points spread over the whole grid, edges included."""
        shares = np.linspace(0, 1, steps + 1)
        # Just inside, since the two edges of a world-wide grid are one meridian.
        rows, columns = (SNAP + shares * (size - 2 * SNAP) for size in (self.height, self.width))
        x, y = self.place(rows[:, None], columns)
        return Points(x.ravel(), y.ravel(), self.crs)

    def cropped(self, window: Window) -> "Grid":
        a, b, _, d, e, _ = self.transform
        c, f = map(float, self.place(np.array(window.row), np.array(window.column)))
        return Grid(self.crs, (a, b, c, d, e, f), window.width, window.height)

    def clipped(self, window: Window) -> Window | None:
        """The part of a window that lies on the grid, if any does."""
        return window.within(0, self.height, 0, self.width)


@lru_cache(maxsize=1024)
def offset_in(grid: Grid, other: Grid) -> tuple[int, int] | None:
    """The row and column of `other` that is the first cell of `grid`, if all cells coincide."""
    if not same_crs(grid.crs, other.crs):
        return None
    rows, columns = np.array([[0], [grid.height]]), np.array([0, grid.width])
    x, y = grid.centres(rows, columns)
    inside = grid.centres(np.minimum(rows, grid.height - 1), columns.clip(0, grid.width - 1))
    if np.any(other.turns(inside[0])):
        return None
    found_rows, found_columns = other.locate(x, y)
    shifts = np.array([found_rows - 0.5 - rows, found_columns - 0.5 - columns]).reshape(2, -1)
    whole = np.rint(shifts[:, :1])
    if np.abs(shifts - whole).max() > SNAP / 2:
        return None
    return int(whole[0, 0]), int(whole[1, 0])


@dataclass
class Tile:
    """The cells of a grid's window, row by row, or those of them that are `chosen`."""

    grid: Grid
    window: Window
    chosen: np.ndarray | None = None  # One flag for each cell of the window.

    @cached_property
    def size(self) -> int:
        if self.chosen is None:
            return self.window.height * self.window.width
        return int(np.count_nonzero(self.chosen))

    @cached_property
    def centres(self) -> Points:
        row, column, height, width = self.window
        rows, columns = np.arange(row, row + height)[:, None], np.arange(column, column + width)
        x, y = self.grid.centres(rows, columns)
        return Points(self.pick(x), self.pick(y), self.grid.crs)

    def pick(self, plane: np.ndarray) -> np.ndarray:
        """The chosen cells of an array that has the window's shape."""
        return plane.reshape(-1) if self.chosen is None else plane.reshape(-1)[self.chosen]

    def narrowed(self, keep: np.ndarray) -> "Tile":
        """A copy with only those of the chosen cells for which `keep` is set."""
        if keep.all():
            return self
        chosen = keep
        if self.chosen is not None:
            chosen = self.chosen.copy()
            chosen[self.chosen] = keep
        return Tile(self.grid, self.window, chosen)


def _snapped(positions: np.ndarray) -> np.ndarray:
    """Move positions that are all but on a centre or an edge onto it, in place."""
    halves = np.rint(positions * 2) * 0.5
    np.copyto(positions, halves, where=np.abs(positions - halves) < SNAP)
    return positions


def describe_extent(bounds: Sequence[float], crs: str | None) -> str:
    left, bottom, right, top = bounds
    return f"x {left:.8g} to {right:.8g}, y {bottom:.8g} to {top:.8g}, {crs_name(crs)}"
