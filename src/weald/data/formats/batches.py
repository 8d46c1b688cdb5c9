"""What passes between the formats and the rest of the package."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from weald import limits
from weald.errors import WealdError
from weald.schema.text.cells import name_key

MAX_BATCH_CELLS = 8_000_000
# Each column of a batch has a fixed cost, so a very wide table may take more cells.
_WIDE_BATCH_ROWS, _WIDE_BATCH_CELLS = 4096, 24_000_000


@dataclass(frozen=True)
class Request:
    """What to read. Without `batch_rows` the whole input comes as one batch."""

    path: Path
    part: str | None = None
    encoding: str | None = None
    text_columns: Collection[str] = ()
    batch_rows: int | None = None
    name: str | None = None
    """What messages call the file, where `path` is an unpacked copy."""

    @property
    def file(self) -> str:
        return self.name or str(self.path)

    @property
    def source(self) -> str:
        return f"{self.file}::{self.part}" if self.part else self.file

    def unreadable(self, reason: object) -> WealdError:
        reason = str(reason).replace(str(self.path), self.path.name).strip().rstrip(".")
        return WealdError(
            f"Cannot read {self.source}: {reason or 'it ends too soon'}. Check that it is whole, "
            "and of the kind that its extension names."
        )

    def rows_per_batch(self, columns: int) -> int | None:
        if self.batch_rows is None:
            return None
        return min(self.batch_rows, rows_for_width(columns))

    def check_size(self, rows: int, columns: int = 0) -> None:
        """Refuse a table that is too large, before it is read. Any number of rows can stream."""
        remedy = "Take a sample of them."
        limits.refuse_above(limits.MAX_COLUMNS, columns, f"columns in {self.source}", remedy)
        if self.batch_rows is None:
            limits.refuse_above(limits.MAX_ROWS, rows, f"rows in {self.source}", remedy)

    def choose_part(self, names: list[str], likely: list[str], kind: str) -> str:
        """The layer or sheet that was asked for, or else the only likely one."""
        if self.part in names:
            return str(self.part)
        if self.part is not None:
            likely = [name for name in names if name_key(name) == name_key(self.part)]
        if len(likely) == 1:
            return likely[0]
        if not names:
            raise WealdError(
                f"{self.file} has no {kind} of features. Check that it is the right file."
            )
        problem = f"has no {kind} {self.part!r}" if self.part else f"has several {kind}s"
        raise WealdError(
            f"{self.file} {problem}. Choose one of {', '.join(map(repr, names))}, "
            f"as in {self.file}::{(likely or names)[0]}"
        )


@dataclass(frozen=True)
class Batch:
    """Rows that were read: their fields, and their shapely geometries if they have any."""

    fields: pa.Table
    geometries: Any = None
    crs: Any = None
    identifiers: tuple[str, ...] = ()
    total_rows: int | None = None
    """The number of rows in the whole input, where that is known."""
    coded: tuple[str, ...] = ()


@dataclass
class Output:
    """Rows to write. `geometry` names the schema's column of WKB, if it has one."""

    name: str
    layer: str | None
    schema: pa.Schema = field(default_factory=lambda: pa.schema([]))
    rows: int = 0
    tables: Callable[[], Iterable[pa.Table]] = list
    geometry: str | None = None
    geometry_types: set[str] = field(default_factory=set)
    crs: Any = None
    notes: list[str] = field(default_factory=list)


def rows_for_width(columns: int) -> int:
    """The most rows in a batch of this many columns."""
    columns = max(columns, 1)
    return max(1, MAX_BATCH_CELLS // columns, min(_WIDE_BATCH_ROWS, _WIDE_BATCH_CELLS // columns))


def regroup(
    pieces: Iterable[pa.RecordBatch], schema: pa.Schema, rows: int | None
) -> Iterator[pa.Table]:
    """Tables of `rows` rows, or one of them all. There is always at least one."""
    waiting: list[pa.RecordBatch] = []
    count, yielded = 0, False
    for piece in pieces:
        waiting.append(piece)
        count += piece.num_rows
        while rows is not None and count >= rows:
            table = pa.Table.from_batches(waiting, schema)
            yield table.slice(0, rows)
            waiting, count, yielded = table.slice(rows).to_batches(), count - rows, True
    if count or not yielded:
        yield pa.Table.from_batches(waiting, schema)
