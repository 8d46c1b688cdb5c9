"""The one spelling of a category, whichever way a file or a table typed it."""

import numbers
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection
from datetime import datetime
from decimal import Decimal
from typing import Any

import numpy as np

_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_WHOLE_WITH_POINT = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+")
_GAP = re.compile("[\\s\0\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}]+")
_GAP_BESIDE_NO_DIGIT = re.compile(r"(?<!\d) | (?!\d)")


def category_label(value: Any) -> str:
    """3, 3.0, "3" and "3.0" are all "3". Leading zeros stay; a blank becomes ""."""
    if isinstance(value, bool | np.bool_):
        return str(bool(value))
    if isinstance(value, numbers.Integral):
        return str(int(value))
    if isinstance(value, float | np.floating):
        return str(int(value)) if value.is_integer() else str(value)
    if isinstance(value, Decimal):
        return format(value.normalize(), "f")
    if isinstance(value, datetime):  # Files differ in whether a date has a time.
        return value.isoformat(" ").removesuffix(" 00:00:00")
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    text = unicodedata.normalize("NFC", text.strip())
    whole = _WHOLE_WITH_POINT.fullmatch(text)
    return whole[1] if whole else text


def one_spelling(labels: list[str]) -> list[str]:
    """The labels, with one spelling for those that differ only in the kind or width of a space."""
    if (joined := "|".join(labels)).isprintable() and "  " not in joined:
        return labels
    longest_first = sorted(labels, key=lambda label: (len(label), label), reverse=True)
    shortest = {_evenly_spaced(label): label for label in longest_first}
    return [shortest[_evenly_spaced(label)] for label in labels]


class Spellings:
    """Finds the known label that another is in other spacing or letter case, where just one is."""

    def __init__(self, known: Collection[str]) -> None:
        self._by_spacing, self._by_letters = _by_key(known, _evenly_spaced), _by_key(known, _bare)

    def match(self, label: str) -> str | None:
        return self._by_spacing.get(_evenly_spaced(label)) or self._by_letters.get(_bare(label))


def _by_key(labels: Collection[str], key: Callable[[str], str]) -> dict[str, str]:
    """Each label by its key, without those that share one."""
    counts = Counter(keys := list(map(key, labels)))
    return {own: label for own, label in zip(keys, labels, strict=True) if counts[own] == 1}


def _evenly_spaced(label: str) -> str:
    return _GAP.sub(" ", label).strip()


def _bare(label: str) -> str:
    """A label without letter case or spaces. Those between digits stay, as 1 12 is not 11 2."""
    return _GAP_BESIDE_NO_DIGIT.sub("", _evenly_spaced(label).casefold())


def label_order(label: str) -> tuple[bool, float, str]:
    """A sort key that puts numbers first, by value."""
    is_number = _PLAIN_NUMBER.fullmatch(label) is not None
    return not is_number, float(label) if is_number else 0.0, label
