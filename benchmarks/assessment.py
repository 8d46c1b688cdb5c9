"""How often the bounds of `weald assess` hold a rare class's true area, and how wide they are."""

import tempfile
from argparse import Namespace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rasterio

import weald
from benchmarks.timing import header, row

_RUNS = 200
_SIDE = 400
_PLACE = rasterio.Affine(30, 0, 300_000, 0, -30, 1_500_000)


class Design(NamedTuple):
    """A map whose class 1 is rare, and a way to sample it."""

    shares: list[float]
    hidden: list[float]
    """The share of each mapped class that is truly class 1."""
    size: dict[str, int]
    moved: float = 0
    """The share of cells whose class is shuffled in the map that the points are drawn from."""
    kept: float = 1
    """The share of the sampled map that the assessed one has."""


_HIDDEN = [0.001, 0.299, 0.7], [0.9, 0.002, 0.009]
_FOUND = [0.03, 0.27, 0.7], [0.8, 0.01, 0.002]
_TEN = [0.01, *[0.11] * 9], [0.8, *[0.005] * 9]
DESIGNS = {
    "Mostly hidden, 50 a class": Design(*_HIDDEN, {"per_class": 50}),
    "Mostly hidden, 150 by area": Design(*_HIDDEN, {"total": 150}),
    "Mostly hidden, 2,000 by area": Design(*_HIDDEN, {"total": 2000}),
    "Mostly found, 20 a class": Design(*_FOUND, {"per_class": 20}),
    "Mostly found, 500 a class": Design(*_FOUND, {"per_class": 500}),
    "Mostly found, 600 by area": Design(*_FOUND, {"total": 600}),
    "Spread over nine classes, 50 a class": Design(*_TEN, {"per_class": 50}),
    "From another map, 200 a class": Design(*_FOUND, {"per_class": 200}, moved=0.2),
    "From another, twice as large": Design(*_FOUND, {"per_class": 200}, moved=0.2, kept=0.5),
}


def simulate(design: Design, runs: int, folder: Path) -> dict[str, float]:
    """The share of the runs in which each interval held the truth, and the bounds' width.

    The width is a multiple of the range that holds 95% of the runs' estimates.
    """
    rng, shape = np.random.default_rng(0), (_SIDE, _SIDE)
    mapped = rng.choice(len(design.shares), shape, p=design.shares).astype(np.uint8) + 1
    is_rare = rng.random(shape) < np.take(design.hidden, mapped - 1)
    truth = np.where(is_rare, 1, np.maximum(mapped, 2))
    sampled = np.where(rng.random(shape) < design.moved, rng.permutation(mapped), mapped)
    rows = slice(round(_SIDE * design.kept))
    source, path = _write(folder / "sampled.tif", sampled), _write(folder / "map.tif", mapped[rows])
    hectares, producers = is_rare[rows].sum() * 0.09, np.mean(mapped[rows][is_rare[rows]] == 1)
    found = []
    for seed in range(runs):
        points = weald.sample(source, seed=seed, threads=1, **design.size)
        cells = rasterio.transform.rowcol(_PLACE, points.geometry.x, points.geometry.y)
        found.append(weald.assess(path, points.assign(truth=truth[cells]), "truth", threads=1))
    keys = "hectares", "hectares_margin", "hectares_bounds", "producers_bounds"
    areas, margins, ends, accuracies = (
        np.array([each.classes[0][key] or ([0, 1] if "bounds" in key else 0) for each in found])
        for key in keys
    )
    return {
        "margin": np.mean(np.abs(areas - hectares) <= margins),
        "area": np.mean((ends[:, 0] <= hectares) & (hectares <= ends[:, 1])),
        "producers": np.mean((accuracies[:, 0] <= producers) & (producers <= accuracies[:, 1])),
        "width": np.diff(ends).mean() / np.ptp(np.quantile(areas, [0.025, 0.975])),
    }


def _write(path: Path, cells: np.ndarray) -> Path:
    with rasterio.open(path, "w", "GTiff", *cells.shape[::-1], 1, 5070, _PLACE, "uint8") as raster:
        raster.write(cells, 1)
    return path


def run(options: Namespace) -> None:
    columns = "Area ± margin", "`hectares_bounds`", "`producers_bounds`", "Width"
    header("The rare class, and the points", *columns)
    for name, design in DESIGNS.items():
        if options.only in name:
            with tempfile.TemporaryDirectory() as folder:
                *held, width = simulate(design, _RUNS, Path(folder)).values()
            row(name, *(f"{share:.0%}" for share in held), f"{width:.2f}")
