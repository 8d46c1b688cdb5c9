"""Summarise a raster over whole shapes: by the weighted mean, or for categories the majority."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
import shapely

from weald.data.crs import full_turn
from weald.data.rasters.raster import Band, Raster, Window
from weald.engine.threads import parallel_map
from weald.variables.geometry.coverage import Runs, batches, covered_runs
from weald.variables.geometry.grids import Grid, Tile
from weald.variables.geometry.locations import Points
from weald.variables.geometry.ragged import expand, grouped, heaviest, run_starts, totals
from weald.variables.geometry.shapes import Shapes
from weald.variables.grid_overlap import cell_areas
from weald.variables.layers.sampling import chunk_shape, sample


class Sheet(Protocol):
    """A raster layer whose cells are its files' own."""

    raster: Raster
    grid: Grid

    def on_tile(self, tile: Tile) -> list[Band]: ...


class _Mean:
    """A weighted mean for each owner, fed by runs of values. Run i starts at `starts[i]`."""

    def __init__(self, count: int) -> None:
        self._sums, self._weights = np.zeros(count), np.zeros(count)
        self._lows, self._highs = np.full(count, np.nan), np.full(count, np.nan)

    def add(
        self, values: np.ndarray, starts: np.ndarray, owners: np.ndarray, weights: np.ndarray
    ) -> None:
        known = ~np.isnan(values)
        sums = np.add.reduceat(np.where(known, values, 0), starts, dtype=np.float64)
        np.add.at(self._sums, owners, weights * sums)
        np.add.at(self._weights, owners, weights * np.add.reduceat(known, starts, dtype=np.int32))
        if values.dtype == np.float64:  # Rounding must not carry a mean past the extremes.
            np.fmin.at(self._lows, owners, np.fmin.reduceat(values, starts))
            np.fmax.at(self._highs, owners, np.fmax.reduceat(values, starts))

    def result(self) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return np.fmin(np.fmax(self._sums / self._weights, self._lows), self._highs)


class _Majority:
    """The value of greatest weight for each owner, fed by runs of values as `_Mean` is."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._totals = [(np.zeros(0, int), np.zeros(0), np.zeros(0))]

    def add(
        self, values: np.ndarray, starts: np.ndarray, owners: np.ndarray, weights: np.ndarray
    ) -> None:
        run = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(values)))
        known = ~np.isnan(values)
        run, values = run[known], values[known]
        first = run_starts(run, values)
        run, cells = run[first], np.diff(first, append=len(values))
        self._totals.append(totals(owners[run], values[first], weights[run] * cells))

    def result(self) -> np.ndarray:
        owners, values, weights = map(np.concatenate, zip(*self._totals, strict=True))
        return heaviest(owners, values, weights, self._count)


def _accumulators(categorical: np.ndarray, count: int) -> list[_Mean | _Majority]:
    return [_Majority(count) if flag else _Mean(count) for flag in categorical]


def summarise_points(
    values: np.ndarray, owners: np.ndarray, count: int, categorical: np.ndarray
) -> np.ndarray:
    """Summarise (bands, points) values by the points' owners, as (bands, count)."""
    accumulators = _accumulators(categorical, count)
    for accumulator, band in zip(accumulators, values, strict=True):
        accumulator.add(band, np.arange(len(owners)), owners, np.ones(len(owners)))
    return np.array([accumulator.result() for accumulator in accumulators])


def summarise_cells(
    sheets: Sequence[Sheet], shapes: Shapes, categorical: np.ndarray, threads: int
) -> np.ndarray:
    """Summarise sheets as (bands, shapes), weighting valid cells by area or length covered."""
    areas = cell_areas([sheet.grid for sheet in sheets])
    finest = sheets[int(np.argmin(areas))].grid
    geometries = shapes.in_crs(finest.crs)
    found = np.full((len(categorical), len(shapes)), np.nan)
    weightless, boxes = ~shapely.is_missing(geometries), shapely.bounds(geometries)

    def summarise(rows: np.ndarray) -> None:
        accumulators, earlier = _accumulators(categorical, len(rows)), list[Sheet]()
        for sheet, area in zip(sheets, areas, strict=True):
            near = _reaching(boxes[rows], sheet.grid) if len(sheets) > 1 else np.arange(len(rows))
            if not len(near):
                continue
            runs = covered_runs(geometries[rows[near]], shapes.dimension, sheet.grid)
            runs = runs._replace(owner=near[runs.owner])
            weightless[rows[runs.owner]] = False
            if shapes.dimension == 2:  # These weights are shares of a cell.
                runs = runs._replace(weight=runs.weight * (area / areas[0]))
            for part in _by_block(runs, sheet.raster):
                _add_cells(sheet, earlier, part, accumulators)
            earlier.append(sheet)
        found[:, rows] = [accumulator.result() for accumulator in accumulators]

    parallel_map(summarise, batches(geometries, finest), threads)
    if weightless.any():  # Shapes too small to cover anything get the cell under them.
        inner = shapely.point_on_surface(geometries[weightless])
        points = Points(shapely.get_x(inner), shapely.get_y(inner), finest.crs)
        for sheet in reversed(sheets):
            positions = sheet.grid.positions(points)
            values = sample(sheet.raster, *positions, np.ones_like(categorical), threads)
            found[:, weightless] = np.where(np.isnan(values), found[:, weightless], values)
    return found


def _reaching(boxes: np.ndarray, grid: Grid) -> np.ndarray:
    """The indices of the boxes that may reach a grid. Longitudes can, by a whole turn."""
    left, bottom, right, top = grid.bounds
    across = ((boxes[:, 0] <= right) & (boxes[:, 2] >= left)) | bool(full_turn(grid.crs))
    return np.flatnonzero(across & (boxes[:, 1] <= top) & (boxes[:, 3] >= bottom))


def _by_block(runs: Runs, raster: Raster) -> Iterator[Runs]:
    """Cut runs at the edges of the raster's blocks, and gather those of each block."""
    if not len(runs.owner):
        return
    most_rows, most_columns = chunk_shape(raster)
    width = min(raster.block[1], most_columns)
    height = min(max(raster.block[0], 2**16 // width), most_rows)
    first = runs.column // width
    run, step = expand((runs.column + runs.length - 1) // width - first + 1)
    runs, block = runs.take(run), first[run] + step
    left = np.maximum(runs.column, block * width)
    right = np.minimum(runs.column + runs.length, (block + 1) * width)
    runs = runs._replace(column=left, length=right - left)
    yield from map(runs.take, grouped(runs.row // height, block))


def _add_cells(
    sheet: Sheet,
    earlier: Sequence[Sheet],
    runs: Runs,
    accumulators: list[_Mean | _Majority],
) -> None:
    """Add the cells under the runs, but for those that an `earlier` sheet has a value for."""
    top, left = int(runs.row.min()), int(runs.column.min())
    height, width = int(runs.row.max()) + 1 - top, int((runs.column + runs.length).max()) - left
    planes = sheet.raster.read_floats(window := Window(top, left, height, width))
    for other in earlier:
        for plane, band in zip(planes, other.on_tile(Tile(sheet.grid, window)), strict=True):
            plane[~np.isnan(band.filled()).reshape(plane.shape)] = np.nan
    starts = np.cumsum(runs.length) - runs.length
    cells = np.repeat((runs.row - top) * width + runs.column - left - starts, runs.length)
    cells += np.arange(len(cells))
    for accumulator, plane in zip(accumulators, planes, strict=True):
        accumulator.add(plane.take(cells), starts, runs.owner, runs.weight)
