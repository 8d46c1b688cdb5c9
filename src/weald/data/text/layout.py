"""Where the table is in a file that people edit: below the titles, without the empty rows."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald import limits
from weald.errors import WealdError, warn
from weald.schema.text.cells import MISSING, restore_formulas, trim

HEAD_ROWS = 200

_NUMBER = re.compile(r"[-+]?[.,]?\d[-+\d.,:/eE ]*")
_MISSING = set(MISSING) - {""}
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|totaal|totale)\W*", re.IGNORECASE)

Row = Sequence[str]


def find_header(rows: Sequence[Row], source: str) -> int:
    """The position of the column names among a file's first rows."""
    counts = [0 if is_comment(row) else sum(map(bool, map(str.strip, row))) for row in rows]
    filled = [position for position, count in enumerate(counts) if count]
    if not filled:
        raise WealdError(f"{source} is empty. It needs a row of column names, and rows of data.")
    # One overlong row must not make the real header look like a title.
    sizes = sorted(counts[position] for position in filled)
    full = sizes[-2] if len(sizes) > 3 else sizes[-1]
    # The corner above a column of row labels is often blank.
    spans = {at: counts[at] + (not rows[at][0].strip()) for at in filled}
    first_full = next(at for at in filled if counts[at] >= full or spans[at] >= full > 2)
    below = [rows[position] for position in filled if position > first_full][:3]
    if _is_all_words(rows[first_full]) and not all(map(_is_all_words, below)):
        return first_full
    header = next(at for at in filled if 2 * spans[at] > full)
    is_pair = len(rows[header]) == 2 and all(map(is_number, rows[header]))
    is_named_above = header - 1 in filled and (counts[header - 1] > 1 or is_pair)
    if is_named_above and not _is_all_words(rows[header]):
        return header - 1  # Names over data rows that split into too many cells.
    if any(is_number(cell) and "." in cell for cell in rows[header]):
        warn(
            f"Row {header + 1} of {source} holds numbers, yet was taken as the column names. "
            "If it is data, add a row of names above it."
        )
    return header


def is_comment(row: Row) -> bool:
    return bool(row) and row[0].startswith("# ") and not row[0].startswith("# of")


def is_ruler(line: str) -> bool:
    """The dashes that underline a header, or that stand for its units."""
    return "-" in line and not line.strip("-=+:|,; \t\r\n")


def is_number(cell: str) -> bool:
    """Whether a cell looks like a number, a date or a time, in any notation."""
    return bool(_NUMBER.fullmatch(cell))


def _is_all_words(row: Row) -> bool:
    return not any(is_number(c.strip()) or c.strip().lower() in _MISSING for c in row)


def column_names(header: Row, source: str) -> list[str]:
    """The header's names, tidied. A column without one gets an empty name."""
    remedy = "Keep fewer of them."
    limits.refuse_above(limits.MAX_COLUMNS, len(header), f"columns in {source}", remedy)
    cells = pa.array([cell.strip() for cell in header], pa.string())
    names = restore_formulas(cells).to_pylist()
    refuse_repeated([name for name in names if name], source)
    return names


def refuse_repeated(names: Sequence[str], source: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise WealdError(
                f"There are {count} columns named {name!r} in {source}. Give each its own name."
            )


def drop_empty_rows(table: pa.Table) -> pa.Table:
    first = trim(table.column(0))
    if not first.null_count:
        return table
    empty = np.flatnonzero(first.is_null().to_numpy(zero_copy_only=False))
    for column in table.columns[1:]:
        empty = empty[trim(column.take(empty)).is_null().to_numpy(zero_copy_only=False)]
        if not len(empty):
            return table
    keep = np.ones(table.num_rows, bool)
    keep[empty] = False
    return table.filter(keep)


def refuse_totals_row(text: pa.Table, typed: pa.Table, source: str) -> None:
    """A last row that is labelled a total, and is one, would be learnt as a huge observation."""
    if text.num_rows < 3:
        return
    last = (column[-1].as_py() for column in text.columns)
    label = next((cell.strip() for cell in last if cell and cell.strip()), "")
    if not _TOTAL.fullmatch(label):
        return
    for column in typed.columns:
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            total, added = column[-1].as_py(), pc.sum(column[:-1]).as_py()
            if total and added and np.isclose(total, added, rtol=1e-3):
                raise WealdError(
                    f"The last row of {source}, {label!r}, adds up the others. Delete that row."
                )
