"""A map's finished tiles, kept beside it until it is complete so that a run can resume."""

import json
import os
import shutil
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from weald.data.rasters.raster import Window


@dataclass
class TileResult:
    """One TIFF for each output, or none if no cell was predicted, and the tile's figures."""

    images: list[bytes]
    figures: dict[str, Any]
    checksums: Sequence[int] = ()  # Of images that are in the store already.


def checksum(path: Path) -> int:
    value = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            value = zlib.crc32(block, value)
    return value


class TileStore:
    """A hidden folder, named for the map and for everything that its tiles depend on."""

    def __init__(self, target: Path, digest: str) -> None:
        self._prefix = f".weald-tiles-{zlib.crc32(os.fsencode(target.name)):08x}-"
        self.folder = target.with_name(self._prefix + digest[:24])

    def save(self, window: Window, result: TileResult) -> None:
        """The record of a tile's figures goes last, and vouches for its images."""
        for output, image in enumerate(result.images):
            (self.folder / self.image_name(window, output)).write_bytes(image)
        checksums = [*result.checksums, *map(zlib.crc32, result.images)]
        record = {"checksums": checksums, **result.figures}
        text = json.dumps(record, default=lambda value: value.tolist())
        self._record_path(window).write_text(text, encoding="ascii")

    def record(self, window: Window) -> dict[str, Any]:
        return json.loads(self._record_path(window).read_bytes())

    def has(self, window: Window) -> bool:
        """Whether an earlier run finished this tile, and all of it reached the disk."""
        try:
            return all(
                checksum(self.folder / self.image_name(window, output)) == recorded
                for output, recorded in enumerate(self.record(window)["checksums"])
            )
        except (OSError, ValueError):
            return False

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

    @staticmethod
    def image_name(window: Window, output: int) -> str:
        return f"{window.row}-{window.column}-{output}.tif"

    def _record_path(self, window: Window) -> Path:
        return self.folder / f"{window.row}-{window.column}.json"
