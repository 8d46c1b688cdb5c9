"""`weald assess`: find the map's value at each reference point, and score classes or numbers."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from weald.assessment import findings
from weald.assessment.classes import estimate_classes
from weald.assessment.maps import declares_classes, refuse_empty
from weald.assessment.reference import Reference
from weald.assessment.result import Assessment, NumberAssessment, PointCounts
from weald.errors import WealdError
from weald.json_data import plain
from weald.mapping.census import Chunk, MappedClass, NotClasses, take_census
from weald.tasks.columns import MAP_CLASS
from weald.tasks.numbers import Numbers
from weald.tasks.scoring.bounds import bounds
from weald.tasks.scoring.curves import calibration_of_numbers
from weald.tasks.task import Predictions
from weald.variables.layers.raster import RasterLayer

_DECIMAL = re.compile(r"[-+]?\d*[.,]\d+(e[-+]?\d+)?")
_WHOLE = re.compile(r"[-+]?\d+")
_SURELY_CLASSES = 20
_AGREEMENT_OF_CLASSES = 1 / 3


def assess_map(
    layer: RasterLayer, reference: Reference, task: str | None, threads: int
) -> Assessment:
    labels = reference.labels(reference.target)
    if task is None and (declares_classes(layer) or MAP_CLASS in reference.table):
        task = "classification"
    if task == "regression" or (task is None and _share(_DECIMAL, labels) > 0.5):
        return _assess_numbers(layer, reference, threads)
    try:
        classes, codes = _census_and_codes(layer, reference, threads)
    except NotClasses as error:
        if task is None and _share(_DECIMAL, labels) + _share(_WHOLE, labels) > 0.5:
            return _assess_numbers(layer, reference, threads)
        raise WealdError(
            f"{error.text} Give a map of classes, or a target of numbers with --task regression."
        ) from None
    if task is None and _are_amounts(classes, codes, labels):
        return _assess_numbers(layer, reference, threads, codes)
    used, facts = _account(layer, reference, codes, labels == "")
    return estimate_classes(layer, reference, classes, codes, used, facts)


def _share(pattern: re.Pattern[str], labels: np.ndarray) -> float:
    """The share of the different labels, blanks aside, that match the pattern."""
    return float(np.mean([bool(pattern.fullmatch(label)) for label in set(labels) - {""}]))


def _are_amounts(classes: list[MappedClass], codes: np.ndarray, labels: np.ndarray) -> bool:
    """Whether many whole numbers are amounts, which unlike codes seldom equal the reference's."""
    known = ~np.isnan(codes) & (labels != "")
    if len(classes) <= _SURELY_CLASSES or not known.any():
        return False
    if _share(_DECIMAL, labels) + _share(_WHOLE, labels) <= 0.5:
        return False
    agrees = codes[known].astype(np.int64).astype(str) == labels[known]
    # Each value counts once, since a map of tree cover agrees on its many zeros.
    values = np.unique(codes[known], return_inverse=True)[1]
    return bool(np.mean(np.bincount(values, agrees) / np.bincount(values)) < _AGREEMENT_OF_CLASSES)


def _census_and_codes(
    layer: RasterLayer, reference: Reference, threads: int
) -> tuple[list[MappedClass], np.ndarray]:
    """The map's classes, and the code under each point or NaN, from one reading of the map."""
    positions = layer.grid.positions(reference.points)
    inside = np.flatnonzero(layer.grid.holds(*positions))
    inside = inside[np.argsort(positions[0][inside])]
    rows, columns = (axis[inside].astype(np.int64) for axis in positions)
    codes = np.full(len(reference.points), np.nan)

    def pick_up(chunk: Chunk) -> None:
        top, left, height, width = chunk.window
        here = np.arange(*np.searchsorted(rows, [top, top + height]))
        here = here[(columns[here] >= left) & (columns[here] < left + width)]
        slots = chunk.slots[rows[here] - top, columns[here] - left]
        codes[inside[here]] = [chunk.codes.get(slot, np.nan) for slot in slots.tolist()]

    classes = take_census(layer.raster, layer.grid, threads, pick_up)[0]
    refuse_empty(layer, classes)
    return classes, codes


def _account(
    layer: RasterLayer, reference: Reference, values: np.ndarray, blank: np.ndarray
) -> tuple[np.ndarray, dict[str, Any]]:
    """A mask of the points that can be used, and the facts that every assessment states."""
    x, _ = reference.points.coordinates(reference.points.crs)
    inside = layer.grid.holds(*layer.grid.positions(reference.points))
    fates = np.select([np.isnan(x), ~inside, np.isnan(values), blank], [1, 2, 3, 4])
    used, unlocated, off_map, on_nodata, blanks = np.bincount(fates, minlength=5).tolist()
    counts: PointCounts = {
        "total": len(fates),
        "used": used,
        "blank": blanks,
        "unlocated": unlocated,
        "off_map": off_map,
        "on_nodata": on_nodata,
    }
    if used < 2:
        raise WealdError(
            f"An estimate needs two points with a label on the map, and {reference.origin.source} "
            f"has {used}. {findings.unused_points(counts)} Check the files and their CRS."
        )
    names = {"map": Path(layer.label).name, "reference": Path(str(reference.origin.source)).name}
    return fates == 0, {**names, "target": reference.target, "points": counts}


def _assess_numbers(
    layer: RasterLayer, reference: Reference, threads: int, values: np.ndarray | None = None
) -> NumberAssessment:
    """Score a map of numbers. Any `values` are whole ones at the points, judged to be amounts."""
    is_guess = values is not None
    if values is None:
        values = layer.at_points(reference.points, threads)[0].astype(float)
    observed = reference.numbers(reference.target)
    used, facts = _account(layer, reference, values, np.isnan(observed))
    observed, values = observed[used], values[used]
    task, compared = Numbers(), (observed, Predictions(values))
    score = task.score(*compared)
    score["bounds"] = bounds(score, partial(task.left_out, *compared), [np.arange(len(values))])
    return NumberAssessment(
        task="regression",
        **facts,
        sampling=findings.SIMPLE_SAMPLING,
        findings=findings.of_numbers(score, facts["points"], reference, is_guess),
        calibration=plain(calibration_of_numbers(observed, values)),
        r2=score["r2"],
        rmse=score["rmse"],
        mae=score["mae"],
        bias=score["bias"],
        score=score,
    )
