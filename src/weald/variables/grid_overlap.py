"""Compare grids in any CRS: where they overlap, and how large their cells are."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from weald.data.crs import same_crs
from weald.data.rasters.raster import Window
from weald.variables.geometry.earth import ground_positions
from weald.variables.geometry.grids import SNAP, Grid
from weald.variables.geometry.locations import Points

_PROBE_STEPS = 256


def shared_window(grid: Grid, other: Grid) -> Window | None:
    """The window of `grid` around the cells whose centres lie on `other`."""
    if same_crs(grid.crs, other.crs) and not _straddles(grid, other):
        x, y = other.place(np.array([[0], [other.height]]), np.array([0, other.width]))
        rows, columns = grid.locate(x + grid.turns(x.mean()), y)
    else:
        rows, columns = _shared_positions(grid, other)
        if not len(rows):
            return None
    return grid.clipped(centred_within(rows.clip(0, grid.height), columns.clip(0, grid.width)))


def _straddles(grid: Grid, other: Grid) -> bool:
    """Whether the grid's two sides need different whole turns of longitude to reach the other."""
    return bool(np.ptp(other.turns(grid.lattice(1).coordinates(grid.crs)[0])))


def _shared_positions(grid: Grid, other: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Probe each grid for positions on both, since outlines bend or vanish between projections."""
    ours, theirs = grid.lattice(_PROBE_STEPS), other.lattice(_PROBE_STEPS)
    our_rows, our_columns = grid.positions(ours)
    on_other = other.holds(*other.positions(ours))
    rows, columns = grid.positions(theirs)
    # Far from its zone a projection folds back on itself; only a round trip shows that.
    back = other.positions(Points(*theirs.coordinates(grid.crs), grid.crs))
    drift = np.hypot(*np.subtract(back, other.positions(theirs)))
    on_grid = (grid.holds(rows, columns) & (drift < 1)).reshape(_PROBE_STEPS + 1, -1)
    near = sliding_window_view(np.pad(on_grid, 1), (3, 3)).any(axis=(2, 3))
    # A probe just off the grid shows that the overlap runs up to the grid's edge.
    reach = near.ravel() & (drift < 1) & ~on_other.all()
    return (
        np.concatenate([our_rows[on_other], rows[reach]]),
        np.concatenate([our_columns[on_other], columns[reach]]),
    )


def centred_within(rows: np.ndarray, columns: np.ndarray) -> Window:
    (top, bottom), (left, right) = (
        (math.ceil(axis.min() - 0.5 - SNAP), math.floor(axis.max() + 0.5 + SNAP))
        for axis in (rows, columns)
    )
    return Window(top, left, bottom - top, right - left)


def cell_areas(grids: list[Grid]) -> list[float]:
    """Each grid's cell area, in one unit. Different CRSs are compared in the smallest's middle."""
    if all(same_crs(grid.crs, grids[0].crs) for grid in grids):
        areas = [abs(a * e - b * d) for a, b, _, d, e, _ in (grid.transform for grid in grids)]
    else:
        middles = [grid.lattice(2) for grid in grids]
        own = [_ground_area(grid, middle) for grid, middle in zip(grids, middles, strict=True)]
        smallest = np.argmin([area * grid.cells for area, grid in zip(own, grids, strict=True)])
        there = [_ground_area(grid, middles[smallest]) for grid in grids]
        areas = [area or fallback for area, fallback in zip(there, own, strict=True)]
    return areas


def _ground_area(grid: Grid, lattice: Points) -> float:
    row, column = (axis[len(axis) // 2] for axis in grid.positions(lattice))
    x, y = grid.place(row + np.array([0, 0.01, 0]), column + np.array([0, 0, 0.01]))
    corner, below, beside = ground_positions(x, y, grid.crs)
    return float(np.nan_to_num(np.linalg.norm(np.cross(below - corner, beside - corner)) * 1e4))
