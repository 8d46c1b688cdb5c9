"""How figures are spelled, wherever they are shown."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

UNDEFINED = "NA"
_SECONDS = {"years": 31_557_600, "months": 2_629_800, "days": 86_400, "hours": 3_600, "minutes": 60}
_FEW_DAYS = np.timedelta64(7, "D")
_FLOAT32_SLACK = np.timedelta64(5, "m")  # Rounding can move a midnight back by this much.


def number(value: float | None, digits: int = 4) -> str:
    """A number as text, to at least `digits` significant digits. Extreme sizes get an exponent."""
    if value is None:
        return UNDEFINED
    if value and not 1e-4 <= abs(value) < 1e12:
        return np.format_float_scientific(value, digits - 1, trim="-")
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(value)))) if value else 0
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def brief(value: float | None, digits: int = 4) -> str:
    """A number as text, in millions or billions where its digits would not be read."""
    if value is None or not 1e7 <= abs(value) < 1e12:
        return number(value, digits)
    size, word = (1e9, "billion") if abs(value) >= 1e9 else (1e6, "million")
    return f"{number(value / size, digits)} {word}"


def values(shown: Sequence[float], digits: int = 4) -> list[str]:
    """A variable's own values, spelled alike. Years and postcodes take no separator."""
    texts = [number(value, digits) for value in shown]
    is_short = all(abs(value) < 100_000 for value in shown)
    return [text.replace(",", "") for text in texts] if is_short else texts


def span(low: float | None, high: float | None, is_date: bool = False) -> str:
    if low is None or high is None:
        return UNDEFINED
    return " to ".join(moments([low, high]) if is_date else values([low, high]))


def moments(seconds: Sequence[float]) -> list[str]:
    """Seconds since 1970 as dates in UTC, with their times where they lie close together."""
    if not all(abs(each) < 1e15 for each in seconds):
        return list(map(number, seconds))
    times = np.array([round(each) for each in seconds], "datetime64[s]")
    days = (times + _FLOAT32_SLACK).astype("datetime64[D]")
    if np.ptp(times) > _FEW_DAYS:
        return np.datetime_as_string(days).tolist()
    return [text.replace("T", " ") for text in np.datetime_as_string(times, "auto").tolist()]


def fixed(value: float | None, decimals: int = 3) -> str:
    return UNDEFINED if value is None else f"{value:z.{decimals}f}"


def percent(share: float | None, decimals: int = 1) -> str:
    """A share as a percentage. Rounding never turns "nearly all" into all, or "a few" into none."""
    if share is None:
        return UNDEFINED
    least = 10.0 ** -(decimals + 2)
    if 0 < share < least / 2:
        return f"<{least:.{decimals}%}"
    if 1 - least / 2 <= share < 1:
        return f">{1 - least:.{decimals}%}"
    return f"{share:z.{decimals}%}"


def with_bounds(value: float | None, ends: Sequence[float] | None, unit: str | None = None) -> str:
    """A share, or an amount in a `unit`, with its interval. An exact figure stands alone."""
    if value is None or ends is None:
        return UNDEFINED
    width, figures = ends[1] - ends[0], (value, *ends)
    if unit is None:
        middle, low, high = map(percent, figures)
    else:  # The decimals give two digits to the interval, and to the amount itself.
        decimals = max(0, 1 - math.floor(math.log10(min(width / 2, value or width) or 1)))
        middle, low, high = (f"{each:,.{decimals}f}" if width else number(each) for each in figures)
    return f"{middle}{unit or ''}" + f" ({low} to {high})" * (width > 1e-12)


def p_value(value: float | None) -> str:
    return "<0.001" if value is not None and value < 0.001 else fixed(value)


def distance(value: float, unit: str | None) -> str:
    if unit is None:
        return f"{number(value, 2)} map units"
    return f"{number(value / 1000, 2)} km" if value >= 1000 else f"{number(value, 2)} m"


def duration(value: float, is_date: bool) -> str:
    """Seconds as text, in the largest unit that there are two of. Only dates have a known unit."""
    if not is_date:
        return number(value, 2)
    unit = next((name for name, size in _SECONDS.items() if value >= 2 * size), "seconds")
    return f"{number(value / _SECONDS.get(unit, 1), 2)} {unit}"


def listing(items: Sequence[str], most: int = 5) -> str:
    """Join items as a sentence does, counting those past `most`."""
    shown = [*items[:most], f"{len(items) - most:,} more"] if len(items) > most + 1 else [*items]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def titled(name: str, descriptions: Mapping[str, str]) -> str:
    """A variable's name beside its band's description, or a code beside its class's name."""
    description = descriptions.get(name, name)
    return name if description.casefold() == name.casefold() else f"{name} ({description})"


def quoted(name: str) -> str:
    return f"“{name}”"
