"""Boosted trees: their test loss, and their speed beside LightGBM's with the very same trees."""

import os
import pickle
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import rasterio

import weald
from benchmarks.landscape import survey, write_image
from benchmarks.peers.native_booster import NativeBooster
from benchmarks.processes import execute, peer_command, weald_command
from benchmarks.tables import Table, load_table, public_names
from benchmarks.timing import geometric_mean, header, row
from weald.boosting.booster import Booster
from weald.forest.dataset import Dataset
from weald.forest.fitting import Fit
from weald.forest.forest import Forest
from weald.options.table import Settings
from weald.schema.encoding import Schema
from weald.tasks import TASKS
from weald.training.fitting import Trainer
from weald.training.study import Study

MOST_TRAINING_ROWS = 25_000
_PREDICTED_ROWS = (1_000, 4_000, 20_000)
_SIDE, _WARM_UP_SIDE, _POINTS = 2048, 4, 2_000


def run(options: Namespace) -> None:
    if options.only in "tables":
        _tables([name for name in options.tables if name in public_names()], options.threads)
    if options.only in "maps":
        with tempfile.TemporaryDirectory() as folder:
            _maps(Path(folder), options.threads)


def _tables(names: list[str], threads: int) -> None:
    """The loss is the Brier score or the MSE, as a share of that of LightGBM's defaults."""
    speeds = [f"Times LightGBM, {count:,} rows" for count in _PREDICTED_ROWS]
    header("Table", "Forest's loss", "Boosted loss", "Rounds", "Fit, CPU s", *speeds)
    shares = []
    for table in map(load_table, names):
        schema, matrix = Schema.learn(table.frame)
        rows = np.arange(len(matrix)) < min(table.n_train, MOST_TRAINING_ROWS)
        task = "classification" if table.is_classification else "regression"
        fit = partial(
            Trainer(Study.read(matrix, schema, table.target, TASKS[task]), threads).fit, rows
        )
        forest = fit(Settings.for_task(task, {})).model.forest
        seconds, fitted = cpu_time(partial(fit, Settings.for_task(task, {"model": "boosted"})))
        boosted = fitted.model.forest
        training, tested = (matrix[rows], table.target[rows]), table.split(matrix)[1]
        usual = loss_on_test(table, by_default(boosted, *training, threads).values(tested))
        shares.append(
            [
                loss_on_test(table, each.probabilities(tested, threads)) / usual
                for each in (forest, boosted)
            ]
        )
        native = _same_trees(boosted, *training, threads)
        ratios = [_speed(boosted, native, tested, count) for count in _PREDICTED_ROWS]
        row(table.name, *shares[-1], boosted.n_rounds, seconds, *ratios)
    row(
        "Geometric mean", *map(geometric_mean, zip(*shares, strict=True)), *[""] * (2 + len(speeds))
    )


def loss_on_test(table: Table, values: np.ndarray) -> float:
    truth = table.split(table.target)[1]
    if not table.is_classification:
        return float(np.mean((values[:, 0] - truth) ** 2))
    values = np.hstack([1 - values, values]) if values.shape[1] == 1 else values
    return float(np.mean((values - np.eye(values.shape[1])[truth]) ** 2))


def by_default(like: Forest, matrix: np.ndarray, y: np.ndarray, threads: int) -> NativeBooster:
    kind = lightgbm.LGBMRegressor if like.task.labels is None else lightgbm.LGBMClassifier
    categories = np.flatnonzero(like.schema.levels).tolist()
    model = kind(n_jobs=threads, verbosity=-1).fit(matrix, y, categorical_feature=categories)
    return NativeBooster(model.booster_, np.zeros(1), 0, 1, like.task.labels, threads)


def _same_trees(model: Forest, matrix: np.ndarray, y: np.ndarray, threads: int) -> NativeBooster:
    fit = Fit(Dataset.read(matrix, model.schema, y, model.task), model.settings)
    booster = Booster(fit, np.ones(len(y), bool), threads)
    booster.add_rounds(model.n_rounds)
    native = lightgbm.Booster(model_str=booster.native.model_to_string())
    first_steps = [np.ptp(each.trees[0].values) for each in (model.grown, booster.trees())]
    scaling = booster.shrunk(first_steps[0] / first_steps[1])  # The model keeps no record of it.
    return NativeBooster(native, *scaling, model.task.labels, threads)


def _speed(model: Forest, native: NativeBooster, matrix: np.ndarray, count: int) -> float:
    """In CPU time. Each call has a fresh copy of weald's trees, so their preparation counts."""
    rows = matrix[np.random.default_rng(0).integers(len(matrix), size=count)]
    rows = rows if model.needs_float64 else rows.astype(np.float32)  # As both were trained.
    model.probabilities(rows, native.threads)  # Compiles.
    fresh = replace(model, grown=replace(model.grown))
    ours, found = cpu_time(partial(fresh.probabilities, rows, native.threads))
    theirs, expected = cpu_time(partial(native.values, rows))
    np.testing.assert_allclose(found[:, -expected.shape[1] :], expected, rtol=0, atol=1e-6)
    return theirs / ours


def cpu_time(work: Callable[[], Any]) -> tuple[float, Any]:
    """Of this process, and of those that it waits for."""

    def spent() -> float:
        return time.process_time() + os.times().children_user + os.times().children_system

    start, result = spent(), work()
    return spent() - start, result


def _maps(folder: Path, threads: int) -> None:
    header(f"Map, {_SIDE} a side", "Trees", "weald, CPU s", "Loop over LightGBM, CPU s", "Ratio")
    small, image = (write_image(folder, side) for side in (_WARM_UP_SIDE, _SIDE))
    ours, theirs, saved = folder / "weald.tif", folder / "peer.tif", folder / "peer.pickle"
    for job, target in [("numbers", "biomass"), ("classes", "cover")]:
        model = weald.train(
            survey(_SIDE, _POINTS),
            target,
            rasters={"image": image},
            task="classification" if job == "classes" else "regression",
            model="boosted",
            holdout=0,
            threads=threads,
        )
        model.save(path := folder / f"{job}.weald")
        rows = model.trained_features
        training = rows[model.variables].to_numpy(np.float32), rows[target].to_numpy()
        saved.write_bytes(pickle.dumps({"forest": _same_trees(model.forest, *training, threads)}))
        mapping = partial(weald_command, "map", path, "--out", ours, "--raster", threads=threads)
        loop = partial(peer_command, "window_loop", job, saved)
        execute(loop(small, theirs, threads))
        execute(mapping(f"image={image}"))  # Compiles.
        commands = mapping(f"image={image}"), loop(image, theirs, threads)
        seconds = [cpu_time(partial(execute, command))[0] for command in commands]
        with rasterio.open(ours) as first, rasterio.open(theirs) as second:
            cells = (each.read(1, masked=True).compressed() for each in (first, second))
            np.testing.assert_allclose(*cells, rtol=1e-6)
        row(job, model.forest.n_trees, *seconds, seconds[1] / seconds[0])
