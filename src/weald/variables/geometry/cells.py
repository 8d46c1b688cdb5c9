"""Turn polygons into the centres of the cells that they hold."""

import math
from typing import Any

import geopandas
import numpy as np
import shapely

from weald import limits
from weald.data.crs import check_declared, to_wkt
from weald.data.rasters.raster import Window
from weald.variables.geometry.coverage import batches, covered_runs
from weald.variables.geometry.grids import Grid
from weald.variables.geometry.ragged import expand
from weald.variables.geometry.shapes import Shapes, cleaned

# A centre on the border of two polygons goes to one of them, by being tested a little aside.
_NUDGE = 1e-7


def cell_lattice(crs: Any, cell_size: float) -> Grid:
    """A grid of square cells from the CRS's origin, for polygons that have no raster to follow."""
    return Grid(to_wkt(crs), (cell_size, 0.0, 0.0, 0.0, -cell_size, 0.0), 1, 1)


def polygon_cells(
    geometries: Any, grid: Grid, centred: bool = True, most: int = limits.MAX_POLYGON_CELLS
) -> tuple[Any, np.ndarray]:
    """A GeoSeries of cell centres in the grid's CRS, and the ascending position of each one's row.

    The grid's cells go on past its edges. A polygon that holds no centre gets a point inside it,
    or if `centred` the centre of the cell under that. A row that is no polygon stays one row.
    Polygons that hold over `most` cells are refused before any is made.
    """
    crs = to_wkt(geometries.crs)
    check_declared([("the features", crs), ("the grid", grid.crs)])
    shapes = cleaned(np.asarray(geometries.array, object), crs)
    dimensions = shapely.get_dimensions(shapes)
    for dimension in range(3):
        chosen = dimensions == dimension
        shapes[chosen] = Shapes(shapes[chosen], crs, dimension).in_crs(grid.crs)
    is_polygon = shapely.get_dimensions(shapes) == 2
    polygons, others = np.flatnonzero(is_polygon), np.flatnonzero(~is_polygon)
    owners, rows, columns = _cells_of(shapes[polygons], grid, most)
    small = np.delete(polygons, owners)
    inner = shapely.point_on_surface(shapes[small])
    if centred:
        cells = np.floor(grid.locate(*shapely.get_coordinates(inner).T))
        inner = shapely.points(*grid.centres(*cells))
    places = np.concatenate([shapely.points(*grid.centres(rows, columns)), inner, shapes[others]])
    owners = np.concatenate([polygons[owners], small, others])
    order = np.argsort(owners, kind="stable")
    return geopandas.GeoSeries(places[order], crs=grid.crs), owners[order]


def _cells_of(polygons: np.ndarray, grid: Grid, most: int) -> np.ndarray:
    """The owner, row and column of each cell whose centre lies in one of the polygons."""
    if not len(polygons):
        return np.zeros((3, 0), int)
    polygons = shapely.transform(polygons, lambda xy: np.column_stack(grid.locate(*xy.T)[::-1]))
    cells = max(shapely.area(polygons).clip(1).sum(), shapely.length(polygons).sum() / 8)
    remedy = "Give a larger --cell-size, a coarser raster with --like, or --polygons summary."
    limits.refuse_above(most, int(cells), "cells in the polygons", remedy)
    shapely.prepare(polygons)
    left, top, right, bottom = map(math.floor, shapely.total_bounds(polygons))
    window = Window(top, left, bottom + 1 - top, right + 1 - left)
    side = max(window.height, window.width)
    limits.refuse_above(limits.MAX_GRID_SIDE, side, "cells along one side", remedy)
    lattice = Grid(None, (1, 0, 0, 0, 1, 0), 1, 1).cropped(window)
    found = []
    for batch in batches(polygons, lattice):
        runs = covered_runs(polygons[batch], 2, lattice)
        run, step = expand(runs.length)
        owners, rows, columns = batch[runs.owner[run]], runs.row[run], runs.column[run] + step
        rows, columns, held = rows + top, columns + left, runs.weight[run] == 1
        x, y = columns[~held] + (0.5 + _NUDGE), rows[~held] + (0.5 + _NUDGE / 3)
        held[~held] = shapely.contains_xy(polygons[owners[~held]], x, y)
        found.append(np.array([owners[held], rows[held], columns[held]]))
    return np.hstack(found)
