"""Tell the notes below a table from its last rows, which may be incomplete or broken."""

import re
from collections.abc import Sequence

from weald.data.text.layout import Row, is_comment, is_number
from weald.errors import warn

_COMPARED_ROWS = 20
_SENTENCE = 6  # Few names have so many words.
_PHRASE = 4  # Fewer do for words in lower case, or that are set apart.
_LABEL = re.compile(
    r"(?:(?:data )?sources?|(?:foot)?notes?|n\.?b\.?|quellen?|hinweis|fuente|fonte|bron|nota) ?:"
    r"|(?:exported|generated|downloaded|printed|compiled|prepared|retrieved|last updated|copyright)"
    r"(?::| (?:on|by|from|at)\b| \d)"
    r"|©|[*†]+ ?[^\W\d]+(?: |$)|\(\d+ rows?( affected)?\)|```",
    re.IGNORECASE,
)
_GEOMETRY = re.compile(r'(SRID=\d+;)?[A-Z ]+\([-+(\d. ]{3}|\{\s*"')


def find_notes(rows: Sequence[Row]) -> int:
    """Where the notes start among a file's last rows: past the end, if there are none."""
    filled = {at: cells for at, row in enumerate(rows) if (cells := _filled(row))}
    first, order = len(rows), list(filled)
    while len(order) > 2:
        at = order.pop()
        cells, above = filled[at], [filled[other] for other in order[-_COMPARED_ROWS:]]
        width = max(map(len, above))
        table = [row for row in above if len(row) > max(width / 2, 1)]
        is_words = not any(map(is_number, cells[1:]))
        if not table or (len(cells) == width and not is_words):
            break
        # An empty row sets a note apart, unless the rows above it are spaced out too.
        is_apart = at - order[-1] > 1 and order[-1] - order[-2] == 1
        if _belongs(rows[at], [rows[other] for other in order[-_COMPARED_ROWS:]], is_apart):
            break
        is_labelled = _is_labelled(cells) and not _is_labelled(table[0])
        if is_labelled or (is_words and _is_prose(cells, table, is_apart)):
            first = at
        elif not is_words or len(cells) == width:
            break
    return first


def _belongs(row: Row, above: Sequence[Row], is_apart: bool) -> bool:
    """Whether a row's first filled cell is a geometry, or text under text of a later column."""
    at = next(at for at, cell in enumerate(row) if cell.strip())
    if _GEOMETRY.match(row[at].strip()):
        return True
    column = [other[at].strip() for other in above if at < len(other)]
    is_later = any("".join(other[:at]).strip() for other in above)
    return is_later and not is_apart and bool(column) and not any(map(is_number, column))


def _is_labelled(cells: Row) -> bool:
    return bool(_LABEL.match(" ".join(cells)))


def _is_prose(cells: Row, table: Sequence[Row], is_apart: bool) -> bool:
    """Whether words are too unlike the table's first column to be a row that broke off."""
    text, words = cells[0], len(cells[0].split())
    if not any(map(str.isalpha, text)) or any(text == row[0] for row in table):
        return False
    has_numbers = any(map(is_number, table[-1]))
    if len(cells) >= len(table[-1]) and not (is_apart and has_numbers):
        return False
    if is_apart:
        is_footnote = len(cells) == 2 < len(table[-1]) and len(" ".join(cells).split()) >= _PHRASE
        return len(cells) == 1 or words > 2 or is_footnote
    if all(is_number(row[0]) for row in table[1:] or table):
        return words > 1
    is_phrase = words >= _PHRASE and text.partition(" ")[2].islower()
    is_sentence = words >= _SENTENCE or text.endswith(".") or is_phrase
    return is_sentence and words > 1 + max(len(row[0].split()) for row in table)


def _filled(row: Row) -> list[str]:
    return [] if is_comment(row) else list(filter(None, map(str.strip, row)))


def warn_of_notes(notes: Sequence[Row], source: str) -> None:
    if notes:
        text = " ".join(_filled(notes[0]))[:60]
        warn(f"The note below the table in {source}, from {text!r} on, was left out.")
