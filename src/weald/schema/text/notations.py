"""Decide which notation each column of text is in, from one batch or from many.

Every batch rules out the notations that do not fit it. What survives the last batch decides, so a
streamed file gets the same types as one read whole. A column that fits no notation, or two that
disagree, stays text, and is explained only if it is ever used.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from weald.errors import warn
from weald.schema.text import dates, numbers
from weald.schema.text.cells import (
    MISSING,
    all_match,
    name_key,
    narrow,
    raw_bytes,
    trim,
    whole,
    without_missing,
)

INTEGER, POINT, COMMA, BOOLEAN, TEXT = "integer", ".", ",", "boolean", "text"

_PATTERNS = {INTEGER: numbers.INTEGER, **numbers.PATTERNS, BOOLEAN: "true|false", **dates.ORDERS}
_COMPILED = {notation: re.compile(pattern) for notation, pattern in _PATTERNS.items()}
_FIRST_CELLS, _SAMPLE = 4, 1024
_UNKNOWN_MARK = "?"  # As the usual decimal mark, it leaves 1.234 in doubt.


@dataclass
class Survey:
    """What the batches so far show about a column."""

    name: str
    notations: set[str] = field(default_factory=lambda: set(_PATTERNS))
    marks: set[str] = field(default_factory=set)
    types: set[pa.DataType] = field(default_factory=set)

    def add(self, cells: pa.Array) -> dict[str, pa.Array]:
        """Rule out the notations that do not fit these cells, and parse them in the others."""
        first = [name_key(cell or "") for cell in cells[:_FIRST_CELLS].to_pylist()]
        for cell in set(first).difference(MISSING):  # They spare most columns most parsers.
            self.notations = {n for n in self.notations if _COMPILED[n].fullmatch(cell)}
        if not self.notations:
            return {}
        text, indices = cells, None
        if (plain := self._plain(text)) is None:
            # Values that repeat are parsed once each. Among measurements, that would cost time.
            if len(cells[:_SAMPLE].unique()) < 0.8 * len(cells[:_SAMPLE]):
                encoded = whole(cells.dictionary_encode())
                text, indices = encoded.dictionary, encoded.indices
            text = without_missing(narrow(trim(whole(text))))
            plain = self._plain(text)
        if text.null_count == len(text):
            return dict.fromkeys(self.notations, pa.nulls(len(cells)))
        parses = _parse_all(text, plain, self.notations)
        self.notations = set(parses)
        self.types |= {values.type for values in parses.values()}
        if INTEGER not in parses:
            unseen = {POINT, COMMA}.intersection(parses) - self.marks
            self.marks |= {mark for mark in unseen if _has(text, mark)}
        if indices is None:
            return parses
        return {notation: values.take(indices) for notation, values in parses.items()}

    def _plain(self, text: pa.Array) -> pa.Array | None:
        if not self.notations & {INTEGER, POINT}:
            return None
        return numbers.plain_numbers(text, INTEGER in self.notations)


def _has(text: pa.Array, mark: str) -> bool:
    return any(ord(mark) in data[bounds[0] : bounds[-1]] for data, bounds in raw_bytes(text))


def _parse_all(text: pa.Array, plain: pa.Array | None, notations: set[str]) -> dict[str, pa.Array]:
    """The values in each notation that fits. `plain` is the text as plain numbers, if it is."""
    if plain is None:
        has_leading_zero, is_long = numbers.code_signs(text)
        if has_leading_zero:
            return {}
        if is_long:
            notations = notations & {INTEGER}
    elif pa.types.is_integer(plain.type):
        return dict.fromkeys(notations & {INTEGER, POINT, COMMA}, plain)
    parses = {n: plain if plain is not None and n == POINT else _parse(text, n) for n in notations}
    return {notation: values for notation, values in parses.items() if values is not None}


def _parse(text: pa.Array, notation: str) -> pa.Array | None:
    text = whole(text)
    if notation in dates.ORDERS:
        return dates.parse_dates(text, notation)
    if not all_match(text, _PATTERNS[notation]):
        return None
    if notation == BOOLEAN:
        return pc.equal(pc.ascii_lower(text), "true")
    return numbers.to_integers(text) if notation == INTEGER else numbers.to_floats(text, notation)


def choose_types(
    surveys: Sequence[Survey], usual_mark: str | None, source: str
) -> list[tuple[str, pa.DataType]]:
    """Each column's notation and type. `usual_mark` is the decimal mark of such files, if any."""
    proven = {mark for s in surveys for mark in s.marks if s.notations == {mark}}
    return [_choose(survey, usual_mark, proven, source) for survey in surveys]


def _choose(
    survey: Survey, usual_mark: str | None, proven: set[str], source: str
) -> tuple[str, pa.DataType]:
    notations, as_text = survey.notations, (TEXT, pa.large_string())
    if not survey.types:
        return as_text
    if INTEGER in notations:
        return INTEGER, pa.int64()
    if notations == {POINT, COMMA}:
        mark = _decimal_mark(survey.marks, usual_mark, proven)
        if mark and survey.marks - {mark}:
            warn(
                f"In {source}, {(survey.marks - {mark}).pop()!r} in column {survey.name!r} was "
                f"read as a thousands separator, since other columns use {mark!r} for decimals."
            )
        return (mark, pa.float64()) if mark else as_text
    if len(notations) != 1:
        return as_text
    (notation,) = notations
    if notation not in dates.ORDERS:
        return notation, pa.bool_() if notation == BOOLEAN else pa.float64()
    if len(survey.types) == 1:
        return notation, next(iter(survey.types))
    return as_text if dates.UTC_TIME in survey.types else (notation, dates.LOCAL_TIME)


def _decimal_mark(marks: set[str], usual: str | None, proven: set[str]) -> str | None:
    """The decimal mark of a column such as 1.234 or 1,234, which fits both conventions."""
    if not marks or (marks == {POINT} and usual == POINT):
        return POINT
    if len(proven) == 1:
        return next(iter(proven))
    if marks == {usual or POINT} and not proven:
        return usual or POINT
    return None


def parse_text(values: pa.Array, preferred: str | None = None) -> tuple[str, pa.Array] | None:
    """The one notation that fits every cell of a lone column, and the values that it gives.

    With no file around it, 1.234 and 01/02/2024 stay in doubt, unless `preferred` is one that fits.
    """
    survey = Survey("")
    parses = survey.add(values)
    if preferred in parses:
        survey.notations = {preferred}
    ((notation, kind),) = choose_types([survey], _UNKNOWN_MARK, "")
    return None if notation == TEXT else (notation, parses[notation].cast(kind, safe=False))
