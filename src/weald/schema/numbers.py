"""A column's numbers, dates or vectors as floats."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from weald.errors import WealdError
from weald.schema.columns import Origin
from weald.schema.tables import least_floats

if TYPE_CHECKING:
    import pandas as pd

DECIMAL_POINT = "."
"""The notation of numbers as Python writes them."""


def as_numbers(column: "pd.Series", origin: Origin, notation: str | None = None) -> "pd.Series":
    """A column that must hold numbers or dates. `notation` settles text that is in doubt."""
    import pandas as pd

    if column.dtype.kind in "biufmM":
        return column
    if column.dtype.kind == "c":
        raise WealdError(f"Complex data not supported: column {column.name!r}.")
    objects = column.astype(object)
    held = pd.api.types.infer_dtype(objects, skipna=True)
    if held.startswith("date"):
        return pd.to_datetime(objects, utc=True)
    if held.startswith("time"):
        return pd.to_timedelta(objects.map(str, na_action="ignore") if held == "time" else objects)
    if held != "string":
        try:
            with suppress(ValueError):  # Some cells are text.
                return objects.where(objects.notna(), np.nan).astype(float)
        except TypeError as error:
            raise TypeError(
                f"Column {column.name!r} holds neither numbers nor text: {error}."
            ) from None
    from weald.schema.text.distinct import TextColumn

    return TextColumn(objects, origin).as_numbers(notation)


def holds_dates(numbers: "pd.Series") -> bool:
    return numbers.dtype.kind == "M"


def as_floats(numbers: "pd.Series") -> np.ndarray:
    """Dates become seconds since 1970 in UTC, and durations and times of day seconds."""
    import pandas as pd

    if isinstance(numbers.dtype, np.dtype) and numbers.dtype.kind in "biuf":
        return least_floats(numbers.to_numpy())
    if holds_dates(numbers):
        if isinstance(numbers.dtype, pd.ArrowDtype):  # On Windows, Arrow may not even know UTC.
            import pyarrow as pa

            numbers = pa.array(numbers).to_pandas(date_as_object=False)
        numbers = pd.to_datetime(numbers, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
    if numbers.dtype.kind == "m":
        numbers = pd.to_timedelta(numbers) / pd.Timedelta(seconds=1)
    return numbers.to_numpy(np.float32 if numbers.dtype == np.float32 else float, na_value=np.nan)


def refuse_infinity(numbers: "pd.Series", origin: Origin) -> None:
    if numbers.dtype.kind == "f" and len(rows := np.flatnonzero(np.isinf(as_floats(numbers)))):
        problem = "is infinite. Replace it with a number, or leave it blank."
        raise origin.fault(numbers.name, rows[0], problem)


def as_vectors(column: "pd.Series", width: int, origin: Origin) -> np.ndarray:
    """A row of numbers for each vector, and of NaN for each blank."""
    vectors = np.full((len(column), width), np.nan)
    values = column.to_numpy(object)
    for row in np.flatnonzero(column.notna()).tolist():
        try:
            vectors[row] = _vector(values[row]).reshape(width)
        except (TypeError, ValueError):
            problem = f"is no vector of {width} numbers. Give it one, or leave it blank."
            raise origin.fault(column.name, row, problem) from None
    return vectors


def _vector(value: Any) -> np.ndarray:
    if isinstance(value, str):
        if value.strip("01"):
            raise ValueError(value)
        return np.frombuffer(value.encode(), np.uint8) - ord("0")
    return np.frombuffer(value, np.uint8) if isinstance(value, bytes) else np.array(value, float)
