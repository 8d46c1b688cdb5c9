"""Rank the variables by importance, and find out whether one of them gives the target away."""

import numpy as np

from weald.forest.dataset import Dataset
from weald.forest.fitting import fit_forest
from weald.model.records import Importance
from weald.options.table import Settings
from weald.schema.encoding import Schema
from weald.tasks import Predictions
from weald.tasks.scoring.records import Figure
from weald.validation.runs import Run

_VARIABLES_TRIED_ALONE = 3
_MOST_ROWS_ALONE = 5_000


def rank_variables(run: Run, by_run: np.ndarray, threads: int) -> list[Importance]:
    """A record for each variable, the most important first."""
    forest, permutation, data = run.forest, run.permutation, run.fitted.data
    impurity, tried = forest.impurity_importance, _VARIABLES_TRIED_ALONE * data.task.can_leak
    ranking = np.nan_to_num(permutation.mean) if permutation else impurity
    return [
        Importance(
            variable=forest.schema.names[column],
            permutation=permutation.mean[column] if permutation else None,
            permutation_std=permutation.error[column] if permutation else None,
            clear_of_noise=permutation.is_clear[column] if permutation else None,
            impurity=impurity[column],
            skill_alone=_skill_alone(data, forest.settings, column, threads)
            if rank < tried
            else None,
            over_runs=_box(by_run[:, column]) if len(by_run) > 1 else None,
        )
        for rank, column in enumerate(np.lexsort((-impurity, -ranking)))
    ]


def _skill_alone(data: Dataset, settings: Settings, column: int, threads: int) -> Figure:
    """The out-of-bag skill of a small forest that has only this variable."""
    schema = Schema((data.schema.names[column],), (data.schema.categories[column],))
    rows = np.random.default_rng(settings.seed).permutation(len(data))[:_MOST_ROWS_ALONE]
    alone = Dataset(data.matrix[:, [column]], schema, data.target, None, data.groups)
    alone = alone.rows(rows).narrowed()
    small = Settings(task=settings.task, n_trees=10, out_of_bag=True, seed=settings.seed)
    forest = fit_forest(alone, small, threads)
    if forest.out_of_bag is None or not (scored := forest.out_of_bag.counts > 0).any():
        return None
    found = Predictions(forest.task.decide(forest.out_of_bag.values[scored]).predicted)
    return forest.task.skill(forest.task.score(alone.target.observed[scored], found))


def _box(values: np.ndarray) -> dict[str, Figure]:
    names = ("min", "lower_quartile", "median", "upper_quartile", "max")
    return dict(zip(names, np.quantile(values, [0, 0.25, 0.5, 0.75, 1]), strict=True))
