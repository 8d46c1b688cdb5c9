"""Merge a class map's small patches into their neighbours, with GDAL's sieve.

A patch's largest neighbour may reach across the whole map, so the sieve sees all the finished
tiles at once, in memory.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import rasterio
import rasterio.features

from weald import progress
from weald.data.rasters.raster import Window
from weald.data.rasters.writing import encode_tile
from weald.engine.threads import parallel_map
from weald.mapping.job import MapJob
from weald.mapping.store import TileStore

SIEVED = "sieved"
"""In a store, the name of the first output's tiles once sieved. Those from before stay too."""


def sieve_tiles(
    job: MapJob,
    tiles: list[Window],
    store: TileStore,
    threads: int,
    finish: Callable[[Window, Path], None] | None = None,
) -> None:
    """Store a sieved copy of each tile of the first output, and call `finish` on it."""
    style, grid = job.outputs[0], job.grid
    codes = np.array([style.nodata, *sorted(style.classes or ())], style.dtype)
    # The sieve takes only short integers, so it gets places among the codes. Nodata's is 0.
    places = np.zeros((grid.height, grid.width), np.min_scalar_type(len(codes)))

    def read(tile: Window) -> None:
        with rasterio.open(store.image(tile, 0)) as image:
            cells = image.read(1)
        places[tile.slices()] = np.searchsorted(codes[1:], cells, "right") * (cells != codes[0])

    def write(tile: Window) -> None:
        path = store.image(tile, SIEVED)
        path.write_bytes(encode_tile(codes[places[None, *tile.slices()]]))
        if finish is not None:
            finish(tile, path)

    with progress.step("Merging small patches"):
        parallel_map(read, tiles, threads)
        if job.min_cells < grid.cells:  # Otherwise no patch is large enough to be joined.
            rasterio.features.sieve(places, job.min_cells, out=places, mask=places > 0)
        parallel_map(write, tiles, threads)
