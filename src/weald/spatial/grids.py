"""Grids of cells, and the choice of one for a map."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from weald import limits
from weald.data.crs import check_declared, crs_name, full_turn, same_crs, to_wkt
from weald.data.rasters.raster import Raster, Transform, Window
from weald.errors import WealdError
from weald.spatial.layers import Layer
from weald.spatial.locations import Points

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
        chosen = to_wkt(force_crs) or raster.crs or to_wkt(crs)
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
        """What to add to longitudes to bring them nearest the grid, be it -180..180 or 0..360."""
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

    def offset_in(self, other: "Grid") -> tuple[int, int] | None:
        """The row and column of `other` that is this grid's first cell, if all cells coincide."""
        if not same_crs(self.crs, other.crs):
            return None
        rows, columns = np.array([[0], [self.height]]), np.array([0, self.width])
        x, y = self.centres(rows, columns)
        inside = self.centres(np.minimum(rows, self.height - 1), columns.clip(0, self.width - 1))
        if np.any(other.turns(inside[0])):
            return None
        found_rows, found_columns = other.locate(x, y)
        shifts = np.array([found_rows - 0.5 - rows, found_columns - 0.5 - columns]).reshape(2, -1)
        whole = np.rint(shifts[:, :1])
        if np.abs(shifts - whole).max() > SNAP / 2:
            return None
        return int(whole[0, 0]), int(whole[1, 0])


def _snapped(positions: np.ndarray) -> np.ndarray:
    """Move positions that are all but on a centre or an edge onto it, in place."""
    halves = np.rint(positions * 2) * 0.5
    np.copyto(positions, halves, where=np.abs(positions - halves) < SNAP)
    return positions


def raster_grids(layers: Sequence[Layer]) -> list[tuple[str, Grid]]:
    """The label and grid of each raster among the layers."""
    return [(layer.label, grid) for layer in layers if (grid := getattr(layer, "grid", None))]


def choose_grid(
    layers: Sequence[Layer],
    *,
    like: Any = None,
    bounds: Sequence[float] | None = None,
    cell_size: float | None = None,
    crs: Any = None,
) -> Grid:
    """The grid of `like`, or else the coarsest raster's grid over the rasters' intersection.

    `bounds` and `cell_size` change its extent and its cells, in the units of its CRS.
    """
    _check_request(bounds, cell_size)
    located = [(layer.label, layer.crs) for layer in layers]
    rasters = raster_grids(layers)
    if like is not None:
        from weald.data.rasters.reading import open_raster

        template = open_raster(like)
        grid = Grid.of(template, crs)
        check_declared([*located, (template.label, grid.crs)])
    elif rasters:
        check_declared(located)
        grid = _coarsest([grid for _, grid in rasters])
    elif bounds is not None and cell_size is not None:
        chosen = to_wkt(crs) or next((crs for _, crs in located), None)
        grid = Grid(chosen, (1, 0, 0, 0, -1, 0), 1, 1)
        check_declared([*located, ("the map", chosen)])
    else:
        raise WealdError(
            "No raster gives this map a grid. Give --like RASTER, or --bounds and --cell-size."
        )
    if cell_size is not None:
        grid = _with_cell_size(grid, bounds or grid.bounds, cell_size)
    elif bounds is not None:
        left, bottom, right, top = bounds
        corners = grid.locate(np.array([left, right] * 2), np.array([top, top, bottom, bottom]))
        grid = grid.cropped(_centred_within(*corners))
    if like is None and bounds is None:
        grid = _intersection(grid, rasters)
    _check_size(grid)
    return grid


def _check_request(bounds: Sequence[float] | None, cell_size: float | None) -> None:
    if cell_size is not None and not 0 < cell_size < math.inf:
        raise WealdError(f"The cell size must be a positive number, not {cell_size}.")
    if bounds is None:
        return
    is_box = len(bounds) == 4 and all(map(math.isfinite, bounds))
    if not (is_box and bounds[0] < bounds[2] and bounds[1] < bounds[3]):
        raise WealdError(
            f"The bounds {tuple(bounds)} enclose nothing. Give XMIN,YMIN,XMAX,YMAX, in that order."
        )


def _check_size(grid: Grid) -> None:
    if grid.width < 1 or grid.height < 1:
        raise WealdError("The bounds hold no cell's centre. Give them in the units of the grid.")
    remedy = "Give a larger --cell-size or smaller --bounds, in the units of the grid's CRS."
    limits.refuse_above(limits.MAX_MAP_CELLS, grid.cells, "cells in the map", remedy)
    side = max(grid.width, grid.height)
    limits.refuse_above(limits.MAX_GRID_SIDE, side, "cells along one side", remedy)


def _coarsest(grids: list[Grid]) -> Grid:
    """Cells are compared at the middle of the smallest raster. Of equal grids the first wins."""
    if all(same_crs(grid.crs, grids[0].crs) for grid in grids):
        areas = [abs(a * e - b * d) for a, b, _, d, e, _ in (grid.transform for grid in grids)]
    else:
        middles = [grid.lattice(2) for grid in grids]
        own = [_ground_area(grid, middle) for grid, middle in zip(grids, middles, strict=True)]
        smallest = np.argmin([area * grid.cells for area, grid in zip(own, grids, strict=True)])
        there = [_ground_area(grid, middles[smallest]) for grid in grids]
        areas = [area or fallback for area, fallback in zip(there, own, strict=True)]
    return next(g for g, area in zip(grids, areas, strict=True) if area >= max(areas) * (1 - SNAP))


def _ground_area(grid: Grid, lattice: Points) -> float:
    from weald.spatial.earth import ground_positions

    row, column = (axis[len(axis) // 2] for axis in grid.positions(lattice))
    x, y = grid.place(row + np.array([0, 0.01, 0]), column + np.array([0, 0, 0.01]))
    corner, below, beside = ground_positions(x, y, grid.crs)
    return float(np.nan_to_num(np.linalg.norm(np.cross(below - corner, beside - corner)) * 1e4))


def _intersection(grid: Grid, rasters: list[tuple[str, Grid]]) -> Grid:
    for label, other in rasters:
        window = shared_window(grid, other)
        if window is None and shared_window(other, grid):
            raise WealdError(
                f"{label} holds the centre of none of the map's cells. Give a smaller --cell-size, "
                "or take the grid of a finer raster with --like."
            )
        if window is None:
            raise WealdError(
                f"{label} ({describe_extent(other.bounds, other.crs)}) does not overlap the other "
                f"rasters ({describe_extent(grid.bounds, grid.crs)}). Check that it is the right "
                "file. If it declares the wrong CRS, overrule that with --crs NAME=CRS."
            )
        grid = grid.cropped(window)
    return grid


def shared_window(grid: Grid, other: Grid) -> Window | None:
    """The window of `grid` around the cells whose centres lie on `other`."""
    if same_crs(grid.crs, other.crs) and not _straddles(grid, other):
        x, y = other.place(np.array([[0], [other.height]]), np.array([0, other.width]))
        rows, columns = grid.locate(x + grid.turns(x.mean()), y)
    else:
        rows, columns = _shared_positions(grid, other)
        if not len(rows):
            return None
    window = _centred_within(rows.clip(0, grid.height), columns.clip(0, grid.width))
    return window if window.height > 0 and window.width > 0 else None


def _straddles(grid: Grid, other: Grid) -> bool:
    """Whether the grid's two sides need different whole turns of longitude to reach the other."""
    return bool(np.ptp(other.turns(grid.lattice(1).coordinates(grid.crs)[0])))


def _shared_positions(grid: Grid, other: Grid, steps: int = 256) -> tuple[np.ndarray, np.ndarray]:
    """Outlines bend between projections, and may have no image at all, so each side is probed."""
    ours, theirs = grid.lattice(steps), other.lattice(steps)
    our_rows, our_columns = grid.positions(ours)
    on_other = other.holds(*other.positions(ours))
    rows, columns = grid.positions(theirs)
    # Far from its zone a projection folds back on itself; only a round trip shows that.
    back = other.positions(Points(*theirs.coordinates(grid.crs), grid.crs))
    drift = np.hypot(*np.subtract(back, other.positions(theirs)))
    on_grid = (grid.holds(rows, columns) & (drift < 1)).reshape(steps + 1, -1)
    near = np.zeros((steps + 3, steps + 3), bool)
    for down, across in np.ndindex(3, 3):
        near[down : down + steps + 1, across : across + steps + 1] |= on_grid
    # A probe just off the grid shows that the overlap runs up to the grid's edge.
    reach = near[1:-1, 1:-1].ravel() & (drift < 1) & ~on_other.all()
    return (
        np.concatenate([our_rows[on_other], rows[reach]]),
        np.concatenate([our_columns[on_other], columns[reach]]),
    )


def _centred_within(rows: np.ndarray, columns: np.ndarray) -> Window:
    (top, bottom), (left, right) = (
        (math.ceil(axis.min() - 0.5 - SNAP), math.floor(axis.max() + 0.5 + SNAP))
        for axis in (rows, columns)
    )
    return Window(top, left, bottom - top, right - left)


def _with_cell_size(grid: Grid, bounds: Sequence[float], size: float) -> Grid:
    left, bottom, right, top = map(float, bounds)
    width, height = (
        max(1, math.ceil(min(span / size, 1e18) - SNAP)) for span in (right - left, top - bottom)
    )
    return Grid(grid.crs, (size, 0.0, left, 0.0, -size, top), width, height)


def describe_extent(bounds: Sequence[float], crs: str | None) -> str:
    left, bottom, right, top = bounds
    return f"x {left:.8g} to {right:.8g}, y {bottom:.8g} to {top:.8g}, {crs_name(crs)}"
