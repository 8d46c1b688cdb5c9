"""What each sign and function does to the values of one place. NaN stands for a missing value."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

_DAY, _HOUR = 86_400, 3_600
_THURSDAY = 3  # The first day of 1970.
_FARTHEST_DATE = 1e15  # Seconds


def _finite(operation: Callable[..., Any], *operands: Any) -> Any:
    result = operation(*operands)
    is_infinite = np.isinf(result)
    return np.where(is_infinite, np.nan, result) if is_infinite.any() else result


def _strict(operation: Callable[..., Any], *operands: Any) -> Any:
    """Apply an operation that would give an answer though an operand is missing, but give NaN."""
    missing = reduce(np.logical_or, map(np.isnan, operands))
    return np.where(missing, np.nan, operation(*operands))


def _where(test: Any, chosen: Any, otherwise: Any) -> Any:
    return np.where(np.isnan(test), np.nan, np.where(test != 0, chosen, otherwise))


def _bit(values: Any, place: Any) -> Any:
    shifted = np.floor(values / 2.0**place)
    return np.where(values == np.floor(values), shifted - 2 * np.floor(shifted / 2), np.nan)


def _count(bands: tuple[Any, ...]) -> Any:
    return sum(~np.isnan(band) for band in bands)


def _total(bands: Any) -> Any:
    """The bands' sum, added in order so that its bits do not depend on the shape of a batch."""
    return sum(np.where(np.isnan(band), 0.0, band) for band in bands)


def _band_mean(*bands: Any) -> Any:
    return _total(bands) / _count(bands)


def _band_std(*bands: Any) -> Any:
    """The standard deviation, counted from the least value so that large numbers do not cancel."""
    count, least = _count(bands), reduce(np.fmin, bands)
    sums, squares = (_total((band - least) ** power for band in bands) for power in (1, 2))
    return np.sqrt(np.maximum(count * squares - sums * sums, 0)) / count


def _band_median(*bands: Any) -> Any:
    ordered = np.sort(np.column_stack(np.broadcast_arrays(*bands)))  # The missing ones go last.
    count, places = _count(bands), np.arange(len(ordered))
    return (ordered[places, (count - 1) // 2] + ordered[places, count // 2]) / 2


def _calendar(unit: str, within: str, seconds: Any) -> Any:
    """The number of the month or day in its year, from 1."""
    is_known = np.abs(seconds) < _FARTHEST_DATE
    days = np.where(is_known, seconds // _DAY, 0).astype(np.int64).astype("datetime64[D]")
    passed = days.astype(f"datetime64[{unit}]") - days.astype(f"datetime64[{within}]")
    return np.where(is_known, passed.astype(np.int64) + 1, np.nan)


COMPARISONS = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}
LOGIC: dict[str, Callable[..., Any]] = {
    "&": lambda *tests: reduce(np.logical_and, tests, True),
    "|": lambda *tests: reduce(np.logical_or, tests, False),
    "~": np.logical_not,
}
DATE_PARTS: dict[str, Callable[..., Any]] = {
    "month": partial(_calendar, "M", "Y"),
    "weekday": lambda seconds: (seconds // _DAY + _THURSDAY) % 7,
    "hour": lambda seconds: seconds % _DAY // _HOUR,
    "day_of_year": partial(_calendar, "D", "Y"),
}
BAND_STATISTICS: dict[str, Callable[..., Any]] = {
    "band_min": lambda *bands: reduce(np.fmin, bands),
    "band_max": lambda *bands: reduce(np.fmax, bands),
    "band_mean": partial(_finite, _band_mean),
    "band_median": partial(_finite, _band_median),
    "band_std": partial(_finite, _band_std),
}
OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": partial(_finite, np.add),
    "-": partial(_finite, np.subtract),
    "*": partial(_finite, np.multiply),
    "/": partial(_finite, np.divide),
    "**": partial(_finite, partial(_strict, np.power)),
    "negative": np.negative,
    "log": partial(_finite, np.log),
    "sqrt": np.sqrt,
    "abs": np.abs,
    "where": _where,
    "bit": _bit,
    "definition": lambda values: values,
    **{sign: partial(_strict, test) for sign, test in (COMPARISONS | LOGIC).items()},
    **DATE_PARTS,
    **BAND_STATISTICS,
}

# These need more than a place's own values, and so `variables` computes them.
COORDINATES = ("x", "y")
TERRAIN = ("slope", "northness", "eastness")
FOCAL = ("focal_mean", "focal_std")
WINDOWS = TERRAIN + FOCAL

PARAMETERS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("log", "sqrt", "abs"), ("value",)),
    "where": ("test", "a", "b"),
    "bit": ("value", "n"),
    **dict.fromkeys(COORDINATES, ()),
    **dict.fromkeys(TERRAIN, ("raster",)),
    **dict.fromkeys(FOCAL, ("raster", "n")),
    **dict.fromkeys(BAND_STATISTICS, ("bands",)),
    **dict.fromkeys(DATE_PARTS, ("date",)),
}
"""The parameters of each function that an expression may call."""
