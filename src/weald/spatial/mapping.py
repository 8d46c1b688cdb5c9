"""Run a map's tiles, and assemble them into files that appear whole or not at all."""

import hashlib
import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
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
from weald.spatial.tiling.job import Compute, MapJob
from weald.spatial.tiling.store import TileResult, TileStore
from weald.version import __version__

__all__ = ["Compute", "Executor", "MapResult", "write_map"]

Deliver = Callable[[Window, TileResult], None]
# Calls `deliver(window, job.run(window))` for each window, in any order and from any thread.
Executor = Callable[[MapJob, list[Window], Deliver], None]

_SECONDS_WORTH_KEEPING = 60


@dataclass(frozen=True)
class MapResult:
    """What became of a map's cells. `summaries` holds those of `compute`, in JSON form."""

    cells: int
    predicted: int
    masked: int
    gaps: dict[str, int]
    summaries: list[Any]
    resumed_tiles: int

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
) -> MapResult:
    """Write Cloud Optimized GeoTIFFs of `compute` over a grid, a tile at a time.

    `compute` takes the `Values` of at most `batch_cells` cells. It returns a (cells,) or
    (cells, bands) array for each output, and a summary that JSON can hold. `fingerprint` stands
    for all that `compute` depends on: given one, an interrupted map resumes from its finished
    tiles, as long as neither it nor any input has changed.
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
    windows = job.windows(tile_size)
    digest = _digest(job, inputs, windows, fingerprint)
    store = TileStore(Path(outputs[0].path).expanduser().resolve(), digest or secrets.token_hex())
    with _tidying(store, outputs[0], resumable=digest is not None), small_cache:
        records, resumed = _run_tiles(job, windows, store, threads, executor)
        _assemble(
            job, [window for window in windows if records[window]["predicted"]], store, threads
        )
    return _tally(grid, [records[window] for window in windows], resumed)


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
    styles = [(file.bands, file.dtype, file.nodata) for file in job.outputs]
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
    job: MapJob, windows: list[Window], store: TileStore, threads: int, executor: Executor | None
) -> tuple[dict[Window, Any], int]:
    records = {window: record for window in windows if (record := store.load(window))}
    resumed = len(records)
    pending = [window for window in windows if window not in records]
    label = "Resuming the map" if resumed else "Mapping"
    stopped = threading.Event()
    with progress.step(label, sum(window.height * window.width for window in pending)) as advance:

        def advance_unless_stopped(cells: int) -> None:
            if stopped.is_set():
                raise CancelledError
            advance(cells)

        def run_here(window: Window) -> None:
            with suppress(CancelledError):  # What stopped the run is raised in its own thread.
                records[window] = store.save(window, job.run(window, advance_unless_stopped))

        def deliver(window: Window, result: TileResult) -> None:
            records[window] = store.save(window, result)
            advance(window.height * window.width)

        if executor is None:
            parallel_map(run_here, pending, threads, cancel=stopped.set)
        else:
            executor(job, pending, deliver)
    return records, resumed


def _assemble(job: MapJob, filled: list[Window], store: TileStore, threads: int) -> None:
    grid = job.grid
    with progress.step("Writing", len(job.outputs)) as advance, ExitStack() as drafts:
        for index, output in enumerate(job.outputs):
            mosaic = store.folder / f"{index}.vrt"
            tiles = ((store.image_name(window, index), window) for window in filled)
            write_mosaic(mosaic, output, grid.crs, grid.transform, (grid.height, grid.width), tiles)
            write_cog(mosaic, drafts.enter_context(replacing(output.path)), output, threads)
            advance(1)


def _tally(grid: Grid, records: list[dict[str, Any]], resumed: int) -> MapResult:
    gaps: Counter[str] = Counter()
    for record in records:
        gaps.update(record["gaps"])
    return MapResult(
        cells=grid.cells,
        predicted=sum(record["predicted"] for record in records),
        masked=sum(record["masked"] for record in records),
        gaps=dict(gaps),
        summaries=[summary for record in records for summary in record["summaries"]],
        resumed_tiles=resumed,
    )
