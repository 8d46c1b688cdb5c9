"""Read and write CSV and its relatives. Arrow splits them, with the options of their dialect."""

import atexit
import io
import re
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from weald.data.formats.batches import Batch, Output, Request, regroup
from weald.data.formats.plain_values import as_text, with_wkt
from weald.data.text.content import Content, blocks, line_number, load, release
from weald.data.text.dialect import Dialect, find_dialect
from weald.data.text.quotes import Quotes
from weald.data.text.tables import typed_tables
from weald.engine.threads import resolve_threads
from weald.errors import WealdError
from weald.schema.text.cells import defuse_formulas

Lent = TypeVar("Lent")

_USUAL_DECIMAL_MARK = {",": ".", ";": ","}
_SMALLEST_BLOCK, _LARGEST_BLOCK = 2**20, 2**24
_BLOCK_SIZE_PER_COLUMN = 2**14  # Each column of a block has a fixed cost.
_LONGEST_WAIT = 2.0
_lent: WeakValueDictionary[int, Any] = WeakValueDictionary()


def read(request: Request) -> Iterator[Batch]:
    source = request.source
    content = load(request.path, request.encoding, source)
    may_be_spaces = not {".csv", ".tsv", ".psv"} & {end.lower() for end in request.path.suffixes}
    content, dialect = find_dialect(content, may_be_spaces, source)
    schema = pa.schema((str(at), pa.large_string()) for at in range(len(dialect.names)))
    rows = request.rows_per_batch(len(schema))

    def read_text() -> Iterator[pa.Table]:
        return regroup(_cells(content, dialect, schema, rows is None, source), schema, rows)

    mark = _USUAL_DECIMAL_MARK.get(dialect.separator)
    for table, total in typed_tables(read_text, dialect.names, request.text_columns, mark, source):
        identifiers = tuple(table.column_names[:1]) if dialect.has_row_names else ()
        yield Batch(table, identifiers=identifiers, total_rows=total)


def _cells(
    content: Content, dialect: Dialect, schema: pa.Schema, at_once: bool, source: str
) -> Iterator[pa.RecordBatch]:
    """The cells below the header, as text: Arrow's own types would make 420 of the code 00420."""
    if dialect.rows.start == dialect.rows.stop:
        return
    refused: list[arrow_csv.InvalidRow] = []
    reading = arrow_csv.ReadOptions(
        column_names=schema.names,
        block_size=_block_size(content, len(schema)),
        use_threads=resolve_threads(None) > 1,
    )
    converting = arrow_csv.ConvertOptions(
        column_types=schema,
        null_values=["", "NA"] if dialect.quotes_words else [""],
        strings_can_be_null=True,
        quoted_strings_can_be_null=not dialect.quotes_words,
        check_utf8=False,
    )
    # Only the reader that takes all rows at once works on several threads.
    parse = arrow_csv.read_csv if at_once else arrow_csv.open_csv
    try:
        parsed = parse(
            lend(RowStream(content, dialect.rows)), reading, _parsing(dialect, refused), converting
        )
        yield from parsed.to_batches() if at_once else parsed
    except pa.ArrowInvalid as error:
        if not refused:
            raise
        raise _uneven_row(refused, content, dialect, source) from error


def _parsing(dialect: Dialect, refused: list[arrow_csv.InvalidRow]) -> arrow_csv.ParseOptions:
    return arrow_csv.ParseOptions(
        delimiter=dialect.separator,
        quote_char=dialect.quotes is not Quotes.NONE and '"',
        escape_char=dialect.quotes is Quotes.ESCAPED and "\\",
        newlines_in_values=dialect.quotes is not Quotes.NONE,
        invalid_row_handler=lend(partial(_skip_or_refuse, dialect.separator, refused)),
    )


def _block_size(content: Content, columns: int) -> int:
    """The bytes that Arrow parses at a time, which must be more than any line has."""
    size = max(_SMALLEST_BLOCK, min(_BLOCK_SIZE_PER_COLUMN * columns, _LARGEST_BLOCK))
    return max(size, *map(len, blocks(content)))


def _skip_or_refuse(
    separator: str, refused: list[arrow_csv.InvalidRow], row: arrow_csv.InvalidRow
) -> str:
    text = row.text.replace(separator, "").replace('"', "").strip()
    is_comment = text.startswith("#") and (
        row.actual_columns < row.expected_columns or separator == " "
    )
    if not text or is_comment:
        return "skip"
    refused.append(row)
    return "error"


def _uneven_row(
    refused: list[arrow_csv.InvalidRow], content: Content, dialect: Dialect, source: str
) -> WealdError:
    def position(row: arrow_csv.InvalidRow) -> int:
        whole = re.compile(rb"(?<![^\r\n])%b(?![^\r\n])" % re.escape(row.text.encode()))
        found = whole.search(content, dialect.rows.start)
        return found.start() if found else dialect.rows.start

    row = min(refused, key=position)  # Each thread may have met one.
    return WealdError(
        f"Line {line_number(content, position(row))} of {source} has {row.actual_columns} cells, "
        f"but the table has {row.expected_columns}: {row.text[:80]!r}. Correct or delete that "
        f"line; a value that holds {dialect.separator!r} needs quotes around it."
    )


class RowStream(io.RawIOBase):
    """The stream through which Arrow's threads take a file's rows."""

    def __init__(self, content: Content, rows: slice) -> None:
        self._content, self._at, self._stop = content, rows.start, rows.stop

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> Any:
        start = self._at
        self._at = self._stop if size < 0 else min(start + size, self._stop)
        # Arrow would drop the LF of a quoted CR LF that two reads divide.
        if self._at < self._stop and self._content[self._at - 1] == ord("\r"):
            self._at -= 1
        release(self._content)
        return lend(memoryview(self._content)[start : self._at])


def lend(value: Lent) -> Lent:
    """Note a Python object that Arrow's threads may hold for a moment after a read has ended."""
    _lent[id(value)] = value
    return value


@atexit.register
def _wait_for_arrow() -> None:
    """Wait for Arrow's threads. One that touches a Python object at exit aborts the process."""
    deadline = time.monotonic() + _LONGEST_WAIT
    while _lent and time.monotonic() < deadline:
        time.sleep(0.001)


def write(output: Output, path: Path) -> None:
    """Write CSV or TSV, with UTF-8, decimal points, ISO dates, and no live formulas."""
    separator = "\t" if path.suffix.lower() in (".tsv", ".tab") else ","
    names, defused = _safe_cells(pa.array(output.schema.names, pa.string()))
    with path.open("wb") as stream:
        stream.write(f"{separator.join(names.to_pylist())}\n".encode())
        for table in with_wkt(output):
            for piece in table.to_batches(100_000):
                cells = [_safe_cells(column) for column in piece.columns]
                defused |= any(changed for _, changed in cells)
                stream.write(_joined([text for text, _ in cells], separator))
    if defused:
        output.notes.append(
            f"In {output.name}, text that a spreadsheet would run as a formula has an apostrophe "
            "before it. weald removes it on reading."
        )


def _safe_cells(column: pa.Array) -> tuple[pa.Array, bool]:
    """A column as CSV cells, and whether any of them had to be defused."""
    text = as_text(column).cast(pa.string())
    if pa.types.is_primitive(column.type):
        return text, False
    encoded = text.dictionary_encode()
    safe = defuse_formulas(encoded.dictionary)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(safe, '"', '""'), '"', "")
    cells = pc.if_else(pc.match_substring_regex(safe, '[",;|\t\r\n]'), quoted, safe)
    return cells.take(encoded.indices), not safe.equals(encoded.dictionary)


def _joined(columns: list[pa.Array], separator: str) -> pa.Buffer:
    rows = pc.binary_join_element_wise(*columns, separator, null_handling="replace")
    lines = pc.binary_join_element_wise(rows, "", "\n")
    return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_buffer()
