"""How a delimited file is written: the rules that set the parser's options."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, groupby, islice, pairwise, takewhile
from statistics import median_high

from weald.data.text.content import LINE, Content, blocks, line_start, spooled
from weald.data.text.layout import (
    HEAD_ROWS,
    Row,
    column_names,
    find_header,
    is_comment,
    is_number,
    is_ruler,
)
from weald.data.text.notes import find_notes, warn_of_notes
from weald.data.text.quotes import Quotes, find_quotes
from weald.errors import WealdError

_LONGEST_CELL = 2**28  # A polygon in well-known text is often past the `csv` module's limit.
_FEWEST_HEAD_LINES, _HEAD_SIZE, _TAIL_LINES = 10, 2**15, 40
_QUOTED = re.compile(r'"(?:[^"]++|"")*+"')
_BARE_WORD = re.compile(r"\b(?!(?:NA|NaN|Inf|TRUE|FALSE)\b)[^\W\d]")
_QUOTED_IN_LINE = rb'((?<!\S)"[^"\r\n]*")'
_AT_LINE_ENDS = rb"(?<![^\r\n])[ \t]+|[ \t]++(?![^\r\n])"
# Where two marks split the lines alike, a comma is the likelier to be part of a number or a text.
_MARKS = "\t;|,"
_SET_APART = re.compile(r"""(?<!\w)"(?:[^"]++|"")*+"|\([^();|\t\r\n]*\)|['"\\]""")
_GAP, _GAPS = "  ", re.compile("  +")
_STAND_IN = "Q"
_SNIFFED_LINES = 5
_IDENTIFIER = re.compile(r"(?i).*(?<![a-z])(id|no|nr|n|num|number|index|row|#)\W*|(f|o|object)id")


@dataclass(frozen=True)
class Dialect:
    separator: str
    quotes: Quotes
    names: list[str]
    """The name of each cell of a row. It is empty where the header has none."""
    rows: slice
    """The bytes between the header and any notes."""
    has_row_names: bool
    quotes_words: bool
    """Whether every word is in quotes, so that a bare NA is no word."""


def find_dialect(content: Content, may_be_spaces: bool, source: str) -> tuple[Content, Dialect]:
    """The dialect, and the content that it describes: the same lines, without any padding."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    head = "".join(_head(content, len(content)))
    separator = _find_separator(head, may_be_spaces)
    # In aligned text, only a blank corner shows row names. Without one, a value holds a space.
    has_no_corner = separator == " " and _is_aligned_left(head)
    if separator in (" ", _GAP):  # Arrow has no option for runs of spaces, or those before a quote.
        content, separator = _unaligned(content, separator), "\t" if separator == _GAP else " "
    end = _table_end(content, separator, source)
    first_row = re.search(f"(?m)^(?!# ).*{re.escape(separator)}".encode(), content[:_HEAD_SIZE])
    rows = slice(first_row.start() if first_row else 0, end)
    quotes = find_quotes(content, rows, separator, source)
    if quotes is Quotes.PADDED:
        content = _unpadded(content, separator, end)
        end = len(content)
    return content, _describe(content, end, separator, quotes, has_no_corner, source)


def _find_separator(head: str, may_be_spaces: bool) -> str:
    """The separator: a mark, a space for any run of them, or `_GAP` where values hold spaces."""
    # What stands in quotes, in brackets or in a comment says nothing about the separator.
    lines = [line.strip(" ") for line in _SET_APART.sub(_STAND_IN, head).splitlines()]
    lines = [line for line in lines if line.strip(_MARKS + " ")]
    lines = [line for line in lines if not is_comment([line]) and not is_ruler(line)]
    # Titles and notes are split by chance, so the table is the longest run that is split alike.
    runs = [_longest_run(lines, [line.count(mark) for line in lines]) for mark in _MARKS]
    table = max(runs, key=len)
    spaced = _longest_run(lines, [len(line.split()) - 1 for line in lines])
    gapped = _longest_run(lines, [len(_GAPS.findall(line)) for line in lines])
    if len(gapped) > max(len(spaced), len(table) + 1, len(lines) // 2):
        return _GAP
    if len(spaced) >= max(len(table), 1) and _are_columns(spaced, lines, len(table), may_be_spaces):
        return " "
    if not table:
        return ","
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_MARKS)
    fitting = "".join(mark for mark, run in zip(_MARKS, runs, strict=True) if run == table)
    return sniffer.sniff("\n".join(table[:_SNIFFED_LINES]), fitting).delimiter


def _longest_run(lines: list[str], counts: list[int]) -> list[str]:
    runs = groupby(zip(counts, lines, strict=True), key=lambda pair: pair[0])
    return max(([line for _, line in run] for count, run in runs if count), key=len, default=[])


def _are_columns(run: list[str], lines: list[str], rival: int, is_expected: bool) -> bool:
    """Whether spaces make columns, and do not just part the words of one."""
    if rival >= len(lines) - 1 and any(mark in line for mark in _MARKS for line in lines[:1]):
        return False
    start, cells = lines.index(run[0]), run[-1].split()
    top = lines[max(start - 1, 0) : start + 1]
    names = [line for line in top if not any(mark in line for mark in _MARKS)]
    is_named = any(len(line.split()) in (len(cells), len(cells) - 1) for line in names)
    if not is_named or (len(run) <= rival + 1 and any(mark in run[0] for mark in "\t;|")):
        return False
    if cells[0] == _STAND_IN:
        return True
    has_values = any(is_number(cell) or cell == _STAND_IN for line in run for cell in line.split())
    is_one_name = all(len(line.split()) == 1 for line in lines[:1]) and start == 1
    return has_values and not is_one_name and (is_expected or len(cells) > 3)


def _is_aligned_left(head: str) -> bool:
    return _GAP in _QUOTED.sub("x", head) and not re.search("(?m)^ ", head)


def _unaligned(content: Content, separator: str) -> Content:
    """Aligned columns, with one tab for each `_GAP`, or else one space for each run of them."""
    run, single = (rb"[ \t]{2,}", b"\t") if separator == _GAP else (rb"[ \t]{2,}|\t", b" ")
    spaces = re.compile(rb"%b|%b|(%b)" % (_QUOTED_IN_LINE, _AT_LINE_ENDS, run))

    def replace(found: re.Match[bytes]) -> bytes:
        return single if found[2] else found[1] or b""

    return spooled(map(partial(spaces.sub, replace), blocks(content)))


def _unpadded(content: Content, separator: str, end: int) -> Content:
    """The content up to `end`, with each quoted cell right behind its separator."""
    padded = re.compile(f'(?<![^{separator}\r\n]) *("(?:[^"]++|"")*+")'.encode())
    return spooled(map(partial(padded.sub, rb"\1"), blocks(content, end)))


def _head(content: Content, end: int) -> list[str]:
    lines: list[str] = []
    for line in islice(LINE.finditer(content, 0, end), HEAD_ROWS):
        if len(lines) >= _FEWEST_HEAD_LINES and line.start() > _HEAD_SIZE:
            break
        lines.append(line[0].decode())
    return lines


def _table_end(content: Content, separator: str, source: str) -> int:
    start = len(content)
    for _ in range(_TAIL_LINES):
        start = line_start(content, max(start - 2, 0))  # It steps over a CR LF.
    lines = content[start:].splitlines(keepends=True)
    split = partial(csv.reader, delimiter=separator, skipinitialspace=True)
    rows = [next(split([line.decode()])) for line in lines]
    first = find_notes(rows)
    notes = b"".join(lines[first:])
    if notes.count(b'"') % 2:  # They are the last lines of a quoted cell.
        return len(content)
    warn_of_notes(rows[first:], source)
    return len(content) - len(notes)


def _describe(
    content: Content, end: int, separator: str, quotes: Quotes, has_no_corner: bool, source: str
) -> Dialect:
    lines = _head(content, end)
    ends = [0, *accumulate(len(line.encode()) for line in lines)]
    reader = csv.reader(
        _without_preamble(lines, separator),
        delimiter=separator,
        quoting=csv.QUOTE_NONE if quotes is Quotes.NONE else csv.QUOTE_MINIMAL,
        escapechar="\\" if quotes is Quotes.ESCAPED else None,
    )
    by_last_line = {reader.line_num: row for row in reader}  # noqa: B035
    rows = list(by_last_line.values())
    at = find_header(rows, source)
    header_lines = list(by_last_line)[at]
    header, below = lines[header_lines - 1], "".join(lines[header_lines:])
    filled = [row for row in rows[at + 1 :] if "".join(row).strip()]
    names = column_names(rows[at], source)
    quotes_words = quotes is not Quotes.NONE and _quotes_words(header, below)
    # With commas, one cell too many is more often a decimal comma than a row name.
    may_lack_corner = quotes_words or not (separator == "," or has_no_corner)
    longer = _longer_rows(names, filled) if may_lack_corner else []
    lacks_corner = any(row[-1].strip() for row in longer)
    if longer and not lacks_corner and (header.startswith('"') == below.startswith('"')):
        is_quoted = quotes_words and header.startswith('"')
        lacks_corner = _are_row_names(longer, names[0], is_quoted, separator, source)
    names = ["", *names] if lacks_corner else _fitted(names, filled)
    has_row_names = lacks_corner or (quotes_words and header.startswith(f'""{separator}'))
    is_underlined = any(map(is_ruler, lines[header_lines : header_lines + 1]))
    body = slice(ends[header_lines + is_underlined], end)
    return Dialect(separator, quotes, names, body, has_row_names, quotes_words)


def _without_preamble(lines: list[str], separator: str) -> list[str]:
    """Blank the lines that could pass for the header: Excel's `sep=` hint, comments and rulers."""
    kept = ["\n" if is_comment([line]) or is_ruler(line) else line for line in lines]
    if lines and lines[0].lower().startswith("sep="):
        kept[0] = "\n"
    rows = [line.strip().split(separator) for line in kept]
    count = len(list(takewhile(lambda line: is_comment([line]), lines)))
    if 0 < count < len(lines) and any(map(is_number, rows[count])):
        names = lines[count - 1][2:]
        if len(names.split(separator)) == len(rows[count]) and ", " not in names:
            kept[count - 1] = names  # NumPy writes its header as a comment.
            return kept
    if separator == " " and '"' not in "".join(kept):  # Spaces split a title into cells too.
        width = median_high([len(row) for row in rows if row[0]] or [0])
        for at, (row, below) in enumerate(pairwise(rows)):
            is_full = row[0] and len(row) in (width, width - 1) and not is_number(row[0])
            if is_full and (len(below) == width or is_ruler(lines[at + 1])):
                return ["\n"] * at + kept[at:]
    return kept


def _quotes_words(header: str, rows: str) -> bool:
    """Whether every word is quoted, as R does. Other programs quote only cells that need it."""
    quoted = (cell[0][1:-1] for cell in _QUOTED.finditer(header + rows))
    is_needless = any(not re.search('[",;|\t\r\n]', cell) for cell in quoted)
    return is_needless and not _BARE_WORD.search(_QUOTED.sub("", rows).partition('"')[0])


def _longer_rows(names: list[str], rows: Sequence[Row]) -> list[Row]:
    """The rows with a cell more than the header, if that could be a row name as R writes it."""
    longer = [row for row in rows if len(row) == len(names) + 1]
    is_usual = 2 * len(longer) > len(rows)
    return longer if is_usual and len({row[0] for row in longer}) == len(longer) else []


def _are_row_names(
    rows: Sequence[Row], first_name: str, is_quoted: bool, separator: str, source: str
) -> bool:
    """Whether longer rows that all end in a blank have names, or just a separator too many."""
    cells = [row[0].strip() for row in rows]
    are_counted = cells == [str(count + 1) for count in range(len(cells))]
    are_counted = are_counted and not _IDENTIFIER.fullmatch(first_name)
    if separator != "\t":  # There, many programs end each row with a separator.
        return is_quoted and are_counted
    if is_quoted or are_counted:
        return True
    if any(not cell or (is_number(cell) and not cell.isdigit()) for cell in cells):
        return False
    raise WealdError(
        f"The rows of {source} have one cell more than its header, and end in a blank. If "
        f"{cells[0]!r} is a row name, as R writes them, put a tab before the header. If it "
        f"belongs under {first_name!r}, put a tab after the header."
    )


def _fitted(names: list[str], rows: Sequence[Row]) -> list[str]:
    """The names, cut or padded to the rows' width: a separator may end only them, or the header."""
    named = max(at for at, name in enumerate(names) if name) + 1
    widths = Counter(
        len(row) for row in rows if len(row) >= named and not "".join(row[len(names) :]).strip()
    )
    width = max(widths, key=widths.__getitem__, default=len(names))
    return (names + [""] * width)[:width]
