"""Results as text and tables in a terminal, or in whatever standard output leads to."""

import io
import re
import sys
from collections.abc import Callable
from typing import Any

from rich import box
from rich import table as rich_table
from rich.console import Console
from rich.text import Text

from weald.model.diagnostics import Diagnostics
from weald.model.records import Finding
from weald.report import choice_tables, model_tables, score_tables
from weald.report.tables import Table

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_PIPE_WIDTH = 160
PROSE_WIDTH = 100
MOST_CLASSES_ACROSS = 8


def make_console(stderr: bool = False) -> Console:
    """A console that prints users' text as typed."""
    stream = sys.stderr if stderr else sys.stdout
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")  # A pipe's code page can lack a letter.
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _PIPE_WIDTH
    return console


def literal(text: str, style: str = "") -> Text:
    """Text that is neither markup nor a command to the terminal."""
    shown = _CONTROL_CHARACTERS.sub(lambda found: repr(found[0])[1:-1], text)
    return Text(shown.replace("\N{FIGURE SPACE}", " "), style)


def print_table(table: Table | None, console: Console | None = None) -> None:
    if table is None:
        return
    console = console or make_console()
    console.print()
    console.print(literal(table.title, "bold underline"))
    console.print(grid_of(table, literal, box.SIMPLE_HEAD, overflow="fold"))
    if table.note:
        console.print(literal(table.note.strip(), "dim"), width=min(console.width, PROSE_WIDTH))


def grid_of(
    table: Table, text: Callable[[str], Text], lines: box.Box | None, **of_columns: Any
) -> rich_table.Table:
    has_headers = bool(table.headers)
    grid = rich_table.Table(box=lines, show_header=has_headers, show_edge=False, pad_edge=False)
    headers = table.headers or [""] * len(table.rows[0] if table.rows else ())
    for index, header in enumerate(headers):
        side: rich_table.JustifyMethod = "left" if index < table.text_columns else "right"
        grid.add_column(text(header), justify=side, **of_columns)
    for row in table.rows:
        grid.add_row(*map(text, row))
    return grid


def print_diagnostics(diagnostics: Diagnostics, console: Console | None = None) -> None:
    """Print the tables, and last the findings, where they stay in view."""
    console, found = console or make_console(), diagnostics
    headline = "validation" if found.shares_folds else found.headline[0]
    tests = dict.fromkeys(["training", "validation", headline])
    for table in [
        model_tables.characteristics(found),
        model_tables.variables(found),
        model_tables.unused_columns(found),
        *choice_tables.tables(found),
        model_tables.ranges(found),
        model_tables.importance(found),
        score_tables.out_of_bag_errors(found),
        score_tables.runs(found),
        *(score_tables.by_class(found, test) for test in tests),
        score_tables.confusion(found, MOST_CLASSES_ACROSS),
        score_tables.intervals(found),
        score_tables.regions(found),
        score_tables.periods(found),
        score_tables.scores(found),
    ]:
        print_table(table, console)
    print_findings(found.data["notes"], found.findings, console)


def print_findings(notes: list[str], findings: list[Finding], console: Console) -> None:
    console.print()
    console.print(literal("Summary", "bold underline"))
    for note in notes:
        _print_sentence(console, " ", note)
    for finding in findings:
        _print_sentence(console, "!" if finding["level"] == "warning" else " ", finding["text"])
    console.print()


def _print_sentence(console: Console, mark: str, sentence: str) -> None:
    if not console.is_terminal:  # One line each, which suits a log and a search.
        console.print(literal(f"{mark} {sentence}"), soft_wrap=True)
        return
    line = rich_table.Table.grid(padding=(0, 1))
    line.add_column(width=1)
    line.add_column(overflow="fold", max_width=PROSE_WIDTH)
    line.add_row(literal(mark, "bold yellow"), literal(sentence))
    console.print(line)
