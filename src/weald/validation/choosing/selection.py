"""Drop the least useful columns step by step, and keep the fewest that do as well as any."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from weald.forest.dataset import Dataset
from weald.importance.relevance import measure_relevance
from weald.importance.unseen_rows import UnseenRows
from weald.model.records import SelectionStep
from weald.options.table import Settings
from weald.validation.choosing.contest import Contest, Entry
from weald.validation.choosing.losses import Fold, Loss

_MANY_COLUMNS = 32  # Above this a step drops half of them, and below it a fifth.
_SHUFFLED_ROWS = 1_000
_FEWEST_TREES = 8
_MEMORY = 0.5  # The weight of the earlier steps' importance, which steadies the ranking.
# In standard errors above the least loss: what is as good, and what ends the search.
_AS_GOOD, _HOPELESS = 1.0, 4.0


def select(
    data: Dataset,
    folds: Sequence[Fold],
    settings: Settings,
    needed: Collection[str],
    threads: int,
    test: str,
) -> tuple[list[str], list[SelectionStep]]:
    """The columns to keep, and the steps from all downward. The `needed` are never dropped."""
    columns, usefulness = list(data.schema.columns), dict.fromkeys(data.schema.columns, 0.0)
    tried: list[tuple[list[str], Loss]] = []
    shares: list[float] = []
    while True:
        loss, importance = _try(contest := Contest(data.only(columns), folds, settings, threads))
        tried.append((columns, loss))
        width = len(contest.data.schema.names)
        shares.append(settings.features_per_split(width) / width)
        best = int(np.argmin([each.mean for _, each in tried]))
        least = tried[best][1]
        # The variables per split are rounded down, which alone can raise the loss for a step.
        is_hopeless = shares[-1] >= shares[best] and least.beats(loss, _HOPELESS)
        for name, value in zip(columns, importance, strict=True):
            usefulness[name] = _MEMORY * usefulness[name] + value
        spare = sorted((name for name in columns if name not in needed), key=usefulness.__getitem__)
        count = len(columns) // 2 if len(columns) > _MANY_COLUMNS else max(1, len(columns) // 5)
        if len(columns) == 1 or not spare or is_hopeless:
            break
        dropped = set(spare[:count])
        columns = [name for name in columns if name not in dropped]
    good = [each for _, each in tried if each.mean - least.mean <= _AS_GOOD * each.noise(least)]
    # Where the noise is unknown, nothing shows that a column is of no use.
    winner = good[-1] if good and np.isfinite(least.noise(least)) else tried[0][1]
    steps = [
        SelectionStep(
            judged_on=test,
            variables=len(kept),
            dropped=sorted({*before} - {*kept}),
            loss=each.mean,
            loss_std=each.noise(least),
            chosen=each is winner,
        )
        for (before, _), (kept, each) in pairwise([tried[0], *tried])
    ]
    return next(kept for kept, each in tried if each is winner), steps


def _try(contest: Contest) -> tuple[Loss, np.ndarray]:
    """The loss, and each column's importance in the folds that were left out.

    Out of bag, a column that only tells where a row lies would seem to help.
    """
    data, entry = contest.data, Entry(contest, contest.settings)
    forests = entry.grow(max(1, _FEWEST_TREES // (contest.votes * contest.trees_per_vote)))
    importance = np.zeros(len(data.schema.names))
    for forest, fold in zip(forests, contest.folds, strict=True):
        tested = replace(data.rows(fold.tested), groups=None)
        unseen = UnseenRows.draw(forest, tested, False, _SHUFFLED_ROWS)
        importance += len(tested) * measure_relevance(forest, unseen, contest.threads).importance
    firsts = [span.start for span in data.schema.columns.values()]
    return entry.loss, np.add.reduceat(importance, firsts)
