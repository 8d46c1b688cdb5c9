"""The report's partial dependence, over values that quote no single row."""

from collections.abc import Collection, Sequence

import numpy as np

from weald.forest.dependence import mean_predictions, spread_values
from weald.model.records import Dependence
from weald.model.trained_model import TrainedModel
from weald.tasks.scoring.curves import FEWEST_ROWS

_ROWS = 300
_MOST_CELLS = 10_000_000
_STEPS, _TRIMMED = 20, 0.02
_MOST_CATEGORIES = 10


def partial_dependence(
    model: TrainedModel,
    matrix: np.ndarray,
    variables: Sequence[str],
    threads: int,
    coordinates: Collection[str] = (),
) -> list[Dependence]:
    """A record for each variable that varies, averaged over a sample of the rows of `matrix`."""
    forest = model.forest
    width = max(matrix.shape[1], forest.width)
    count = np.clip(_MOST_CELLS // (width * _STEPS), 1, _ROWS)
    sample = matrix[np.random.default_rng(forest.settings.seed).permutation(len(matrix))[:count]]
    records = []
    for name in variables:
        column = forest.schema.names.index(name)
        categories = forest.schema.categories[column]
        grid = _grid(matrix[:, column], categorical=categories is not None)
        if name in coordinates and categories is None:  # Many rows may share one site.
            grid = _rounded(grid)
        if len(grid) < 2:
            continue
        means = mean_predictions(forest, sample, column, grid, threads)
        record = Dependence(
            variable=name,
            categorical=categories is not None,
            values=grid.tolist() if categories is None else [categories[int(i)] for i in grid],
            curves=model.task.dependence(means, model.target),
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
