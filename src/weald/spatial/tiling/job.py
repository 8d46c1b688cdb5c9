"""A map's unit of work: a tile depends on the job and its window, and on nothing else."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from weald.data.rasters.raster import Window
from weald.data.rasters.reading import small_cache
from weald.data.rasters.styles import MapFile
from weald.data.rasters.writing import encode_tile
from weald.progress import Advance
from weald.spatial.extraction import extract_tile
from weald.spatial.grids import Grid
from weald.spatial.layers import Layer
from weald.spatial.locations import Tile, Values
from weald.spatial.masks import Mask
from weald.spatial.tiling.store import TileResult
from weald.spatial.variables.raster import RasterLayer

Compute = Callable[[Values], tuple[Sequence[np.ndarray], Any]]

_TILE_CELLS = 512 * 512
_TILE_VALUES = 2**22  # Variables and output bands together; this bounds each thread's memory.
_FEWEST_ROWS = 16


@dataclass(frozen=True)
class MapJob:
    """Everything that tiles share. It can be pickled, and so sent once to each worker."""

    layers: Sequence[Layer]
    grid: Grid
    outputs: Sequence[MapFile]
    compute: Compute
    mask: Mask | None = None
    skip_nodata: bool = True
    batch_cells: int | None = None

    def run(self, window: Window, advance: Advance = lambda cells: None) -> TileResult:
        """Compute one tile. `advance` hears of each batch of cells, and may raise to stop."""
        images, figures = self._compute(window, advance)
        return TileResult(list(map(encode_tile, images)), figures)

    def images(self, window: Window) -> list[np.ndarray]:
        """The (bands, rows, columns) of each output, for a map that stays in memory."""
        return self._compute(window, lambda cells: None)[0] or [
            np.full((len(file.bands), window.height, window.width), file.nodata, file.dtype)
            for file in self.outputs
        ]

    def _compute(self, window: Window, advance: Advance) -> tuple[list[np.ndarray], dict[str, Any]]:
        tile = Tile(self.grid, window)
        cells = tile.size
        figures: dict[str, Any] = {"predicted": 0, "gaps": {}, "summaries": []}
        with small_cache():
            if self.mask is not None:
                tile = tile.narrowed(self.mask.keeps(tile))
            figures["masked"] = cells - tile.size
            found = extract_tile(self.layers, tile, self.skip_nodata) if tile.size else None
        if found is not None:
            figures.update(predicted=found.tile.size, gaps=found.gap_counts)
        advance(cells - figures["predicted"])
        if found is None or not found.tile.size:
            return [], figures
        bands, figures["summaries"] = self._compute_in_batches(found.values, advance)
        return list(map(_spread, bands, self.outputs, [found.tile] * len(bands))), figures

    def _compute_in_batches(
        self, values: Values, advance: Advance
    ) -> tuple[list[np.ndarray], list[Any]]:
        bands = [np.empty((len(file.bands), values.size), file.dtype) for file in self.outputs]
        summaries = []
        batch = self.batch_cells or values.size
        for start in range(0, values.size, batch):
            part = values.part(start, start + batch)
            arrays, summary = self.compute(part)
            for target, array in zip(bands, arrays, strict=True):
                target[:, start : start + batch] = np.reshape(array, (part.size, len(target))).T
            summaries.append(summary)
            advance(part.size)
        return bands, summaries

    def windows(self, tile_size: int | None = None) -> list[Window]:
        return windows_between(*self.cuts(tile_size))

    def cuts(self, tile_size: int | None = None) -> tuple[list[int], list[int]]:
        """Cut the grid along the main raster's blocks, so that each is decompressed once."""
        (height, width), (down, across) = self._tile_layout(tile_size)
        return _cuts(self.grid.height, height, down), _cuts(self.grid.width, width, across)

    def _tile_layout(self, tile_size: int | None) -> tuple[tuple[int, int], tuple[int, int]]:
        if tile_size is not None:
            return (tile_size, tile_size), (0, 0)
        planes = sum(len(layer.variables) for layer in self.layers)
        planes += sum(len(file.bands) for file in self.outputs)
        cells = max(64 * 64, min(_TILE_CELLS, _TILE_VALUES // planes))
        side = 2 ** int(math.log2(cells) / 2)
        rasters = [layer for layer in self.layers if isinstance(layer, RasterLayer)]
        # Strips suffer most from a mismatch: square tiles would decompress each many times.
        main = max(rasters, key=lambda r: (_is_striped(r), len(r.variables)), default=None)
        if main is None:
            return (side, side), (0, 0)
        offset = main.offset_of(self.grid)
        if _is_striped(main):
            width = min(self.grid.width, cells // _FEWEST_ROWS)
            height = 2 ** int(math.log2(cells // width))
            return (height, width), (offset[0] if offset else 0, 0)
        height, width = main.raster.block
        if offset and height * width <= 4 * cells:
            return (height * max(1, side // height), width * max(1, side // width)), offset
        return (side, side), offset or (0, 0)


def windows_between(rows: list[int], columns: list[int]) -> list[Window]:
    return [
        Window(top, left, bottom - top, right - left)
        for top, bottom in pairwise(rows)
        for left, right in pairwise(columns)
    ]


def _is_striped(layer: RasterLayer) -> bool:
    height, width = layer.raster.block
    return width >= layer.raster.width and width > 2 * height


def _cuts(size: int, step: int, phase: int) -> list[int]:
    return [0, *range(-phase % step or step, size, step), size]


def _spread(bands: np.ndarray, file: MapFile, tile: Tile) -> np.ndarray:
    """Put the predicted cells in their places, with nodata between."""
    shape = len(bands), tile.window.height, tile.window.width
    if tile.chosen is None:
        return bands.reshape(shape)
    image = np.full(shape, file.nodata, file.dtype)
    for plane, values in zip(image, bands, strict=True):
        plane.reshape(-1)[tile.chosen] = values
    return image
