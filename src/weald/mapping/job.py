"""A map's unit of work: a tile depends on the job and its window, and on nothing else."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from weald.counts import Counts
from weald.data.rasters.raster import Window
from weald.data.rasters.reading import small_cache
from weald.data.rasters.styles import MapFile
from weald.data.rasters.writing import encode_tile
from weald.engine.threads import slices
from weald.mapping.masks import masked
from weald.mapping.store import TileResult
from weald.progress import Advance
from weald.variables.derived.derivation import NOTHING_DERIVED, Derivation
from weald.variables.extraction import extract_tile
from weald.variables.geometry.grids import Grid, Tile, offset_in
from weald.variables.geometry.locations import Values
from weald.variables.layers import Layer
from weald.variables.layers.raster import RasterLayer

Compute = Callable[[Values], tuple[Sequence[np.ndarray], Counts]]

_TILE_CELLS = 512 * 512
_TILE_VALUES = 2**22  # Variables and output bands together; this bounds each thread's memory.
_FEWEST_ROWS = 16


@dataclass(frozen=True)
class MapJob:
    """Everything that tiles share. It can be pickled, and so sent once to each worker.

    `compute` takes the values of at most `batch_cells` cells. It returns a (cells,) or
    (cells, bands) array for each output, and the counts of the cells that it predicted.
    """

    layers: Sequence[Layer]
    grid: Grid
    outputs: Sequence[MapFile]
    compute: Compute
    mask: Layer | None = None
    nodata: str = "skip"
    batch_cells: int = _TILE_CELLS
    min_cells: int = 1
    """The first output's smaller patches are merged, once every tile is done."""
    derivation: Derivation = NOTHING_DERIVED

    @property
    def reach(self) -> int:
        """How far past its window a tile reads the layers, in cells."""
        return 0

    @property
    def inputs(self) -> list[Layer]:
        return [*self.layers, self.mask] if self.mask else list(self.layers)

    def run(self, window: Window, advance: Advance = lambda cells: None) -> TileResult:
        """Compute and encode one tile. `advance` hears of each batch, and may raise to stop."""
        images, counts = self.images(window, advance)
        pairs = zip(images, self.outputs, strict=True) if counts.predicted else ()
        return TileResult([encode_tile(image, file.compresses) for image, file in pairs], counts)

    def images(
        self, window: Window, advance: Advance = lambda cells: None
    ) -> tuple[Iterator[np.ndarray], Counts]:
        """The (bands, rows, columns) of each output in turn, and the counts of the cells."""
        whole = Tile(self.grid, window)
        with small_cache():
            inside = masked(whole, self.mask) if self.mask else whole
            tile, columns, gaps = extract_tile(self.layers, inside, self.nodata, self.derivation)
        counts = Counts(total=whole.size, masked=whole.size - inside.size, gaps=gaps)
        advance(whole.size - tile.size)
        bands = [np.empty((len(file.bands), tile.size), file.dtype) for file in self.outputs]
        for cells in slices(tile.size, self.batch_cells):
            size = min(cells.stop, tile.size) - cells.start
            batch = Values(size, {name: column[cells] for name, column in columns.items()})
            arrays, batch_counts = self.compute(batch)
            for target, array in zip(bands, arrays, strict=True):
                target[:, cells] = np.reshape(array, (size, len(target))).T
            counts += batch_counts
            advance(size)
        return map(partial(_spread, tile), bands, self.outputs), counts

    def windows(self) -> list[Window]:
        return windows_between(*self.cuts())

    def cuts(self) -> tuple[list[int], list[int]]:
        """Cut the grid along the main raster's blocks, so that each is decompressed once."""
        (height, width), (down, across) = self._tile_layout()
        return _cuts(self.grid.height, height, down), _cuts(self.grid.width, width, across)

    def _planes(self) -> int:
        variables = sum(len(layer.variables) for layer in self.layers)
        variables += len(self.derivation.variables)
        return variables + sum(len(file.bands) for file in self.outputs)

    def _tile_layout(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """A tile's height and width, and the main raster's cell at which the grid starts."""
        cells = max(64 * 64, min(_TILE_CELLS, _TILE_VALUES // self._planes()))
        side = 2 ** int(math.log2(cells) / 2)
        rasters = [layer for layer in self.layers if isinstance(layer, RasterLayer)]
        # Strips suffer most from a mismatch: square tiles would decompress each many times.
        main = max(rasters, key=lambda r: (_is_striped(r), len(r.variables)), default=None)
        if main is None:
            return (side, side), (0, 0)
        offset = offset_in(self.grid, main.grid)
        if _is_striped(main):
            width = min(self.grid.width, cells // max(_FEWEST_ROWS, min(8 * self.reach, side)))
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


def _spread(tile: Tile, bands: np.ndarray, file: MapFile) -> np.ndarray:
    """Put the predicted cells in their places, with nodata between."""
    shape = len(bands), tile.window.height, tile.window.width
    if tile.chosen is None:
        return bands.reshape(shape)
    image = np.full(shape, file.nodata, file.dtype)
    for plane, values in zip(image, bands, strict=True):
        plane.reshape(-1)[tile.chosen] = values
    return image
