"""CSV and its relatives. The `csv` module finds the separator, and Arrow splits the cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.csv as arrow_csv

from weald.data.formats.batches import Batch, Request, regroup
from weald.data.text.encoding import detect_encoding, known_encoding, wrong_encoding
from weald.data.text.layout import HEAD_ROWS, column_names, find_header
from weald.data.text.tables import typed_tables
from weald.errors import WealdError

_BLOCK_BYTES = 2**20
_LONGEST_CELL = 2**28  # A polygon in well-known text is often past the usual limit.
_FEWEST_HEAD_LINES, _HEAD_CHARACTERS = 20, 2**16
_SEPARATORS = ";\t|,"  # In a tie the comma loses, since it may be a decimal mark.
_USUAL_DECIMAL_MARK = {",": ".", ";": ","}


@dataclass(frozen=True)
class _Dialect:
    encoding: str
    separator: str
    names: list[str]
    header_lines: int  # Up to and including the column names.
    longest_line: int
    is_regular: bool


def read(request: Request) -> Iterator[Batch]:
    source = request.source
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    encoding = (
        known_encoding(request.encoding)
        if request.encoding
        else detect_encoding(_telling_bytes(request.path), source)
    )
    try:
        dialect = _find_dialect(request, encoding)
        text = partial(_text_tables, request, dialect)
        mark = _USUAL_DECIMAL_MARK.get(dialect.separator)
        yield from typed_tables(text, dialect.names, request.text_columns, mark, source)
    except UnicodeError as error:
        raise wrong_encoding(source, encoding) from error


def _open_bytes(path: Path) -> io.BufferedReader:
    return io.BufferedReader(pa.input_stream(path))  # It unpacks .gz and .zst.


def _open_text(path: Path, encoding: str) -> io.TextIOWrapper:
    codec = "utf-8-sig" if encoding == "utf-8" else encoding
    return io.TextIOWrapper(_open_bytes(path), codec, newline="")


def _telling_bytes(path: Path) -> bytes:
    """The first block that is not plain ASCII: a file's only accent may be in its last row."""
    with _open_bytes(path) as stream:
        while block := stream.read(_BLOCK_BYTES):
            if not block.isascii():
                return block if b"\0" in block[:64] else block + stream.readline()
    return b""


def _find_dialect(request: Request, encoding: str) -> _Dialect:
    with _open_text(request.path, encoding) as stream:
        lines = list(islice(stream, _FEWEST_HEAD_LINES))
        lines += stream.readlines(_HEAD_CHARACTERS)[: HEAD_ROWS - len(lines)]
    if lines and "\0" in lines[0]:
        raise wrong_encoding(request.source, encoding)
    separator = _sniff_separator(lines)
    if lines and lines[0].lower().startswith("sep="):
        lines[0] = "\n"
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, ends = [], []
    for row in reader:
        rows.append(row)
        ends.append(reader.line_num)
    header = find_header(rows, request.source)
    width = len(rows[header])
    usual = Counter(len(row) for row in rows[header + 1 :] if row).most_common(1)
    has_padded_quotes = any(re.search(f'{re.escape(separator)} +"', line) for line in lines)
    return _Dialect(
        encoding,
        separator,
        column_names(rows[header], width, request.source),
        ends[header],
        max(map(len, lines)),
        is_regular=bool(usual) and usual[0][0] == width and not has_padded_quotes,
    )


def _sniff_separator(lines: list[str]) -> str:
    """The separator of the first run of lines that agree on one; titles do not."""
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    # Given quotes, the sniffer would go by whatever stands next to one.
    unquoted = re.sub(r"""("[^"]*")|['"]""", "x", "".join(lines))
    sample = [line for line in unquoted.splitlines() if re.search(f"[{_SEPARATORS}]", line)]
    for start in range(len(sample)):
        with suppress(csv.Error):
            return sniffer.sniff("\n".join(sample[start : start + 10]), _SEPARATORS).delimiter
    return ","


def _text_tables(request: Request, dialect: _Dialect) -> Iterator[pa.Table]:
    schema = pa.schema((str(at), pa.large_string()) for at in range(len(dialect.names)))
    pieces = _split(request, dialect, schema)
    return regroup(pieces, schema, request.rows_per_batch(len(schema)))


def _split(request: Request, dialect: _Dialect, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """Arrow splits regular rows quickly. From any other row on, the `csv` module takes over."""
    done = 0
    if dialect.is_regular:
        try:
            # Held back by one, since an unclosed quote shows only in the last piece.
            held = None
            for piece in _split_with_arrow(request, dialect, schema):
                if held is not None:
                    done += held.num_rows
                    yield held
                held = piece
            if held is not None and not _may_end_in_open_quote(held):
                yield held
                return
        except pa.ArrowInvalid:
            pass
    rows = islice(_checked_rows(request, dialect), done, None)
    while some := list(islice(rows, max(1, 200_000 // len(schema)))):
        columns = ([cell or None for cell in cells] for cells in zip(*some, strict=True))
        yield pa.record_batch(list(columns), schema=schema)


def _may_end_in_open_quote(piece: pa.RecordBatch) -> bool:
    return bool(piece.num_rows) and "\n" in (piece.columns[-1][-1].as_py() or "")


def _split_with_arrow(
    request: Request, dialect: _Dialect, schema: pa.Schema
) -> Iterator[pa.RecordBatch]:
    reading = arrow_csv.ReadOptions(
        skip_rows=dialect.header_lines,
        column_names=schema.names,
        encoding=dialect.encoding,
        block_size=min(2**30, max(_BLOCK_BYTES, 1024 * dialect.longest_line)),
    )
    parsing = arrow_csv.ParseOptions(delimiter=dialect.separator, newlines_in_values=True)
    converting = arrow_csv.ConvertOptions(
        column_types=schema, null_values=[""], strings_can_be_null=True
    )
    stream = pa.input_stream(request.path)
    if request.batch_rows is None:
        yield from arrow_csv.read_csv(stream, reading, parsing, converting).to_batches()
    else:
        yield from arrow_csv.open_csv(stream, reading, parsing, converting)


def _checked_rows(request: Request, dialect: _Dialect) -> Iterator[list[str]]:
    width = len(dialect.names)
    named = max(at for at, name in enumerate(dialect.names) if name) + 1
    with _open_text(request.path, dialect.encoding) as stream:
        lines = _Lines(islice(stream, dialect.header_lines, None))
        reader = csv.reader(lines, delimiter=dialect.separator, skipinitialspace=True)
        line = dialect.header_lines + 1
        for row in reader:
            if lines.is_exhausted:
                raise WealdError(
                    f'Line {line} of {request.source} opens a quote (") that is never closed. '
                    "Close it or remove it."
                )
            content = "".join(row).strip()
            if len(row) == width:
                yield row
            elif not content or (len(row) < named and content.startswith("#")):
                yield from [[""] * width] if row else []
            elif len(row) >= named and not "".join(row[width:]).strip():
                yield (row + [""] * width)[:width]
            else:
                raise WealdError(
                    f"Line {line} of {request.source} has {len(row)} cells, but the header has "
                    f"{width}: {dialect.separator.join(row)[:80]!r}. Correct or delete that line; "
                    f"a value that holds {dialect.separator!r} needs quotes around it."
                )
            line = dialect.header_lines + reader.line_num + 1


class _Lines:
    """Lines that tell when they ran out: a row that ends only then was inside a quote."""

    def __init__(self, lines: Iterator[str]) -> None:
        self._lines, self.is_exhausted = lines, False

    def __iter__(self) -> Iterator[str]:
        yield from self._lines
        self.is_exhausted = True
