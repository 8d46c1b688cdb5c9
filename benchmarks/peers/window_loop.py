"""Map a raster strip by strip with rasterio: JOB MODEL IMAGE OUT THREADS.

Only clear cells are predicted. Decoding, predicting and compressing all use every thread.
"""

import pickle
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from multiprocessing import Pool
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.windows import Window

Maps = dict[str, np.ndarray]
"""A value or a row of values for each cell, by the ending of the file that they go to."""

_STRIP = 512
_MOST_CELLS_PER_TASK = 16_384
_loaded: dict[str, Any] = {}


def classes(cells: np.ndarray) -> Maps:
    return {"": _loaded["forest"].predict(cells).astype(np.uint8)}


def numbers(cells: np.ndarray) -> Maps:
    return {"": _loaded["forest"].predict(cells)}


def probabilities(cells: np.ndarray) -> Maps:
    forest = _loaded["forest"]
    shares = forest.predict_proba(cells)
    return {"": forest.classes_[shares.argmax(axis=1)].astype(np.uint8), "_probabilities": shares}


def applicability(cells: np.ndarray) -> Maps:
    distances, _ = _loaded["tree"].query(cells * _loaded["scales"], workers=_loaded["threads"])
    bands = distances / _loaded["mean_distance"], distances <= _loaded["threshold"]
    return classes(cells) | {"_applicability": np.column_stack(bands)}


def interval(cells: np.ndarray) -> Maps:
    from sklearn.ensemble import RandomForestRegressor

    forest = _loaded["forest"]
    low, high = forest.predict(cells, quantiles=[0.05, 0.95]).T
    return {"": RandomForestRegressor.predict(forest, cells), "_p05": low, "_p95": high}


def explanation(cells: np.ndarray, approximate: bool) -> Maps:
    """shap's approximation is the decision path's contributions."""
    explainer = _loaded["explainer"]
    why = explainer.shap_values(cells, approximate=approximate, check_additivity=False)
    driver = np.abs(why).argmax(axis=1).astype(np.uint8) + 1
    return {"": explainer.expected_value + why.sum(axis=1), "_why": why, "_driver": driver}


_THREADED = {job.__name__: job for job in (classes, numbers, probabilities, applicability)}
# These libraries hold the interpreter's lock, so they get a process for each thread.
_POOLED = {
    "interval": interval,
    "path": partial(explanation, approximate=True),
    "shap": partial(explanation, approximate=False),
}


def main(job: str, model: str, image: str, out: str, threads: str) -> None:
    _loaded.update(pickle.loads(Path(model).read_bytes()), threads=int(threads))
    if job in _THREADED:
        _write_maps(_THREADED[job], image, Path(out), threads)
        return
    with Pool(int(threads), _keep, [_loaded]) as pool:
        _write_maps(partial(_in_parts, pool, _POOLED[job]), image, Path(out), threads)


def _keep(loaded: dict[str, Any]) -> None:
    _loaded.update(loaded)


def _in_parts(pool: Any, job: Callable[[np.ndarray], Maps], cells: np.ndarray) -> Maps:
    count = _loaded["threads"] * (len(cells) // (_loaded["threads"] * _MOST_CELLS_PER_TASK) + 1)
    parts = pool.map(job, np.array_split(cells, count), chunksize=1)
    return {ending: np.concatenate([part[ending] for part in parts]) for ending in parts[0]}


def _write_maps(job: Callable[[np.ndarray], Maps], image: str, out: Path, threads: str) -> None:
    with rasterio.open(image, num_threads=threads) as source, ExitStack() as files:
        profile = source.profile | {"zlevel": 1, "num_threads": threads}
        targets = {}
        for top in range(0, source.height, _STRIP):
            window = Window(0, top, source.width, min(_STRIP, source.height - top))
            bands = source.read(window=window)
            clear = (bands != source.nodata).all(axis=0)
            cells = np.ascontiguousarray(bands[:, clear].T, np.float32)
            for ending, values in job(cells).items():
                dtype, nodata = ("uint8", 0) if values.dtype == np.uint8 else ("float32", np.nan)
                strip = np.full((values[0].size, *clear.shape), nodata, dtype)
                strip[:, clear] = values.T
                if ending not in targets:
                    own = profile | {"count": len(strip), "dtype": dtype, "nodata": nodata}
                    path = out.with_stem(out.stem + ending)
                    targets[ending] = files.enter_context(rasterio.open(path, "w", **own))
                targets[ending].write(strip, window=window)


if __name__ == "__main__":
    main(*sys.argv[1:])
