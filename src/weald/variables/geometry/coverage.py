"""Measure how much of each cell a polygon covers, or how far a line runs in it, on any grid."""

from typing import NamedTuple

import numpy as np
import shapely

from weald.variables.geometry.grids import Grid
from weald.variables.geometry.ragged import expand, run_starts
from weald.variables.geometry.shapes import Edges, edges_of, longitude_shifts, total_bounds

# Positions are rounded to this many steps a cell. Sums of them are then exact, and an outline
# that follows cell edges leaves no slivers.
_STEPS = 2.0**24


class Runs(NamedTuple):
    """Stretches of `length` cells along a row, each cell of equal weight, sorted by owner."""

    owner: np.ndarray
    row: np.ndarray
    column: np.ndarray
    length: np.ndarray
    weight: np.ndarray

    def take(self, index: np.ndarray) -> "Runs":
        return Runs(*(values[index] for values in self))


def covered_runs(geometries: np.ndarray, dimension: int, grid: Grid) -> Runs:
    """The grid's cells under lines (dimension 1) or polygons (2), given in its CRS."""
    starts, ends, owners = _pieces(_edges_in_cells(geometries, dimension, grid), grid)
    middles = (starts + ends) / 2
    rows, columns = np.floor(middles).astype(np.int64).T
    if dimension == 1:
        a, b, _, d, e, _ = grid.transform
        down, across = (ends - starts).T
        lengths = np.hypot(a * across + b * down, d * across + e * down)
        runs = Runs(owners, rows, columns, np.ones_like(rows), lengths)
    else:
        runs = _filled(owners, rows, columns, ends[:, 0] - starts[:, 0], middles[:, 1] - columns)
        runs = runs._replace(length=np.minimum(runs.length, grid.width - runs.column))
    return runs.take(np.flatnonzero(grid.holds(runs.row, runs.column) & (runs.weight > 0)))


def _edges_in_cells(geometries: np.ndarray, dimension: int, grid: Grid) -> Edges:
    """Convert edges to (row, column), once for each turn of longitude that meets the grid."""
    starts, ends, owners = edges_of(geometries, dimension)
    shifts = longitude_shifts(total_bounds(geometries), grid.bounds, grid.crs) or [0.0]
    edge, copy = expand(np.full(len(owners), len(shifts)))
    shift = np.array(shifts)[copy]
    starts, ends = (
        np.column_stack(grid.locate(xy[edge, 0] + shift, xy[edge, 1])) for xy in (starts, ends)
    )
    return Edges(starts, ends, owners[edge])


def _pieces(edges: Edges, grid: Grid) -> Edges:
    """Cut edges at the lines between cells. What lies off the grid is pressed to just outside."""
    starts, ends, owners = edges
    every = np.arange(len(owners))
    cut_edges, shares = [every, every], [np.zeros(len(every)), np.ones(len(every))]
    for start, end, size in zip(starts.T, ends.T, (grid.height, grid.width), strict=True):
        first = np.clip(np.floor(np.minimum(start, end)) + 1, 0, size + 1)
        last = np.clip(np.ceil(np.maximum(start, end)) - 1, -1, size)
        edge, step = expand(np.maximum(last - first + 1, 0).astype(np.int64))
        cut_edges.append(edge)
        shares.append((first[edge] + step - start[edge]) / (end - start)[edge])
    edge, share = np.concatenate(cut_edges), np.concatenate(shares)
    order = np.argsort(edge << 40 | (share * 2.0**39).astype(np.int64), kind="stable")
    edge, share = edge[order], share[order, None]
    cuts = starts[edge] * (1 - share) + ends[edge] * share
    cuts = np.clip(np.rint(cuts * _STEPS) / _STEPS, -1, [grid.height + 1, grid.width + 1])
    first = np.flatnonzero(edge[1:] == edge[:-1])
    return Edges(cuts[first], cuts[first + 1], owners[edge[first]])


def _filled(
    owners: np.ndarray, rows: np.ndarray, columns: np.ndarray, drops: np.ndarray, insets: np.ndarray
) -> Runs:
    """Fill outlines into runs. Each piece shades all to its right, with the sign of its direction.

    |    \\####|#########|      A piece that drops by `drop`, `inset` into its cell, adds
    |     \\###|#########|      drop * (1 - inset) to that cell, and `drop` to all later ones.
    """
    order = np.lexsort((columns, owners << 32 | (rows + 1)))
    first = run_starts(owners[order], rows[order], columns[order])
    owners, rows, columns = (values[order[first]] for values in (owners, rows, columns))
    after = np.cumsum(np.add.reduceat(drops[order], first))  # A row's drops add up to 0.
    within = after - np.add.reduceat((drops * insets)[order], first)
    gaps = np.diff(columns, append=0) - 1
    gaps[run_starts(owners, rows) - 1] = 0
    outline = owners, rows, columns, np.ones_like(rows), np.abs(within)
    interior = owners, rows, columns + 1, gaps, np.abs(after) * (gaps > 0)
    return Runs(*(np.column_stack(pair).ravel() for pair in zip(outline, interior, strict=True)))


def batches(geometries: np.ndarray, grid: Grid) -> list[np.ndarray]:
    """Group the indices of geometries that lie close together, so each group fits in memory."""
    present = np.flatnonzero(~shapely.is_missing(geometries))
    shapes = geometries[present]
    left, _, _, top = shapely.bounds(shapes).T
    rows, columns = grid.locate(left, top)
    order = np.lexsort((columns, rows // 512))
    a, b, _, d, e, _ = grid.transform
    outline = shapely.length(shapes) / min(np.hypot(a, d), np.hypot(b, e))
    cells = np.minimum(shapely.area(shapes) / abs(a * e - b * d), grid.cells)
    work = 8 * (outline + 2 * shapely.get_num_coordinates(shapes)) + cells
    starts = run_starts(np.cumsum(work[order]) // 2**21)
    return np.split(present[order], starts[1:]) if len(present) else []
