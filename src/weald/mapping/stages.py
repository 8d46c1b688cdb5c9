"""The steps between the model's scores and a finished map, such as smoothing and the sieve."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import numpy as np
import rasterio.features

from weald.data.rasters.raster import Window
from weald.data.rasters.styles import MapFile
from weald.data.rasters.writing import encode_tile
from weald.engine.threads import parallel_map
from weald.variables.geometry.grids import Grid, Tile

TileFiles = dict[Window, tuple[Path, Path]]  # Where each tile is, and where its new copy goes.


class TileStage(ABC):
    """A step that runs on each tile, given `rim` more cells on every side than it gives back."""

    rim: int = 0

    @abstractmethod
    def apply(self, tile: Tile, images: dict[int, np.ndarray]) -> None:
        """Replace `images[0]`, the (bands, rows, columns) scores of `tile`, NaN where it has none.

        An image put under another output's place replaces that output.
        """


class WholeMapStage(ABC):
    """A step whose rim is the whole map, so that it runs once every tile is stored."""

    option: str  # What the user asks for it with.
    label: str  # What its progress is called.

    @abstractmethod
    def apply(self, file: MapFile, grid: Grid, tiles: TileFiles, threads: int) -> None:
        """Write a new copy of each tile of the first output, `file`."""


@dataclass(frozen=True)
class Smoothing(TileStage):
    """Average each score over a square. Cells without one stay so, and count in no mean."""

    rim: int

    def apply(self, tile: Tile, images: dict[int, np.ndarray]) -> None:
        scores, inner = images[0], slice(self.rim, -self.rim)
        is_known = ~np.isnan(scores[0])
        neighbours = self._sums(is_known.astype(np.float64))
        neighbours[~is_known[inner, inner]] = np.nan
        images[0] = np.empty((len(scores), *neighbours.shape), scores.dtype)
        for smoothed, plane in zip(images[0], scores, strict=True):
            sums = self._sums(np.where(is_known, plane, np.float64(0)))
            np.divide(sums, neighbours, out=smoothed)

    def _sums(self, cells: np.ndarray) -> np.ndarray:
        """Sum each square in one order. A running sum's rounding would depend on the tiles."""
        (height, width), steps = np.subtract(cells.shape, 2 * self.rim), range(2 * self.rim + 1)
        down = reduce(np.add, (cells[row : row + height] for row in steps))
        return reduce(np.add, (down[:, column : column + width] for column in steps))


@dataclass(frozen=True)
class Classifying(TileStage):
    """Turn scores into the class codes of `file`. `classify` takes them as (cells, classes)."""

    classify: Callable[[np.ndarray], np.ndarray]
    file: MapFile
    probabilities: int | None = None  # The place of the output that keeps the scores.

    def apply(self, tile: Tile, images: dict[int, np.ndarray]) -> None:
        scores = images[0]
        codes = self.classify(scores.reshape(len(scores), -1).T).astype(self.file.dtype)
        codes[np.isnan(scores[0]).ravel()] = self.file.nodata
        images[0] = codes.reshape(1, *scores.shape[1:])
        if self.probabilities is not None:
            images[self.probabilities] = scores


@dataclass(frozen=True)
class Sieve(WholeMapStage):
    """Merge each small patch into its largest neighbour, which may reach across the whole map."""

    min_cells: int
    option, label = "--min-cells", "Merging small patches"

    def apply(self, file: MapFile, grid: Grid, tiles: TileFiles, threads: int) -> None:
        codes = np.array([file.nodata, *sorted(file.classes or ())], file.dtype)
        # GDAL's sieve takes only short integers, so it gets places among the codes. Nodata's is 0.
        places = np.zeros((grid.height, grid.width), np.min_scalar_type(len(codes)))

        def read(tile: Window) -> None:
            with rasterio.open(tiles[tile][0]) as image:
                cells = image.read(1)
            places[tile.slices()] = np.searchsorted(codes[1:], cells, "right") * (cells != codes[0])

        def write(tile: Window) -> None:
            tiles[tile][1].write_bytes(encode_tile(codes[places[None, *tile.slices()]]))

        parallel_map(read, list(tiles), threads)
        if self.min_cells < grid.cells:  # Otherwise no patch is large enough to be joined.
            rasterio.features.sieve(places, self.min_cells, out=places, mask=places > 0)
        parallel_map(write, list(tiles), threads)
