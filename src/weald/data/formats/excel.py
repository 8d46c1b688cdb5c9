"""Workbooks: calamine reads them, and XlsxWriter writes them."""

import datetime
import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from weald import limits
from weald.data.formats.batches import Batch, Output, Request, regroup
from weald.data.formats.plain_values import as_text, with_wkt
from weald.data.text.layout import HEAD_ROWS, column_names, find_header, is_ruler
from weald.data.text.notes import find_notes, warn_of_notes
from weald.data.text.tables import typed_tables
from weald.errors import WealdError

MAX_ROWS, MAX_COLUMNS, MAX_CELL_LENGTH = 1_048_575, 16_384, 32_767
_EXACT_INTEGERS = 10**15
_FIRST_DAY = datetime.date(1900, 3, 1)  # Before it, Excel counts a leap day that never was.
_REMEDY = "Write a .csv or .parquet file instead."


def read(request: Request) -> Iterator[Batch]:
    source = request.source
    try:
        with request.path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
            rows = _choose_sheet(book, request).to_python(skip_empty_area=False)
    except CalamineError as error:
        raise WealdError(
            f"{request.file} is not a readable workbook ({error}). Save it again as .xlsx, "
            "without a password."
        ) from error
    head = [[_cell_text(cell) or "" for cell in row] for row in rows[:HEAD_ROWS]]
    header = find_header(head, source)
    names = column_names(head[header], source)
    tail = [[_cell_text(cell) or "" for cell in row] for row in rows[header:][-HEAD_ROWS:]]
    notes = tail[find_notes(tail) :]
    warn_of_notes(notes, source)
    is_underlined = any(is_ruler("".join(row)) for row in head[header + 1 : header + 2])
    body = rows[header + 1 + is_underlined : len(rows) - len(notes)]
    # People mix typed cells with numbers and dates typed as text, so all are read as text.
    columns = [
        pa.array([_cell_text(row[at]) for row in body], pa.large_string())
        for at in range(len(names))
    ]
    text = pa.table(columns, names)
    # Where no cell is a true fraction, 1.234 was typed as text, and other columns settle its mark.
    has_fractions = any(type(cell) is float and cell % 1 for row in body for cell in row)
    mark = "." if has_fractions else None
    table, total = next(typed_tables(lambda: [text], names, request.text_columns, mark, source))
    for batch in regroup(table.to_batches(), table.schema, request.rows_per_batch(len(names))):
        yield Batch(batch, total_rows=total)


def _choose_sheet(book: CalamineWorkbook, request: Request) -> Any:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    load = partial(book.get_sheet_by_name, load_merged_cells=False)
    names = [sheet.name for sheet in sheets]
    likely = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if request.part is None and len(likely) > 1:
        loaded = [load(name) for name in likely]
        filled = [sheet for sheet in loaded if sheet.height > 1]
        tables = [sheet for sheet in filled if sheet.width > 1]
        likely = [sheet.name for sheet in tables or filled or loaded[:1]]
    return load(request.choose_part(names, likely, "sheet"))


def _cell_text(cell: Any) -> str | None:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))
    return str(cell) or None


def check_size(rows: int, columns: int, name: str) -> None:
    limits.refuse_above(MAX_ROWS, rows, f"rows for the Excel sheet {name}", _REMEDY)
    limits.refuse_above(MAX_COLUMNS, columns, f"columns for the Excel sheet {name}", _REMEDY)


def refuse_losing_sheets(path: Path, sheet: str) -> None:
    """`FILE::SHEET` suggests that the other sheets stay, but a workbook is written anew."""
    try:
        with CalamineWorkbook.from_path(path) as book:
            others = [name for name in book.sheet_names if name != sheet]
    except (CalamineError, OSError):
        return
    if others:
        raise WealdError(f"Writing {path} would lose its sheet {others[0]!r}. Choose a new file.")


def write(output: Output, path: Path) -> None:
    import xlsxwriter
    from xlsxwriter.exceptions import FileCreateError, InvalidWorksheetName

    options = {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True}
    try:
        with xlsxwriter.Workbook(path, options) as book:
            _fill(book, book.add_worksheet(output.layer), output)
    except InvalidWorksheetName as error:
        raise WealdError(f"Cannot write {output.name}: {error} Choose another name.") from error
    except FileCreateError as error:
        raise OSError(str(error)) from error


def _fill(book: Any, sheet: Any, output: Output) -> None:
    day = book.add_format({"num_format": "yyyy-mm-dd"})
    moment = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
    # By type, since XlsxWriter's own `write` makes formulas and links of text.
    writers = {
        str: sheet.write_string,
        bool: sheet.write_boolean,
        int: sheet.write_number,
        float: sheet.write_number,
        datetime.date: lambda *cell: sheet.write_datetime(*cell, day),
        datetime.datetime: lambda *cell: sheet.write_datetime(*cell, moment),
    }
    sheet.freeze_panes(1, 0)
    for at, name in enumerate(output.schema.names):
        sheet.set_column(at, at, min(40, max(18, len(name) + 2)))
        sheet.write_string(0, at, name)
    row = 0
    for table in with_wkt(output):
        columns = [_cell_values(table[name], name, output) for name in table.column_names]
        for values in zip(*columns, strict=True):
            row += 1
            for at, value in enumerate(values):
                if value is not None:
                    writers[type(value)](row, at, value)


def _cell_values(column: pa.ChunkedArray, name: str, output: Output) -> list[Any]:
    """Python values for a column; text wherever Excel would alter the value."""
    kind = column.type
    if pa.types.is_boolean(kind):
        return column.to_pylist()
    if pa.types.is_integer(kind):
        return [v if v is None or abs(v) < _EXACT_INTEGERS else str(v) for v in column.to_pylist()]
    if pa.types.is_floating(kind):
        return [v if v is None or math.isfinite(v) else str(v) for v in column.to_pylist()]
    if pa.types.is_date(kind) or (pa.types.is_timestamp(kind) and kind.tz is None):
        earliest = pc.min(column.cast(pa.date32())).as_py()
        if earliest is None or earliest >= _FIRST_DAY:
            plain = kind if pa.types.is_date(kind) else pa.timestamp("us")
            return column.cast(plain, safe=False).to_pylist()
    text = as_text(column)
    longest = pc.max(pc.utf8_length(text)).as_py() or 0
    what = f"characters in a value of {name!r} for the Excel sheet {output.name}"
    limits.refuse_above(MAX_CELL_LENGTH, longest, what, _REMEDY)
    return text.to_pylist()
