"""A map too large for one file: sheets of many tiles, each a COG, under one VRT."""

import math
import os
import re
import tempfile
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from weald.data.rasters.raster import Window
from weald.data.rasters.writing import write_cog, write_mosaic
from weald.errors import WealdError
from weald.files import replacing
from weald.progress import Advance
from weald.spatial.tiling.job import MapJob, windows_between
from weald.spatial.tiling.store import TileResult, TileStore, checksum

_SIDES = 1024, 4096  # Of a sheet: as large as leaves some hundreds to share out.
_ENOUGH_SHEETS = 256
_SHEET_FILE = re.compile(r"\d+-\d+\.tif(\.aux\.xml|\.ovr)?|\..*")


def is_mosaic(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() == ".vrt"


def sheet_folder(path: str | os.PathLike[str]) -> Path:
    target = Path(path).expanduser().resolve()
    return target.with_name(f"{target.stem}_tiles")


def check_folder(path: str | os.PathLike[str], inputs: Sequence[Path], overwrite: bool) -> None:
    """The folder of a VRT's sheets is replaced whole, so it must hold nothing else of value."""
    folder = sheet_folder(path)
    if not os.path.lexists(folder):
        return
    if not overwrite:
        raise WealdError(
            f"{folder} already exists. Use --overwrite to replace it, or choose another name."
        )
    is_ours = folder.is_dir() and all(
        file.is_file() and _SHEET_FILE.fullmatch(file.name) for file in folder.iterdir()
    )
    if not is_ours or any(file.resolve().parent == folder.resolve() for file in inputs):
        raise WealdError(
            f"The tiles of {path} would replace {folder}, which holds an input or other files "
            "than tiles. Choose another name."
        )


def sheet_windows(job: MapJob, tile_size: int | None) -> list[Window]:
    """Sheets end where tiles do. Their layout is the same on any cluster, so any can resume."""
    side = 2 ** int(math.log2(max(1, job.grid.cells / _ENOUGH_SHEETS)) / 2)
    side = min(max(side, _SIDES[0]), _SIDES[1])
    return windows_between(*(_thinned(cuts, side) for cuts in job.cuts(tile_size)))


def _thinned(cuts: list[int], step: int) -> list[int]:
    kept = [0]
    for cut in cuts[1:]:
        if cut - kept[-1] >= step or cut == cuts[-1]:
            kept.append(cut)
    return kept


@dataclass(frozen=True)
class SheetJob:
    """Computes a sheet's tiles and writes its COGs into the store, wherever it runs."""

    job: MapJob
    tile_size: int | None
    store: TileStore

    def run(self, window: Window, advance: Advance = lambda cells: None) -> TileResult:
        if not self.store.folder.is_dir():
            raise WealdError(
                f"A worker cannot see {self.store.folder.parent}. Workers write the tiles of a VRT "
                "themselves, so put it on storage that they share, under the same path."
            )
        with tempfile.TemporaryDirectory(dir=self.store.folder, ignore_cleanup_errors=True) as name:
            scratch = TileStore(Path(name, "sheet"), "")
            scratch.folder.mkdir()
            figures, filled = self._run_tiles(window, scratch, advance)
            outputs = range(len(self.job.outputs) if filled else 0)
            checksums = [self._write(window, index, filled, scratch) for index in outputs]
        return TileResult([], figures, checksums)

    def _run_tiles(
        self, sheet: Window, scratch: TileStore, advance: Advance
    ) -> tuple[dict[str, Any], list[Window]]:
        rows, columns = (
            cuts[bisect_left(cuts, start) : bisect_left(cuts, start + size) + 1]
            for cuts, start, size in zip(
                self.job.cuts(self.tile_size), sheet[:2], sheet[2:], strict=True
            )
        )
        figures: dict[str, Any] = {"predicted": 0, "masked": 0, "summaries": []}
        gaps: Counter[str] = Counter()
        filled = []
        for tile in windows_between(rows, columns):
            result = self.job.run(tile, advance)
            gaps.update(result.figures["gaps"])
            for name in figures:
                figures[name] += result.figures[name]
            if result.images:
                filled.append(
                    tile._replace(row=tile.row - rows[0], column=tile.column - columns[0])
                )
                scratch.save(filled[-1], result)
        return figures | {"gaps": gaps}, filled

    def _write(self, sheet: Window, index: int, tiles: list[Window], scratch: TileStore) -> int:
        grid, style = self.job.grid.cropped(sheet), self.job.outputs[index]
        mosaic, draft = scratch.folder / f"{index}.vrt", scratch.folder / f"{index}.tif"
        named = ((scratch.image_name(tile, index), tile) for tile in tiles)
        write_mosaic(mosaic, style, grid.crs, grid.transform, (grid.height, grid.width), named)
        write_cog(mosaic, draft, style, threads=1)
        written = checksum(draft)
        draft.replace(self.store.folder / self.store.image_name(sheet, index))
        return written


def publish(job: MapJob, sheets: list[Window], store: TileStore) -> None:
    """Move the finished sheets out of the store, and write each output's VRT over them."""
    grid = job.grid
    for index, output in enumerate(job.outputs):
        folder, staged = sheet_folder(output.path), store.folder / f"new-{index}"
        names = [f"{sheet.row}-{sheet.column}.tif" for sheet in sheets]
        with replacing(output.path) as draft:
            placed = zip((f"{folder.name}/{name}" for name in names), sheets, strict=True)
            shape = grid.height, grid.width
            write_mosaic(draft, output, grid.crs, grid.transform, shape, placed, with_legend=True)
            staged.mkdir(exist_ok=True)
            for name, sheet in zip(names, sheets, strict=True):
                (store.folder / store.image_name(sheet, index)).replace(staged / name)
            if os.path.lexists(folder):
                folder.rename(Path(tempfile.mkdtemp(dir=store.folder), "old"))
            staged.rename(folder)
