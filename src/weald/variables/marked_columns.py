"""Blank the markers of missing values, such as -999, in a table's columns."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from weald.data.markers import Markers, spelled
from weald.errors import WealdError
from weald.schema.columns import ARRAYS
from weald.schema.numbers import as_floats, as_numbers
from weald.variables.inputs import NodataValues, with_column_options


def learn_markers(column: pd.Series, options: NodataValues) -> Markers:
    """The markers of a column, by its own numbers and `--nodata-value`."""
    if (numbers := _numbers(column)) is None:
        return Markers()
    chosen = with_column_options(Markers((0, 0)), options, column.name)
    if chosen.span is None:
        return chosen
    is_known = np.isfinite(numbers)
    if (given := Markers(given=chosen.given).find(numbers)) is not None:
        is_known &= ~given
    return replace(chosen, span=Markers.among(numbers[is_known], in_raster=False).span)


def blanked(column: pd.Series, name: str, markers: Markers, counts: Counter[str]) -> pd.Series:
    """The column with blanks for its markers. Those that the user did not name add to `counts`."""
    if not (markers.span or markers.given) or (numbers := _numbers(column)) is None:
        return column
    if (found := markers.find(numbers, in_raster=False)) is None:
        return column
    unnamed = numbers[found][~np.isin(numbers[found], np.array(markers.given, numbers.dtype))]
    for marker, count in zip(*np.unique(unnamed, return_counts=True), strict=True):
        counts[f"{name}={spelled(float(marker))}"] += int(count)
    return column.mask(found)


def column_notes(counts: Mapping[str, int]) -> list[str]:
    """A note for each marker that `blanked` counted. One stands for many columns."""
    notes = [
        f"{name!r} holds {marker} in {count:,} row{'s' * (count > 1)}. That is far from its real "
        f"values, so it is taken as missing. If it is real, give --nodata-value {name}=none."
        for key, count in counts.items()
        for name, _, marker in [key.rpartition("=")]
    ]
    if len(notes) <= 6:
        return notes
    return [
        *notes[:5],
        f"There are {len(notes) - 5:,} more such markers in columns, and they are taken as missing "
        "too. If all are real, give --nodata-value none.",
    ]


def _numbers(column: pd.Series) -> np.ndarray | None:
    """A column's numbers, even if it keeps them as text. None if it holds anything else."""
    with suppress(WealdError, TypeError, ValueError):
        if (numbers := as_numbers(column, ARRAYS)).dtype.kind in "iuf":
            return as_floats(numbers)
    return None
