"""Take arrays, lists of rows, sparse matrices and data frames apart into columns of numbers."""

import re
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from weald.errors import WealdError

if TYPE_CHECKING:
    import pandas as pd

_BIT_STRING = re.compile("[01]{4,}")
_DATES = ("datetime64", "datetime", "date")
_DURATIONS = ("timedelta64", "timedelta")
_NUMBERS = ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty", "time")


def is_sparse(data: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data)


def is_pandas(data: Any) -> bool:
    return "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame)


def as_table(data: Any) -> tuple[Any, list[str] | None]:
    """A matrix or a frame whose columns keep their types, and their names if they have any."""
    if is_sparse(data):
        return _sparse_floats(data), None
    if is_pandas(data):
        return _from_pandas(data)
    if not isinstance(data, np.ndarray | list | tuple):
        import narwhals as nw

        frame = nw.from_native(data, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            return frame if is_numeric(frame) else _to_pandas(frame), frame.columns
    return _from_rows(data), None


def is_numeric(table: Any) -> bool:
    """Whether a result of `as_table` is all plain numbers, and so can go to `as_matrix`."""
    if isinstance(table, np.ndarray) or is_sparse(table):
        return True
    if is_pandas(table):
        kinds = set(table.dtypes.tolist())
        return all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in kinds)
    return all(kind.is_integer() or kind.is_float() for kind in table.schema.dtypes())


def as_matrix(table: Any) -> Any:
    if is_pandas(table):
        return _floats(table.to_numpy(np.result_type(np.float32, *set(table.dtypes.tolist()))))
    if is_sparse(table):
        return table
    return _floats(table if isinstance(table, np.ndarray) else _two_dimensional(table.to_numpy()))


def _to_pandas(frame: Any) -> "pd.DataFrame":
    import pandas as pd

    converted = frame.to_pandas()
    for name, kind in frame.schema.items():
        # Blanks turn whole numbers into floats, which would merge long codes.
        if kind.is_integer() and converted[name].dtype.kind == "f":
            converted[name] = pd.arrays.ArrowExtensionArray(frame[name].to_arrow())
    return converted


def _from_pandas(frame: "pd.DataFrame") -> tuple[Any, list[str] | None]:
    names = frame.columns.tolist()
    is_text = {isinstance(name, str) for name in names}
    if len(is_text) > 1:
        raise TypeError("The column names mix text and other types. Make them all text.")
    if len(set(names)) < len(names):
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise WealdError(f"More than one column is called {repeated!r}. Give each its own name.")
    return frame, names if is_text == {True} else None


def _from_rows(rows: Any) -> Any:
    if isinstance(rows, np.ma.MaskedArray):
        rows = np.ma.filled(rows.astype(float), np.nan)
    try:
        array = np.asarray(rows)
    except ValueError:  # Rows that hold vectors, or that differ in length.
        if len({len(row) for row in rows}) > 1:
            raise WealdError("The rows differ in length. Give each one every column.") from None
        array = np.array([[None] * len(rows[0])] * len(rows))
        for place, row in enumerate(rows):
            array[place] = np.fromiter(row, object)
    if array.dtype.kind == "c":
        raise WealdError("Complex data not supported. Give real and imaginary parts as columns.")
    if _two_dimensional(array).dtype.kind in "biuf":
        return array
    import pandas as pd

    if not isinstance(rows, np.ndarray) and array.dtype.kind != "O":
        array = np.array(rows, object)
    return pd.DataFrame(array).infer_objects()


def _two_dimensional(array: np.ndarray) -> np.ndarray:
    if array.ndim != 2:
        raise WealdError(
            f"Expected 2D array, got {array.ndim}D array instead. Reshape your data so that each "
            "sample is a row and each variable a column."
        )
    return array


def _floats(array: np.ndarray) -> np.ndarray:
    if array.dtype == np.float32 or array.dtype == np.float64:
        return array
    is_exact = array.itemsize <= 2 or (
        array.dtype.kind in "iu"
        and -(2**24) <= array.min(initial=0) <= array.max(initial=0) <= 2**24
    )
    return array.astype(np.float32 if is_exact else np.float64)


def _sparse_floats(matrix: Any) -> Any:
    if matrix.ndim != 2 or matrix.dtype.kind == "c":
        raise WealdError("A sparse matrix must be 2D and real. Reshape your data.")
    matrix = matrix.tocsr()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix.astype(_floats(matrix.data).dtype, copy=False)


def column_of(table: Any, place: int) -> "pd.Series":
    import pandas as pd

    if isinstance(table, np.ndarray):
        return pd.Series(table[:, place])
    return table.iloc[:, place] if is_pandas(table) else _to_pandas(table[:, [place]]).iloc[:, 0]


def holds_text(column: "pd.Series", is_typed: bool) -> bool:
    """Whether a column holds categories. Only a frame's columns have types of their own."""
    import pandas as pd

    if column.dtype.name.startswith(("category", "dictionary")):
        return True
    kind = pd.api.types.infer_dtype(column, skipna=True)
    if kind.startswith("mixed") and kind not in _NUMBERS:
        is_text = column.dropna().map(lambda value: isinstance(value, str) and bool(value.strip()))
        return bool(is_text.mean() > 0.5)
    if kind in ("string", "bytes") and not is_typed:
        return bool(pd.to_numeric(_without_blanks(column).dropna(), errors="coerce").isna().any())
    return kind in ("string", "bytes", "interval", "period")


def _without_blanks(column: "pd.Series") -> "pd.Series":
    return column.mask(column.map(lambda value: isinstance(value, str) and not value.strip()))


def numbers_in(column: "pd.Series", name: str) -> np.ndarray:
    """Dates become seconds since 1970 in UTC, and durations and times of day seconds."""
    import pandas as pd

    if column.dtype.kind in "biuf":
        return column.to_numpy(np.float32 if column.dtype == np.float32 else float, na_value=np.nan)
    if column.dtype.kind == "c":
        raise WealdError(f"Complex data not supported: column {name!r}.")
    kind = pd.api.types.infer_dtype(column, skipna=True)
    if column.dtype.kind == "M" or kind in _DATES:
        column = pd.to_datetime(column.astype(object) if kind == "date" else column, utc=True)
        column = column - pd.Timestamp(0, unit="s", tz="UTC")
    elif kind == "time":
        column = pd.to_timedelta(column.astype(object).map(str, na_action="ignore"))
    if column.dtype.kind == "m" or kind in _DURATIONS:
        return (pd.to_timedelta(column) / pd.Timedelta(seconds=1)).to_numpy(float, na_value=np.nan)
    values = _without_blanks(column.astype(object))
    values = values.where(values.notna(), np.nan).to_numpy()
    try:
        return values.astype(float)
    except TypeError as error:
        raise TypeError(f"Column {name!r} holds neither numbers nor text: {error}.") from None
    except ValueError:
        row = int(np.argmax(pd.isna(pd.to_numeric(values, errors="coerce")) & pd.notna(values)))
        raise WealdError(
            f"Column {name!r} is numeric, but could not convert string to float: row {row + 1} "
            f"holds {values[row]!r}. Correct or blank it, or train with the column as categorical."
        ) from None


def vector_width(column: "pd.Series") -> int:
    """The length of a column's lists, arrays, bytes or bit strings; 0 for any other column."""
    if column.dtype.kind not in "OUS" or column.dtype.name == "category":
        return 0
    known = column.head(100).dropna()
    known = known if len(known) else column.dropna()
    first = known.iloc[0] if len(known) else None
    if isinstance(first, str):
        pattern = f"[01]{{{len(first)}}}"
        is_bits = (
            _BIT_STRING.fullmatch(first) and column.dropna().str.fullmatch(pattern).eq(True).all()
        )
        return len(first) if is_bits else 0
    return len(first) if isinstance(first, list | tuple | np.ndarray | bytes) else 0


def vectors_in(column: "pd.Series", name: str, width: int) -> np.ndarray:
    """A row of numbers for each vector, and of NaN for each blank."""
    vectors = np.full((len(column), width), np.nan)
    values = column.to_numpy(object)
    for row in np.flatnonzero(column.notna()).tolist():
        try:
            vectors[row] = _vector(values[row]).reshape(width)
        except (TypeError, ValueError):
            raise WealdError(
                f"Column {name!r} holds vectors of {width} numbers, but row {row + 1} does not. "
                "Give every row a vector of that length, or leave it blank."
            ) from None
    return vectors


def _vector(value: Any) -> np.ndarray:
    if isinstance(value, str):
        if value.strip("01"):
            raise ValueError(value)
        return np.frombuffer(value.encode(), np.uint8) - ord("0")
    return np.frombuffer(value, np.uint8) if isinstance(value, bytes) else np.array(value, float)
