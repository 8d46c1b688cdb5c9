"""Records as data frames, for tables/*.csv and for further analysis."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from weald.model.records import Importance, Range, SelectionStep
from weald.tasks.scoring.records import Score
from weald.wording import moments

if TYPE_CHECKING:
    from pandas import DataFrame


def of_records(records: Sequence[object], columns: Sequence[str] | None = None) -> "DataFrame":
    from pandas import DataFrame

    return DataFrame(records, columns=columns)


def if_any(records: Sequence[object] | None) -> "DataFrame | None":
    return of_records(records) if records else None


def of_record(record: object | None) -> "DataFrame | None":
    return None if record is None else of_records([record])


def scores(by_test: Mapping[str, Score]) -> "DataFrame":
    rows = [{"test": test, **_scalars(score), **_ends(score)} for test, score in by_test.items()]
    return of_records(rows)


def parts(score: Score | None) -> "DataFrame | None":
    """A test's regions or periods. Dates are text."""
    if score is None:
        return None
    table = of_records(score.get("by_region") or score.get("by_period", []))
    for end in ("start", "end") if score.get("date") else ():
        table[end] = [moments([seconds])[0] for seconds in table[end]]
    return table


def classes(by_test: Mapping[str, Score]) -> "DataFrame | None":
    rows = [{"test": test, **row} for test in by_test for row in by_test[test].get("classes", ())]
    return if_any(rows)


def confusion(score: Score | None) -> "DataFrame | None":
    if score is None or (counts := score.get("confusion_matrix")) is None:
        return None
    names = [record["class"] for record in score["classes"]]
    rows = [[name, *row] for name, row in zip(names, counts, strict=True)]
    return of_records(rows, ["observed \\ predicted", *names])


def importance(records: list[Importance]) -> "DataFrame":
    from pandas import json_normalize

    return json_normalize(records, sep="_").dropna(axis=1, how="all")


def selection(steps: list[SelectionStep]) -> "DataFrame":
    return of_records([{**step, "dropped": ", ".join(step["dropped"])} for step in steps])


def ranges(records: list[Range]) -> "DataFrame":
    """The variables' ranges. Where a variable holds dates, the ends are text."""
    table = of_records(records, list(Range.__annotations__)).drop(columns="column")
    is_date = table.pop("date").to_numpy(bool)
    if not is_date.any():
        return table
    for end in table.filter(regex="(min|max)$").columns:
        values = table[end].astype(float)
        numbers = values.map(partial(np.format_float_positional, trim="-"), na_action="ignore")
        dates = values[is_date].map(lambda seconds: moments([seconds])[0], na_action="ignore")
        table[end] = numbers.astype(object).mask(is_date, dates)
    return table


def _ends(score: Score) -> dict[str, float]:
    return {
        f"{name}_{side}": end
        for name, ends in score.get("bounds", {}).items()
        for side, end in zip(("low", "high"), ends, strict=True)
    }


def _scalars(score: Score) -> dict[str, object]:
    return {key: value for key, value in score.items() if not isinstance(value, list | dict)}
