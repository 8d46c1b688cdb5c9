"""Run a map's tiles, and assemble them into files that appear whole or not at all."""

import hashlib
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from weald import progress
from weald.counts import Counts
from weald.data.rasters.raster import Window
from weald.data.rasters.reading import open_raster, small_cache
from weald.data.rasters.styles import write_qgis_style
from weald.data.rasters.writing import write_cog
from weald.engine.threads import parallel_map
from weald.errors import WealdError
from weald.files import check_outputs, check_replaceable, replacing, sidecars
from weald.mapping import mosaic
from weald.mapping.census import MappedClass, take_census
from weald.mapping.job import MapJob, windows_between
from weald.mapping.store import TileResult, TileStore
from weald.variables.layers.raster import RasterLayer
from weald.version import __version__

# Calls `deliver(window, run(window))` for each window, in any order and from any thread.
Executor = Callable[
    [Callable[[Window], TileResult], list[Window], Callable[[Window, TileResult], None]], None
]

_SECONDS_WORTH_KEEPING = 60


def write_map(
    job: MapJob, threads: int, fingerprint: str, overwrite: bool, executor: Executor | None = None
) -> Counts:
    """Write the job's outputs as Cloud Optimized GeoTIFFs, a tile at a time.

    `fingerprint` stands for all that `job.compute` depends on. An interrupted map resumes from its
    finished tiles, as long as neither that nor any input has changed. Outputs that end in .vrt
    become mosaics of COGs, which are written where they are computed.
    """
    paths = [Path(output.path) for output in job.outputs]
    files = [file for layer in job.inputs for file in layer.files]
    check_outputs(paths, files, overwrite)
    is_mosaic = paths[0].suffix.lower() == ".vrt"
    for path in paths if is_mosaic else ():
        mosaic.check_folder(path, files, overwrite)
    windows = mosaic.granule_windows(job) if is_mosaic else windows_between(*job.cuts())
    digest = _digest(job, windows, fingerprint)
    store = TileStore(paths[0].expanduser().resolve(), digest or secrets.token_hex())
    with _tidying(store, paths[0], resumable=digest is not None), small_cache():
        run = mosaic.MosaicJob(job, store).run if is_mosaic else job.run
        _run_missing(run, windows, store, threads, executor)
        total, filled = Counts(), []
        for window in windows:
            total += (counts := store.counts(window))
            if counts.predicted:
                filled.append(window)
        images = list(range(len(paths)))
        for new, stage in enumerate(job.whole_map_stages, len(paths)):
            old, images[0] = images[0], new  # The old tiles stay, so that a run can resume.
            tiles = {tile: (store.image(tile, old), store.image(tile, new)) for tile in filled}
            with progress.step(stage.label):
                stage.apply(job.outputs[0], job.grid, tiles, threads)
                if is_mosaic:
                    parallel_map(partial(mosaic.make_granule, job, store, new), filled, threads)
        if is_mosaic:
            mosaic.publish(job, filled, store, images)
        else:
            _assemble(job, filled, store, images, threads)
        for output in job.outputs:
            write_qgis_style(output)
    return total


def mapped_classes(job: MapJob, threads: int) -> list[MappedClass]:
    """Count the classes of the map that the job has written. A map of numbers has none."""
    if not job.outputs[0].classes:
        return []
    raster = open_raster(job.outputs[0].path)
    try:
        return take_census(raster, job.grid, threads)[0]
    finally:
        raster.release()


def _digest(job: MapJob, windows: list[Window], fingerprint: str) -> str | None:
    """A digest of the map's inputs, or None if one is in memory and so could change unseen."""
    if not all(layer.files for layer in job.inputs):
        return None
    parts = [file for layer in job.inputs for path in layer.files for file in _parts(path)]
    stamps = [
        (str(file.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        for file in parts
        for status in [file.stat()]
    ]
    styles = [(Path(file.path).suffix, file.bands, file.dtype, file.nodata) for file in job.outputs]
    settings = job.grid, styles, job.mask is None, job.nodata, job.batch_cells, windows
    layers = [(layer.recipe, layer.variables) for layer in job.inputs]
    described = __version__, fingerprint, layers, stamps, settings
    return hashlib.sha256(ascii(described).encode()).hexdigest()


def _parts(path: Path) -> list[Path]:
    if path.is_dir():
        return sorted(file for file in path.rglob("*") if file.is_file())
    return [file for file in (path, *sidecars(path), Path(f"{path}-wal")) if file.exists()]


@contextmanager
def _tidying(store: TileStore, path: Path, resumable: bool) -> Iterator[None]:
    """Keep the tiles after Ctrl-C. After an error or a cancelled run, only if they cost much."""
    started, had_tiles, keep = time.monotonic(), store.folder.exists(), False
    try:
        store.discard_outdated()
        store.folder.mkdir(parents=True, exist_ok=True)
        yield
    except BaseException as error:
        costly = had_tiles or time.monotonic() - started > _SECONDS_WORTH_KEEPING
        keep = resumable and (costly or not isinstance(error, Exception | progress.Cancelled))
        if isinstance(error, OSError):
            raise WealdError(
                f"Cannot write {path}: {error.strerror or error}. Check that the disk has "
                "room and that the folder is writable."
            ) from error
        raise
    finally:
        if not keep:
            store.discard()


def _run_missing(
    run: Callable[..., TileResult],
    windows: list[Window],
    store: TileStore,
    threads: int,
    executor: Executor | None,
) -> None:
    """Compute and store those windows that no earlier run finished."""
    pending = [window for window in windows if not store.has(window)]
    label = "Mapping" if len(pending) == len(windows) else "Resuming the map"
    stopped = threading.Event()

    def advance_unless_stopped(cells: int) -> None:
        if stopped.is_set():
            raise CancelledError
        advance(cells)

    def run_here(window: Window) -> None:
        with suppress(CancelledError):  # What stopped the run is raised in its own thread.
            store.save(window, run(window, advance_unless_stopped))

    def deliver(window: Window, result: TileResult) -> None:
        store.save(window, result)
        advance(window.height * window.width)

    with progress.step(label, sum(window.height * window.width for window in pending)) as advance:
        if executor is None:
            parallel_map(run_here, pending, threads, cancel=stopped.set)
        else:
            executor(run, pending, deliver)


def _assemble(
    job: MapJob, filled: list[Window], store: TileStore, images: list[int], threads: int
) -> None:
    """Copy each output's tiles into one COG. None is put in place until all are written."""
    for layer in job.layers:
        if isinstance(layer, RasterLayer):
            layer.raster.release()
    with progress.step("Writing", len(job.outputs)) as advance, ExitStack() as drafts:
        for index, output in zip(images, job.outputs, strict=True):
            vrt = store.write_vrt(index, output, job.grid, filled)
            copy = partial(write_cog, vrt, style=output, threads=threads)
            draft = drafts.enter_context(replacing(output.path))
            with store.withdrawable() as withdraw:  # On a thread, so that Ctrl-C is heard.
                parallel_map(copy, [draft], 1, cancel=withdraw)
            advance(1)
        check_replaceable(Path(output.path) for output in job.outputs)
