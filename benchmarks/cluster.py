"""Two one-thread Dask workers beside two local threads; a tile's cost; a partitioned fit."""

import tempfile
import time
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import weald
from benchmarks.landscape import BANDS, BLOCK, survey, write_image
from benchmarks.tables import load_table
from benchmarks.timing import best_time, header, row
from tests.cluster import sorted_table
from tests.cluster.processes import Processes

WORKERS = 2
SIDE = 6144
TABLE = "classes2_1000000x28"
PARTITIONED = 50, 80_000, 128  # Partitions, the rows of each, and columns.
MEMORY_LIMIT = 600e6

_SURVEY_SIDE, _SURVEY_POINTS = 1024, 10_000
_ESTIMATED_CELLS, _ESTIMATED_WORKERS = 10**11, 100


def run(options: Namespace) -> None:
    for name, case in {"map": _map, "fit": _fit, "partitioned": _partitioned}.items():
        if options.only in name:
            limit = MEMORY_LIMIT if case is _partitioned else 0
            with tempfile.TemporaryDirectory() as folder, Processes(Path(folder), limit) as cluster:
                cluster.add_workers(WORKERS)
                case(cluster, Path(folder))


def _map(cluster: Processes, folder: Path) -> None:
    small, image = (write_image(folder, side) for side in (_SURVEY_SIDE, SIDE))
    plots = survey(_SURVEY_SIDE, _SURVEY_POINTS)
    model = weald.train(plots, "cover", rasters={"image": small}, task="classification", holdout=0)
    draw = partial(model.predict_raster, threads=WORKERS, overwrite=True)
    draw(folder / "warm.tif", client=cluster.client)  # The workers import and compile.
    draw(folder / "warm.vrt", client=cluster.client)
    header(f"Class map, {SIDE} x {SIDE} x {BANDS}", "Threads, s", "Workers, s", "Ratio")
    costs, tiles = {}, (SIDE / BLOCK) ** 2
    for name in ("map.tif", "map.vrt"):
        work = partial(draw, folder / name, rasters={"image": image})
        local = best_time(work)[0]
        shared, *costs[name] = _costs(cluster, partial(work, client=cluster.client))
        row(name, local, shared, shared / local)
    header(f"CPU ms a tile of {BLOCK} x {BLOCK}", "Workers", "Client", "Scheduler")
    for name, seconds in costs.items():
        row(name, *(1e3 * each / tiles for each in seconds))
    written = sum(file.stat().st_size for file in (folder / "map_tiles").iterdir())
    read = image.stat().st_size
    print(f"\nBytes a cell: {read / SIDE**2:.2f} read, {written / SIDE**2:.2f} written.")
    minutes = costs["map.vrt"][0] * _ESTIMATED_CELLS / SIDE**2 / _ESTIMATED_WORKERS / 60
    print(f"{_ESTIMATED_CELLS:.0e} cells, {_ESTIMATED_WORKERS} workers: about {minutes:.0f} min.")


def _costs(cluster: Processes, work: Callable[[], Any]) -> list[float]:
    """The wall time, then the CPU time of the workers, the client and the scheduler."""
    workers = [psutil.Process(worker.pid) for worker in cluster.workers.values()]
    groups = workers, [psutil.Process()], [psutil.Process(cluster.scheduler.pid)]

    def clocks() -> np.ndarray:
        used = [sum(sum(each.cpu_times()[:2]) for each in group) for group in groups]
        return np.array([time.perf_counter(), *used])

    before = clocks()
    work()
    return (clocks() - before).tolist()


def _fit(cluster: Processes, folder: Path) -> None:
    table = load_table(TABLE)
    (rows, test), (target, _) = table.split(table.numbers()), table.split(table.target)

    def fit(n_trees: int, client: Any) -> Any:
        forest = weald.RandomForestClassifier(n_trees, n_jobs=WORKERS, random_state=0)
        return forest.fit(rows, target, client=client)

    for client in (None, cluster.client):
        fit(2 * WORKERS, client)  # Imports and compiles.
    header(f"Fit of {TABLE}", "Threads, s", "Workers, s", "Ratio")
    for n_trees in (100, 400):
        fits = [partial(fit, n_trees, client) for client in (None, cluster.client)]
        (local, ours), (shared, theirs) = map(best_time, fits)
        if not np.array_equal(ours.predict_proba(test), theirs.predict_proba(test)):
            raise SystemExit("The cluster's forest differs from the local one.")
        row(f"{n_trees} trees", local, shared, shared / local)


def _partitioned(cluster: Processes, folder: Path) -> None:
    n_trees, n_rows, n_columns = PARTITIONED
    rows, labels = sorted_table.sorted_table(*PARTITIONED)
    unseen = sorted_table.sample(200_000, n_columns, seed=2)
    fits = {
        "Partitioned": lambda forest: forest.fit(rows, labels, client=cluster.client),
        "A sample of one partition's size": lambda forest: forest.fit(
            *sorted_table.sample(n_rows, n_columns, seed=1)
        ),
        "All rows, in memory": lambda forest: forest.fit(rows.compute(), labels.compute()),
    }
    size = f"{len(rows):,} x {n_columns}, {rows.nbytes / MEMORY_LIMIT:.1f} times a worker's limit"
    header(f"Sorted by class, {size}", "Fit, s", "Accuracy")
    for name, fit in fits.items():
        seconds, forest = best_time(partial(fit, sorted_table.forest(n_trees)))
        row(name, seconds, f"{forest.score(*unseen):.4f}")
