"""A map's finished tiles, kept beside it until it is complete so that a run can resume."""

import json
import os
import shutil
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from weald.data.rasters.raster import Window


@dataclass
class TileResult:
    """One TIFF for each output, or none if no cell was predicted, and the tile's figures."""

    images: list[bytes]
    figures: dict[str, Any]


class TileStore:
    """A hidden folder, named for the map and for everything that its tiles depend on."""

    def __init__(self, target: Path, digest: str) -> None:
        self._prefix = f".weald-tiles-{zlib.crc32(os.fsencode(target.name)):08x}-"
        self.folder = target.with_name(self._prefix + digest[:24])

    def save(self, window: Window, result: TileResult) -> dict[str, Any]:
        """Store a tile and return its record. The record goes last, and vouches for the images."""
        for output, image in enumerate(result.images):
            (self.folder / self.image_name(window, output)).write_bytes(image)
        record = {"checksums": list(map(zlib.crc32, result.images)), **result.figures}
        text = json.dumps(record, default=lambda value: value.tolist())
        self._record_path(window).write_text(text, encoding="ascii")
        return json.loads(text)

    def load(self, window: Window) -> dict[str, Any] | None:
        """The record of a tile that an earlier run finished, if all of it reached the disk."""
        try:
            record = json.loads(self._record_path(window).read_bytes())
            for output, checksum in enumerate(record["checksums"]):
                image = self.folder / self.image_name(window, output)
                if zlib.crc32(image.read_bytes()) != checksum:
                    return None
        except (OSError, ValueError):
            return None
        return record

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
