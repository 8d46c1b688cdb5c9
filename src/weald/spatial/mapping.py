"""Run a map's tiles, and assemble them into files that appear whole or not at all."""

import hashlib
import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from weald import progress
from weald.data.rasters.raster import Window
from weald.data.rasters.reading import small_cache
from weald.data.rasters.styles import MapFile
from weald.data.rasters.writing import write_cog, write_mosaic
from weald.engine.threads import parallel_map, resolve_threads
from weald.errors import WealdError
from weald.files import check_outputs, replacing, sidecars
from weald.spatial.extraction import check_grid
from weald.spatial.grids import Grid
from weald.spatial.layers import Layer
from weald.spatial.masks import Mask
from weald.spatial.tiling import sheets
from weald.spatial.tiling.job import Compute, MapJob
from weald.spatial.tiling.store import TileResult, TileStore
from weald.spatial.variables.raster import RasterLayer
from weald.version import __version__

__all__ = ["Compute", "Executor", "MapResult", "write_map"]

Deliver = Callable[[Window, TileResult], None]
# Calls `deliver(window, job.run(window))` for each window, in any order and from any thread.
Executor = Callable[[MapJob | sheets.SheetJob, list[Window], Deliver], None]

_SECONDS_WORTH_KEEPING = 60


@dataclass
class MapResult:
    """What became of a map's cells."""

    cells: int
    predicted: int = 0
    masked: int = 0
    gaps: Counter[str] = field(default_factory=Counter)
    summaries: list[Any] = field(default_factory=list)
    resumed_tiles: int = 0

    @property
    def skipped(self) -> int:
        """The cells left empty because a raster had no value there."""
        return self.cells - self.predicted - self.masked


def write_map(
    layers: Sequence[Layer],
    grid: Grid,
    outputs: Sequence[MapFile],
    compute: Compute,
    *,
    mask: Mask | None = None,
    skip_nodata: bool = True,
    fingerprint: str | None = None,
    threads: int | None = None,
    tile_size: int | None = None,
    batch_cells: int | None = None,
    executor: Executor | None = None,
    collect: Callable[[Any], None] | None = None,
) -> MapResult:
    """Write Cloud Optimized GeoTIFFs of `compute` over a grid, a tile at a time.

    `compute` takes the `Values` of at most `batch_cells` cells. It returns a (cells,) or
    (cells, bands) array for each output, and a summary that JSON can hold. The summaries go, in
    a fixed order, to `collect`, or else into the result. `fingerprint` stands for all that
    `compute` depends on: given one, an interrupted map resumes from its finished tiles, as long
    as neither it nor any input has changed. Outputs that end in .vrt become mosaics of COGs,
    which are written where they are computed.
    """
    inputs = [*layers, mask.layer] if mask else list(layers)
    check_grid(layers, grid)
    if mask is not None:
        check_grid([mask.layer], grid)
    files = [file for layer in inputs for file in layer.files]
    check_outputs([output.path for output in outputs], files, overwrite=True)
    if min(tile_size or 1, batch_cells or 1) < 1:
        raise WealdError("The tile size and the cells in a batch must be at least 1.")
    threads = resolve_threads(threads)
    job = MapJob(layers, grid, outputs, compute, mask, skip_nodata, batch_cells)
    in_sheets = sheets.is_mosaic(outputs[0].path)
    for output in outputs if in_sheets else ():
        sheets.check_folder(output.path, files, overwrite=True)
    windows = sheets.sheet_windows(job, tile_size) if in_sheets else job.windows(tile_size)
    digest = _digest(job, inputs, windows, fingerprint)
    store = TileStore(Path(outputs[0].path).expanduser().resolve(), digest or secrets.token_hex())
    with _tidying(store, outputs[0], resumable=digest is not None), small_cache():
        pending = [window for window in windows if not store.has(window)]
        result = MapResult(grid.cells, resumed_tiles=len(windows) - len(pending))
        label = "Resuming the map" if result.resumed_tiles else "Mapping"
        with progress.step(label, sum(tile.height * tile.width for tile in pending)) as advance:
            unit = sheets.SheetJob(job, tile_size, store) if in_sheets else job
            _run_tiles(unit, pending, store, advance, threads, executor)
        filled = _tally(windows, store, result, collect or result.summaries.append)
        if in_sheets:
            sheets.publish(job, filled, store)
        else:
            _assemble(job, filled, store, threads)
    return result


def _digest(
    job: MapJob, inputs: list[Layer], windows: list[Window], fingerprint: str | None
) -> str | None:
    """None where nothing could show that an input has changed, as with one in memory."""
    if fingerprint is None or not all(layer.files for layer in inputs):
        return None
    parts = [file for layer in inputs for path in layer.files for file in _parts(path)]
    stamps = [
        (str(file.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        for file in parts
        for status in [file.stat()]
    ]
    styles = [(Path(file.path).suffix, file.bands, file.dtype, file.nodata) for file in job.outputs]
    settings = job.grid, styles, job.mask is None, job.skip_nodata, job.batch_cells, windows
    described = __version__, fingerprint, [layer.recipe for layer in inputs], stamps, settings
    return hashlib.sha256(ascii(described).encode()).hexdigest()


def _parts(path: Path) -> list[Path]:
    if path.is_dir():
        return sorted(file for file in path.rglob("*") if file.is_file())
    return [file for file in (path, *sidecars(path), Path(f"{path}-wal")) if file.exists()]


@contextmanager
def _tidying(store: TileStore, output: MapFile, resumable: bool) -> Iterator[None]:
    """Keep the tiles after Ctrl-C, or after an error that would cost much work, and only then."""
    started, had_tiles, keep = time.monotonic(), store.folder.exists(), False
    try:
        store.discard_outdated()
        store.folder.mkdir(parents=True, exist_ok=True)
        yield
    except BaseException as error:
        costly = had_tiles or time.monotonic() - started > _SECONDS_WORTH_KEEPING
        keep = resumable and (costly or not isinstance(error, Exception))
        if isinstance(error, OSError):
            raise WealdError(
                f"Cannot write {output.path}: {error.strerror or error}. Check that the disk has "
                "room and that the folder is writable."
            ) from error
        raise
    finally:
        if not keep:
            store.discard()


def _run_tiles(
    job: MapJob | sheets.SheetJob,
    windows: list[Window],
    store: TileStore,
    advance: progress.Advance,
    threads: int,
    executor: Executor | None,
) -> None:
    stopped = threading.Event()

    def advance_unless_stopped(cells: int) -> None:
        if stopped.is_set():
            raise CancelledError
        advance(cells)

    def run_here(window: Window) -> None:
        with suppress(CancelledError):  # What stopped the run is raised in its own thread.
            store.save(window, job.run(window, advance_unless_stopped))

    def deliver(window: Window, result: TileResult) -> None:
        store.save(window, result)
        advance(window.height * window.width)

    if executor is None:
        parallel_map(run_here, windows, threads, cancel=stopped.set)
    else:
        executor(job, windows, deliver)


def _tally(
    windows: list[Window], store: TileStore, result: MapResult, collect: Callable[[Any], None]
) -> list[Window]:
    """Add up the tiles' figures in a fixed order, and return the tiles that have any cell."""
    filled = []
    for window in windows:
        record = store.record(window)
        result.predicted += record["predicted"]
        result.masked += record["masked"]
        result.gaps.update(record["gaps"])
        for summary in record["summaries"]:
            collect(summary)
        if record["predicted"]:
            filled.append(window)
    return filled


def _assemble(job: MapJob, filled: list[Window], store: TileStore, threads: int) -> None:
    grid = job.grid
    for layer in job.layers:
        if isinstance(layer, RasterLayer):
            layer.raster.release()
    with progress.step("Writing", len(job.outputs)) as advance, ExitStack() as drafts:
        for index, output in enumerate(job.outputs):
            mosaic = store.folder / f"{index}.vrt"
            tiles = ((store.image_name(window, index), window) for window in filled)
            write_mosaic(mosaic, output, grid.crs, grid.transform, (grid.height, grid.width), tiles)
            copy = partial(write_cog, mosaic, style=output, threads=threads)
            draft = drafts.enter_context(replacing(output.path))
            with store.withdrawable() as withdraw:
                parallel_map(copy, [draft], 1, cancel=withdraw)
            advance(1)
