"""A table of text, which the terminal and the page each draw in their own way."""

from collections.abc import Sequence
from dataclasses import dataclass

MOST_CLASSES = 40


@dataclass(frozen=True)
class Table:
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    text_columns: int = 1
    """How many columns hold words. Those after them hold figures, and are set flush right."""


def shortened(shown: int, total: int, what: str, file: str) -> str:
    """The note for a table that shows only some of its rows."""
    return f"Showing {shown} of {total:,} {what}; {file} has them all. " if total > shown else ""
