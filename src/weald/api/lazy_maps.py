"""A map of chunked xarray objects, itself chunked, and computed only when it is asked for."""

import copy
from dataclasses import replace
from typing import Any

import dask.array as da
import numpy as np
import rasterio
import xarray

from weald.api.arrays import named_bands
from weald.cluster.lazy import in_one_task
from weald.data.rasters.arrays import ArrayRaster, HeldRaster
from weald.data.rasters.raster import Window
from weald.spatial.grids import Grid
from weald.spatial.tiling.job import MapJob

Chunks = tuple[tuple[int, ...], ...]
_SIDE = 1024  # Of a chunk, where no input on the map's grid suggests one.


def lazy_map(job: MapJob) -> Any:
    """The same as `read_map` of the job's files would be."""
    layers: list[Any] = list(job.layers)
    # Chunks on the map's own grid are the tasks' inputs. Any other layer is read within the task.
    fed = {
        place: bands
        for place, layer in enumerate(layers)
        if (bands := _bands_on_grid(layer, job.grid))
    }
    shape = job.grid.height, job.grid.width
    chunks = next(iter(fed.values()))[0].chunks if fed else da.core.normalize_chunks(_SIDE, shape)
    inputs = [band.rechunk(chunks) for bands in fed.values() for band in bands]
    frame = _frame(job.grid, layers[next(iter(fed))] if fed else None)
    for place in fed:
        layers[place] = copy.copy(layers[place])
        layers[place].raster = HeldRaster(layers[place].raster)
    worker = in_one_task(_ChunkJob(replace(job, layers=layers), list(fed), chunks))
    results = da.map_blocks(_run, worker, *inputs, chunks=chunks, meta=np.empty((0, 0), object))

    def band(output: int, index: int) -> Any:
        file = job.outputs[output]
        cells = results.map_blocks(_pick, output, index, meta=np.empty((0, 0), file.dtype))
        return frame.copy(deep=False, data=cells)

    return named_bands(job.outputs, band)


def _bands_on_grid(layer: Any, grid: Grid) -> list[Any]:
    raster = getattr(layer, "raster", None)
    if not (isinstance(raster, ArrayRaster) and raster.is_lazy):
        return []
    row, column = layer.offset_of(grid) or (-1, -1)
    if not (0 <= row <= raster.height - grid.height and 0 <= column <= raster.width - grid.width):
        return []
    return raster.lazy_bands(Window(row, column, grid.height, grid.width))


def _frame(grid: Grid, template: Any) -> Any:
    """An array with the grid's coordinates and CRS: the template's own, where there is one."""
    a, b, c, d, e, f = grid.transform
    axes = {"y": f + e * (np.arange(grid.height) + 0.5), "x": c + a * (np.arange(grid.width) + 0.5)}
    dimensions, coordinates = ("y", "x"), {} if b or d else axes
    if template is not None:
        row, column = template.offset_of(grid)
        window = Window(row, column, grid.height, grid.width)
        dimensions, coordinates = template.raster.coordinates(window)
    blank = da.empty((grid.height, grid.width), chunks=-1)
    frame = xarray.DataArray(blank, coordinates, dimensions)
    frame.rio.set_spatial_dims(*reversed(dimensions), inplace=True)
    if grid.crs:
        frame.rio.write_crs(grid.crs, inplace=True)
    return frame.rio.write_transform(rasterio.Affine(*grid.transform), inplace=True)


class _ChunkJob:
    def __init__(self, job: MapJob, fed: list[int], chunks: Chunks) -> None:
        self._job, self._fed, self._chunks = job, fed, chunks

    def run(self, block: tuple[int, ...], planes: tuple[np.ndarray, ...]) -> list[np.ndarray]:
        sides = list(zip(self._chunks, block, strict=True))
        window = Window(
            *(sum(sizes[:at]) for sizes, at in sides), *(sizes[at] for sizes, at in sides)
        )
        layers: list[Any] = list(self._job.layers)
        for place in self._fed:
            layer = layers[place] = copy.copy(layers[place])
            count, (down, across) = len(layer.variables), layer.offset_of(self._job.grid)
            corner = window.row + down, window.column + across
            layer.raster, planes = HeldRaster(layer.raster, planes[:count], corner), planes[count:]
        return replace(self._job, layers=layers).images(window)


def _run(job: _ChunkJob, *planes: np.ndarray, block_id: Any = None) -> list[np.ndarray]:
    return job.run(block_id, planes)


def _pick(images: list[np.ndarray], output: int, band: int) -> np.ndarray:
    return images[output][band]
