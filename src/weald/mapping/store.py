"""Keep a map's finished tiles beside it until it is complete, so that a run can resume."""

import json
import os
import shutil
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from weald.counts import Counts
from weald.data.rasters.raster import Window
from weald.data.rasters.styles import MapFile
from weald.data.rasters.writing import write_vrt
from weald.variables.geometry.grids import Grid


class TileResult(NamedTuple):
    """A finished tile: a TIFF for each output, or none if no cell was predicted, and its counts."""

    images: list[bytes]
    counts: Counts
    checksums: Sequence[int] = ()  # For images that a worker has put in the store itself.


def checksum(path: Path) -> int:
    value = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            value = zlib.crc32(block, value)
    return value


class TileStore:
    """A hidden folder of tiles, named for the map and for everything that they depend on."""

    def __init__(self, target: Path, digest: str) -> None:
        self._prefix = f".weald-tiles-{zlib.crc32(os.fsencode(target.name)):08x}-"
        self.folder = target.with_name(self._prefix + digest[:24])

    def save(self, window: Window, result: TileResult) -> None:
        """Write a tile's images, and last its record, whose checksums vouch for them."""
        for output, image in enumerate(result.images):
            self.image(window, output).write_bytes(image)
        checksums = [*result.checksums, *map(zlib.crc32, result.images)]
        record = {"checksums": checksums, "counts": result.counts.to_json()}
        self._record(window).write_text(json.dumps(record), encoding="ascii")

    def counts(self, window: Window) -> Counts:
        return Counts.from_json(json.loads(self._record(window).read_bytes())["counts"])

    def has(self, window: Window) -> bool:
        """Whether an earlier run finished this tile, and all of it reached the disk."""
        try:
            recorded = json.loads(self._record(window).read_bytes())["checksums"]
            return recorded == [checksum(self.image(window, i)) for i in range(len(recorded))]
        except (OSError, ValueError):
            return False

    def write_vrt(self, output: int, style: MapFile, grid: Grid, tiles: list[Window]) -> Path:
        """Join one output's tiles in a VRT, from which GDAL can copy a COG."""
        path = self.folder / f"{output}.vrt"
        sources = ((self.image(window, output).name, window) for window in tiles)
        write_vrt(path, style, grid.crs, grid.transform, (grid.height, grid.width), sources)
        return path

    @contextmanager
    def withdrawable(self) -> Iterator[Callable[[], None]]:
        """Yield a function that hides the tiles until the block ends, so that their reader fails.

        Nothing else can stop GDAL in the middle of a copy.
        """
        hidden = self.folder.with_name(f"{self.folder.name}-hidden")

        def withdraw() -> None:
            with suppress(OSError):  # Where open files pin their folder, the copy runs on.
                self.folder.rename(hidden)

        try:
            yield withdraw
        finally:
            if hidden.exists():
                hidden.rename(self.folder)

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def discard_outdated(self) -> None:
        """Remove what runs with another model or other inputs left for the same map."""
        for folder in self.folder.parent.glob(self._prefix + "*"):
            if folder != self.folder:
                shutil.rmtree(folder, ignore_errors=True)

    def image(self, window: Window, output: int) -> Path:
        return self.folder / f"{window.row}-{window.column}-{output}.tif"

    def _record(self, window: Window) -> Path:
        return self.folder / f"{window.row}-{window.column}.json"
