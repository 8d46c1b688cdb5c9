"""Summarise a raster over whole shapes: by the weighted mean, or for categories the majority."""

from collections.abc import Iterator

import numpy as np
import shapely

from weald.data.rasters.raster import Raster, Window
from weald.engine.threads import parallel_map
from weald.variables.geometry.coverage import Runs, batches, covered_runs
from weald.variables.geometry.grids import Grid
from weald.variables.geometry.locations import Points
from weald.variables.geometry.ragged import expand, grouped, heaviest, run_starts, totals
from weald.variables.geometry.shapes import Shapes
from weald.variables.layers.sampling import chunk_shape, sample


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
    raster: Raster, grid: Grid, shapes: Shapes, categorical: np.ndarray, threads: int
) -> np.ndarray:
    """Summarise a raster as (bands, shapes), weighting valid cells by area or length covered."""
    geometries = shapes.in_crs(grid.crs)
    found = np.full((len(categorical), len(shapes)), np.nan)
    weightless = ~shapely.is_missing(geometries)

    def summarise(rows: np.ndarray) -> None:
        runs = covered_runs(geometries[rows], shapes.dimension, grid)
        weightless[rows[runs.owner]] = False
        accumulators = _accumulators(categorical, len(rows))
        for part in _by_block(runs, raster):
            _add_cells(raster, part, accumulators)
        found[:, rows] = [accumulator.result() for accumulator in accumulators]

    parallel_map(summarise, batches(geometries, grid), threads)
    if weightless.any():  # Shapes too small to cover anything get the cell under them.
        inner = shapely.point_on_surface(geometries[weightless])
        positions = grid.positions(Points(shapely.get_x(inner), shapely.get_y(inner), grid.crs))
        found[:, weightless] = sample(raster, *positions, np.ones_like(categorical), threads)
    return found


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


def _add_cells(raster: Raster, runs: Runs, accumulators: list[_Mean | _Majority]) -> None:
    top, left = int(runs.row.min()), int(runs.column.min())
    height, width = int(runs.row.max()) + 1 - top, int((runs.column + runs.length).max()) - left
    planes = raster.read_floats(Window(top, left, height, width))
    starts = np.cumsum(runs.length) - runs.length
    cells = np.repeat((runs.row - top) * width + runs.column - left - starts, runs.length)
    cells += np.arange(len(cells))
    for accumulator, plane in zip(accumulators, planes, strict=True):
        accumulator.add(plane.take(cells), starts, runs.owner, runs.weight)
