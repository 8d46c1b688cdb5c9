"""The report's partial dependence, over values that quote no single row."""

from collections.abc import Sequence

import numpy as np

from weald.forest.dependence import mean_predictions, spread_values
from weald.forest.forest import Forest
from weald.model.records import Curve, Dependence
from weald.model.squares import FEWEST_ROWS

_ROWS = 300
_MOST_CELLS = 10_000_000
_STEPS, _TRIMMED = 20, 0.02
_MOST_CATEGORIES = 10
_MOST_CLASSES = 4


def partial_dependence(
    forest: Forest,
    matrix: np.ndarray,
    variables: Sequence[str],
    classes: Sequence[str] | None,
    threads: int,
    positive: int | None = None,
) -> list[Dependence]:
    """A record for each variable that varies, averaged over a sample of the rows of `matrix`."""
    width = max(matrix.shape[1], len(classes or ()))
    count = np.clip(_MOST_CELLS // (width * _STEPS), 1, _ROWS)
    sample = matrix[np.random.default_rng(forest.settings.seed).permutation(len(matrix))[:count]]
    records = []
    for name in variables:
        column = forest.schema.names.index(name)
        categories = forest.schema.categories[column]
        grid = _grid(matrix[:, column], categorical=categories is not None)
        if len(grid) < 2:
            continue
        means = mean_predictions(forest, sample, column, grid, threads)
        record = Dependence(
            variable=name,
            categorical=categories is not None,
            values=grid.tolist() if categories is None else [categories[int(i)] for i in grid],
            curves=_curves(means, classes, positive),
            date=name in (forest.schema.dates or ()),
        )
        records.append(record)
    return records


def _grid(values: np.ndarray, categorical: bool) -> np.ndarray:
    """The commonest categories, or values spread over the central 96% of the rows."""
    values = values[~np.isnan(values)]
    distinct, counts = np.unique(values, return_counts=True)
    if categorical:
        commonest = np.sort(np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES])
        return distinct[commonest[counts[commonest] >= FEWEST_ROWS]]
    if len(distinct) <= _STEPS and len(common := distinct[counts >= FEWEST_ROWS]) > 1:
        return common
    return _rounded(spread_values(values, _STEPS, _TRIMMED))


def _rounded(grid: np.ndarray) -> np.ndarray:
    """Round numbers near the rows' own values, which the model file must not quote."""
    if len(grid) < 2:
        return grid
    gaps = np.diff(grid.astype(float), prepend=-np.inf, append=np.inf)
    room = np.minimum(gaps[:-1], gaps[1:]).clip(1e-300, 1e300)
    decimals = -np.floor(np.log10(room / 2)).astype(int)
    return np.array(list(map(round, grid.tolist(), decimals.tolist())))


def _curves(means: np.ndarray, classes: Sequence[str] | None, positive: int | None) -> list[Curve]:
    """One curve for a number; the positive of two classes; or the classes that respond most."""
    if classes is None:
        return [{"class": None, "mean": means[:, 0].tolist()}]
    if len(classes) == 2:
        shown = [1 if positive is None else positive]
    else:
        shown = sorted(np.argsort(-np.ptp(means, axis=0), kind="stable")[:_MOST_CLASSES])
    return [{"class": classes[index], "mean": means[:, index].tolist()} for index in shown]
