"""The forward test: each period is predicted by a model of those before it."""

from collections.abc import Sequence

import numpy as np

from weald.model.records import Importance
from weald.tasks.scoring.records import Design
from weald.training.design import Timeline
from weald.training.study import Study
from weald.validation.splits import Splits

PERIODS = 5
_LEADING_VARIABLES = 3
# The first period is fold -1, which is never tested. Rows without a time are not trained on either.
_UNDATED = -2


def timeline_of(data: Study, importance: Sequence[Importance]) -> Timeline | None:
    """The user's times, or else a date that is among the leading variables."""
    if data.design.times is not None:
        return data.design.times
    for record in importance[:_LEADING_VARIABLES]:
        if (name := record["variable"]) in (data.schema.dates or ()):
            return Timeline(name, data.matrix[:, data.schema.names.index(name)].astype(float), True)
    return None


def forward_splits(times: Timeline | None) -> Splits | None:
    """Periods of equal size, as far as rows of one moment can stay together."""
    if times is None:
        return None
    dated = ~np.isnan(times.values)
    moments, which, sizes = np.unique(times.values[dated], return_inverse=True, return_counts=True)
    if len(moments) < 2:
        return None
    periods = _periods(sizes)
    folds = np.full(len(dated), _UNDATED)
    folds[dated] = periods[which] - 1
    last_before = moments[np.searchsorted(periods, periods) - 1]
    horizon = np.median((moments - last_before)[which[periods[which] > 0]])
    return Splits(
        "later periods",
        "forward",
        folds,
        Design(column=times.column, date=times.is_date, horizon=horizon),
        trains_on=lambda folds, fold: (folds < fold) & (folds != _UNDATED),
        blocks=(folds,),
        labels=np.arange(2, PERIODS + 1),
    )


def _periods(sizes: np.ndarray) -> np.ndarray:
    """Each moment's period. A period takes its even share of the rows that are left."""
    ends, count = np.cumsum(sizes), min(PERIODS, len(sizes))
    periods, start = np.zeros(len(sizes), dtype=np.intp), 0
    for left in range(count, 1, -1):
        taken = ends[start - 1] if start else 0
        choices = ends[start : len(sizes) - left + 1]
        start += 1 + int(np.argmin(np.abs(choices - taken - (ends[-1] - taken) / left)))
        periods[start:] += 1
    return periods
