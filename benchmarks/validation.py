"""Whether the figures of `weald train` hold against a known truth, and what they cost."""

import tempfile
import time
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import geopandas
import numpy as np
import pandas as pd
import rasterio
import shapely
from sklearn import metrics

import weald
from benchmarks.tables import load_table, public_names
from benchmarks.timing import header, row

_RUNS = 100
_TREES = 20
_TRUE_ROWS = 10_000
_SIDE = 10_000  # Of a landscape, in metres.
_LARGE = 300_000


class Study(NamedTuple):
    """Rows to train on, and many more of the kind that the headline speaks of."""

    sample: pd.DataFrame
    population: pd.DataFrame
    options: dict[str, Any]


def plain(rng: np.random.Generator, rows: int = 400, group_size: int = 1) -> Study:
    """The rows of a group share most of their variables' values, and of their noise."""

    def draw(count: int, size: int) -> pd.DataFrame:
        groups = np.arange(count) // size
        values = 0.8 * rng.normal(size=(count, 6))[groups] + 0.6 * rng.normal(size=(count, 6))
        a, b, c, _, _, noise = values.T
        table = pd.DataFrame(values[:, :5], columns=list("abcde"))
        return table.assign(target=2 * a + 2 * np.sin(2 * b) + a * c + noise, site=groups)

    options = {"fields": list("abcde"), "group": "site" if group_size > 1 else None}
    return Study(draw(rows, group_size), draw(_TRUE_ROWS, 1), options)


def weighted(rng: np.random.Generator, rows: int = 1000) -> Study:
    """Half of the population is noisy. It is sampled 1 in 10, and its rows weigh 10."""

    def draw(count: int, noisy_share: float) -> pd.DataFrame:
        table = pd.DataFrame(rng.normal(size=(count, 4)), columns=list("abcd"))
        noisy = rng.random(count) < noisy_share
        noise = rng.normal(size=count) * np.where(noisy, 3, 0.5)
        target = 2 * table.a + 2 * np.sin(2 * table.b) + noise
        return table.assign(e=noisy + rng.random(count), target=target, weight=1 + 9 * noisy)

    options = {"fields": list("abcde"), "weight": "weight"}
    return Study(draw(rows, 1 / 11), draw(_TRUE_ROWS, 1 / 2), options)


def skewed(rng: np.random.Generator, rows: int = 1000) -> Study:
    """The target and its errors are log-normal, as prices are."""

    def draw(count: int) -> pd.DataFrame:
        table = pd.DataFrame(rng.normal(size=(count, 5)), columns=list("abcde"))
        noise = 0.3 * rng.normal(size=count)
        return table.assign(target=np.exp(0.5 * table.a + 0.4 * np.sin(2 * table.b) + noise))

    return Study(draw(rows), draw(_TRUE_ROWS), {"fields": list("abcde")})


def extreme(rng: np.random.Generator) -> Study:
    """The target's tail is so long that a sample seldom holds the rows with most of the error."""
    sample, population, options = plain(rng)
    for table in (sample, population):
        table["target"] = np.exp(table.target / 4)
    return Study(sample, population, options)


def landscape(rng: np.random.Generator, rows: int = 600, clusters: int | None = None) -> Study:
    """The target follows two smooth variables, and a third that is known only through x and y."""
    waves, phases = rng.normal(0, 8 / _SIDE, (3, 2, 12)), rng.uniform(0, 2 * np.pi, (3, 1, 12))

    def survey(places: np.ndarray) -> pd.DataFrame:
        a, b, hidden = np.cos(places @ waves + phases).sum(axis=2) / np.sqrt(6)
        target = a + np.sin(2 * b) + hidden + rng.normal(0, 0.5, len(places))
        x, y = places.T
        return pd.DataFrame({"a": a, "b": b, "x": x, "y": y, "target": target})

    places = rng.uniform(0, _SIDE, (rows, 2))
    if clusters:
        places = places[np.arange(rows) % clusters] + rng.normal(0, _SIDE / 200, (rows, 2))
    area = geopandas.GeoSeries([shapely.box(0, 0, _SIDE, _SIDE)])
    options = {"fields": list("abxy"), "xy": "x,y", "area": area}
    return Study(survey(places), survey(rng.uniform(0, _SIDE, (_TRUE_ROWS, 2))), options)


def copied(rng: np.random.Generator, rows: int = 400) -> Study:
    """Rows are drawn again at random, so that a third of the sample are copies."""
    sample, population, options = plain(rng, rows)
    chosen = np.append(np.arange(rows), rng.integers(rows, size=rows // 2))
    return Study(sample.iloc[chosen].reset_index(drop=True), population, options)


def presence_trial(seed: int, sites: int = 100, records: int = 10) -> pd.DataFrame:
    """As `trial`, for 150 presences and a background of sites with several records each."""
    rng, side = np.random.default_rng(seed), 200
    a, b, _ = values = rng.normal(size=(3, side * side))
    chances = np.exp(a - b**2 / 2)

    def points(cells: np.ndarray) -> geopandas.GeoDataFrame:
        places = shapely.points(cells % side + 0.5, side - cells // side - 0.5)
        return geopandas.GeoDataFrame(geometry=places, crs=32633)

    with tempfile.TemporaryDirectory() as folder:
        path, transform = Path(folder, "layers.tif"), rasterio.Affine(1, 0, 0, 0, -1, side)
        with rasterio.open(path, "w", "GTiff", side, side, 3, 32633, transform, "float64") as file:
            file.write(values.reshape(3, side, side))
        chances /= chances.sum()
        presences = points(rng.choice(side * side, 150, p=chances))
        background = points(np.repeat(rng.integers(side * side, size=sites), records))
        options = {"rasters": path, "background": background, "trees": _TREES, "threads": 1}
        model = weald.train(presences, presence=True, seed=seed, **options)
        cells = [rng.choice(side * side, _TRUE_ROWS // 2, p=each) for each in (chances, None)]
        found = model.predict_features(points(np.concatenate(cells)), threads=1).PREDICTED
    true = metrics.roc_auc_score(np.arange(_TRUE_ROWS) < _TRUE_ROWS // 2, found)
    return _beside_the_truth(model, {"auc": true})


STUDIES: dict[str, Callable[[np.random.Generator], Study]] = {
    "plain, 400 rows": plain,
    "plain, 1,900 rows": partial(plain, rows=1900),
    "plain, 3,000 rows, held out": partial(plain, rows=3000),
    "log-normal, 1,000 rows": skewed,
    "extreme tail, 400 rows": extreme,
    "weighted, 1,000 rows": weighted,
    "grouped, 60 groups of 10": partial(plain, rows=600, group_size=10),
    "clustered, 40 clusters of 15": partial(landscape, clusters=40),
    "evenly spread, 600 places": landscape,
    "copied, 400 rows and 200 copies": copied,
}
_PRESENCE = "presence, 100 background sites of 10"


def trial(name: str, seed: int, classes: bool) -> pd.DataFrame:
    """By figure: the headline's value and range, and the saved model's true score."""
    sample, population, options = STUDIES[name](np.random.default_rng(seed))
    if classes:
        cut = 0 if sample.target.min() < 0 else 1
        sample["target"], population["target"] = sample.target > cut, population.target > cut
    model = weald.train(sample, "target", trees=_TREES, seed=seed, threads=1, **options)
    found = model.predict_features(population, probabilities=classes, threads=1)
    if classes:
        true = {
            "accuracy": metrics.accuracy_score(found.target, found.PREDICTED),
            "auc": metrics.roc_auc_score(found.target, found.iloc[:, -1]),
        }
    else:
        true = {
            "r2": metrics.r2_score(found.target, found.PREDICTED),
            "rmse": metrics.root_mean_squared_error(found.target, found.PREDICTED),
        }
    return _beside_the_truth(model, true)


def _beside_the_truth(model: Any, true: dict[str, float]) -> pd.DataFrame:
    score = model.diagnostics.headline[1]
    rows = [[key, score[key], *score["bounds"][key], value] for key, value in true.items()]
    table = pd.DataFrame(rows, columns=["figure", "headline", "low", "high", "true"])
    return table.assign(held=table.true.between(table.low, table.high))


def run(options: Namespace) -> None:
    _ranges([name for name in [*STUDIES, _PRESENCE] if options.only in f"ranges {name}"])
    _intervals([name for name in public_names() if options.only in f"intervals {name}"], options)
    if options.only in "cost":
        _cost(options.threads)


def _ranges(names: list[str]) -> None:
    header("Data", "Figure", "Runs", "Mean headline", "Mean truth", "Mean width", "Truth in range")
    for name in names:
        if name == _PRESENCE:
            runs = list(map(presence_trial, range(_RUNS)))
        else:
            runs = [trial(name, seed, kind) for seed in range(_RUNS) for kind in (False, True)]
        for figure, mean in pd.concat(runs).groupby("figure").mean().iterrows():
            width = mean.high - mean.low
            row(name, figure, _RUNS, mean.headline, mean.true, width, f"{mean.held:.1%}")


def _intervals(names: list[str], options: Namespace) -> None:
    header("Table", "Unseen rows", "90% intervals cover", "In the worst tenth of predictions")
    for table in map(load_table, names):
        if table.is_classification:
            continue
        seen, unseen = table.split(table.frame.assign(target=table.target))
        model = weald.train(seen, "target", interval=True, threads=options.threads)
        found = model.predict_features(unseen, interval=True, threads=options.threads)
        inside = found.target.between(found.PREDICTED_P05, found.PREDICTED_P95)
        tenths = inside.groupby(pd.qcut(found.PREDICTED, 10, labels=False)).mean()
        row(table.name, len(found), f"{inside.mean():.1%}", f"{tenths.min():.1%}")


def _cost(threads: int) -> None:
    header("300,000 located rows", "Bare fit, CPU s", "Training with all tests", "Ratio")
    for classes in (False, True):
        _cpu_seconds(3_000, classes, threads)  # Loads the kernels.
        bare, whole = _cpu_seconds(_LARGE, classes, threads)
        row("classes" if classes else "numbers", bare, whole, whole / bare)


def _cpu_seconds(rows: int, classes: bool, threads: int) -> tuple[float, float]:
    rng = np.random.default_rng(0)
    sample = landscape(rng, rows, clusters=rows // 100).sample
    sample[list("cdefgh")] = rng.normal(size=(rows, 6))
    y = sample.pop("target")
    forest = weald.RandomForestRegressor(min_samples_leaf=2, max_features=0.5, n_jobs=threads)
    if classes:
        y, forest = y > 0, weald.RandomForestClassifier(n_jobs=threads)
    start = time.process_time()
    forest.fit(sample, y)
    middle = time.process_time()
    options = {"fields": list(sample), "xy": "x,y", "crs": 32633, "threads": threads}
    weald.train(sample.assign(target=y), "target", **options)
    return middle - start, time.process_time() - middle
