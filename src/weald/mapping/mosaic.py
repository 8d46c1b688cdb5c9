"""Write a map too large for one file as a VRT over granules, each a COG of many tiles."""

import math
import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from weald.counts import Counts
from weald.data.rasters.raster import Window
from weald.data.rasters.writing import write_cog, write_vrt
from weald.errors import WealdError
from weald.files import check_replaceable, replacing, scratch_folder
from weald.mapping.job import MapJob, windows_between
from weald.mapping.store import TileResult, TileStore, checksum
from weald.progress import Advance

# Granules are as large as they can be while still leaving some hundreds to share among workers.
_SHORTEST_SIDE, _LONGEST_SIDE = 1024, 4096
_ENOUGH_GRANULES = 256
_GRANULE_FILE = re.compile(r"\d+-\d+\.tif(\.aux\.xml|\.ovr)?|\..*")


def granule_folder(path: str | os.PathLike[str]) -> Path:
    target = Path(path).expanduser().resolve()
    return target.with_name(f"{target.stem}_tiles")


def check_folder(path: str | os.PathLike[str], inputs: Sequence[Path], overwrite: bool) -> None:
    """Refuse a folder of granules that holds anything else, since it is replaced whole."""
    folder = granule_folder(path)
    if not os.path.lexists(folder):
        return
    if not overwrite:
        raise WealdError(
            f"{folder} already exists. Use --overwrite to replace it, or choose another name."
        )
    is_ours = folder.is_dir() and all(
        file.is_file() and _GRANULE_FILE.fullmatch(file.name) for file in folder.iterdir()
    )
    if not is_ours or any(file.resolve().parent == folder.resolve() for file in inputs):
        raise WealdError(
            f"The tiles of {path} would replace {folder}, which holds an input or other files "
            "than tiles. Choose another name."
        )
    check_replaceable(folder.iterdir())


def granule_windows(job: MapJob) -> list[Window]:
    """Group the tiles into granules, alike on any cluster so that any can resume the map."""
    side = 2 ** int(math.log2(max(1, job.grid.cells / _ENOUGH_GRANULES)) / 2)
    side = min(max(side, _SHORTEST_SIDE), _LONGEST_SIDE)
    return windows_between(*(_thinned(cuts, side) for cuts in job.cuts()))


def _thinned(cuts: list[int], step: int) -> list[int]:
    kept = [0]
    for cut in cuts[1:]:
        if cut - kept[-1] >= step or cut == cuts[-1]:
            kept.append(cut)
    return kept


@dataclass(frozen=True)
class MosaicJob:
    """Computes a granule's tiles and writes its COGs into the store, wherever it runs."""

    job: MapJob
    store: TileStore

    def run(self, window: Window, advance: Advance = lambda cells: None) -> TileResult:
        if not self.store.folder.is_dir():
            raise WealdError(
                f"A worker cannot see {self.store.folder.parent}. Workers write the tiles of a VRT "
                "themselves, so put it on storage that they share, under the same path."
            )
        with scratch_folder(self.store.folder) as folder:
            scratch = TileStore(folder / "granule", "")
            scratch.folder.mkdir()
            counts, filled = self._run_tiles(window, scratch, advance)
            grid, checksums = self.job.grid.cropped(window), []
            for index, style in enumerate(self.job.outputs if filled else ()):
                draft = folder / f"{index}.tif"
                write_cog(scratch.write_vrt(index, style, grid, filled), draft, style, threads=1)
                checksums.append(checksum(draft))
                draft.replace(self.store.image(window, index))
        return TileResult([], counts, checksums)

    def _run_tiles(
        self, granule: Window, scratch: TileStore, advance: Advance
    ) -> tuple[Counts, list[Window]]:
        """Store a granule's tiles. Returns their counts, and where in it the filled ones lie."""
        top, left, height, width = granule
        all_rows, all_columns = self.job.cuts()
        rows = [row for row in all_rows if top <= row <= top + height]
        columns = [column for column in all_columns if left <= column <= left + width]
        counts, filled = Counts(), []
        for tile in windows_between(rows, columns):
            result = self.job.run(tile, advance)
            counts += result.counts
            if result.images:
                filled.append(tile._replace(row=tile.row - top, column=tile.column - left))
                scratch.save(filled[-1], result)
        return counts, filled


def make_granule(job: MapJob, store: TileStore, image: int, granule: Window) -> None:
    """Turn a plain tile of the first output into a COG, in place."""
    style, grid, tile = job.outputs[0], job.grid.cropped(granule), store.image(granule, image)
    vrt, draft = tile.with_suffix(".vrt"), tile.with_suffix(".cog")
    whole = [(tile.name, granule._replace(row=0, column=0))]
    write_vrt(vrt, style, grid.crs, grid.transform, granule[2:], whole)
    write_cog(vrt, draft, style, threads=1)
    draft.replace(tile)


def publish(job: MapJob, granules: list[Window], store: TileStore, images: list[int]) -> None:
    """Move the finished granules out of the store, and write each output's VRT over them."""
    for output in job.outputs:
        check_replaceable([Path(output.path), *granule_folder(output.path).glob("*")])
    grid = job.grid
    names = {granule: f"{granule.row}-{granule.column}.tif" for granule in granules}
    for index, output in zip(images, job.outputs, strict=True):
        folder, staged = granule_folder(output.path), store.folder / f"new-{index}"
        with replacing(output.path) as draft:
            placed = ((f"{folder.name}/{name}", granule) for granule, name in names.items())
            shape = grid.height, grid.width
            write_vrt(draft, output, grid.crs, grid.transform, shape, placed, with_legend=True)
            staged.mkdir(exist_ok=True)
            for granule, name in names.items():
                store.image(granule, index).replace(staged / name)
            if os.path.lexists(folder):
                folder.rename(Path(tempfile.mkdtemp(dir=store.folder), "old"))
            staged.rename(folder)
