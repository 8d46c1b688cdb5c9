"""What `weald train` prints by default: one screen, whatever the model and the terminal."""

import math
from collections.abc import Iterator
from enum import IntEnum, auto
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from weald.model.diagnostics import Diagnostics
from weald.report import model_tables, score_tables
from weald.report.kinds_of_test import TESTS
from weald.report.score_findings import SPELLINGS, judged_by
from weald.report.tables import Table
from weald.report.terminal import MOST_CLASSES_ACROSS, PROSE_WIDTH, literal, make_console
from weald.wording import fixed, listing, percent, quoted

MOST_LINES = 40
_LEADERS = 5
_MOST_LINES_EACH = 5
_LONGEST_NAME = 40
_MOST_REASONS = 4


class Need(IntEnum):
    """Where not everything fits, the later kinds give way."""

    VERDICT = auto()
    SCORES = auto()
    LOSSES = auto()
    LEADERS = auto()
    WARNINGS = auto()
    FINDINGS = auto()
    EXTRAS = auto()


_NEED_BY_TOPIC = {
    "accuracy": Need.VERDICT,
    "threshold": Need.VERDICT,
    "ranking": Need.VERDICT,
    "suitability": Need.VERDICT,
    "test": Need.EXTRAS,
    "autocorrelation": Need.EXTRAS,
}


class Block(NamedTuple):
    need: Need
    lines: list[Text]


def print_brief(found: Diagnostics, closing: str = "", console: Console | None = None) -> None:
    """At most `MOST_LINES` lines, of which `closing` is the last."""
    console = console or make_console()
    blocks = list(_blocks(found, console))
    longest_footer = _footer(len(blocks), console)
    room = MOST_LINES - len(longest_footer) - math.ceil(cell_len(closing) / console.width)
    shown = set()
    for index in sorted(range(len(blocks)), key=lambda index: blocks[index].need):
        if len(blocks[index].lines) <= room:
            room -= len(blocks[index].lines)
            shown.add(index)
    left_out = [block.need for index, block in enumerate(blocks) if index not in shown]
    lines = [line for index in sorted(shown) for line in blocks[index].lines]
    lines += _footer(left_out.count(Need.WARNINGS), console)
    for line in lines + [literal(closing)] * bool(closing):
        console.print(line, soft_wrap=True)


def _footer(warnings: int, console: Console) -> list[Text]:
    more = f"{warnings} more warning{'s' * (warnings > 1)} did not fit. " * bool(warnings)
    text = f"{more}The report and --verbose have everything."
    return [Text(), *_sentence(console, "! " * bool(warnings), text)]


def _blocks(found: Diagnostics, console: Console) -> Iterator[Block]:
    yield Block(Need.SCORES, _table(console, _scores(found)))
    yield Block(Need.LEADERS, _table(console, _leaders(found)))
    if len(found.classes or ()) <= MOST_CLASSES_ACROSS:
        matrix = score_tables.confusion(found, MOST_CLASSES_ACROSS)
        if matrix and sum(width + 2 for width in _widths(matrix)) <= console.width:
            yield Block(Need.EXTRAS, _table(console, matrix))
    yield Block(Need.VERDICT, [Text()])
    for finding in found.findings:
        if finding["level"] == "summary" and finding["topic"] != "drivers":
            need = _NEED_BY_TOPIC.get(finding["topic"], Need.FINDINGS)
            yield Block(need, _sentence(console, "  ", finding["text"]))
    if unused := _unused(found):
        yield Block(Need.LOSSES, _sentence(console, "  ", unused))
    for note in found.data["notes"]:
        need = Need.LOSSES if note.startswith("Skipped") else Need.FINDINGS
        yield Block(need, _sentence(console, "  ", note))
    for finding in found.findings:
        if finding["level"] == "warning":
            yield Block(Need.WARNINGS, _sentence(console, "! ", finding["text"]))


def _scores(found: Diagnostics) -> Table:
    keys = ["r2", "rmse"] if found.classes is None else [judged_by(found), "auc"]
    unbounded = ["tss", "boyce"] * found.is_presence
    keys = ["auc"] if found.is_presence else keys
    headers = [
        "Test",
        *(each for key in keys for each in (score_tables.heading(key), "95% range")),
        *map(score_tables.heading, unbounded),
        "Rows",
    ]
    rows = []
    for test, score in found.scores.items():
        row = [TESTS[test].name]
        for key in keys:
            spell, ends = SPELLINGS[key][1], score.get("bounds", {}).get(key, [])
            row += [spell(score.get(key)) if key in score else "", " to ".join(map(spell, ends))]
        row += [SPELLINGS[key][1](score.get(key)) for key in unbounded]
        rows.append([*row, f"{score['rows']:,}"])
    if found.shares_folds:
        rows = [row for row in rows if row[0] != TESTS["validation"].name]
    return Table("", headers, rows)


def _leaders(found: Diagnostics) -> Table:
    records, rows = found.importance[:_LEADERS], []
    for record in records:
        value, margin = record["permutation"], model_tables.importance_margin(record)
        figure = percent(record["impurity"]) if value is None else fixed(value)
        figure += "" if margin is None else f" ± {fixed(margin)}"
        verdict = "within noise" if record.get("clear_of_noise") is False else ""
        rows.append([found.title(record["variable"]), figure, verdict])
    heading = f"Top {len(rows)} of {len(found.variables):,} variables"
    heading = heading if len(rows) < len(found.variables) else "Variable"
    return Table("", [heading, "Importance", ""], rows)


def _unused(found: Diagnostics) -> str:
    """The rarer reasons come first, as they are the more likely to surprise."""
    by_reason = sorted(model_tables.unused_by_reason(found).items(), key=lambda item: len(item[1]))
    parts = [f"{listing([*map(quoted, names)], 3)}: {reason}" for reason, names in by_reason]
    if len(parts) > _MOST_REASONS:
        parts[_MOST_REASONS:] = ["and others"]
    count = len(found.data["unused"])
    return f"{count:,} unused column{'s' * (count > 1)}. {'; '.join(parts)}." if count else ""


def _plain(text: str) -> str:
    return literal(text).plain.replace("\n", " ")


def _widths(table: Table) -> list[int]:
    columns = zip(table.headers, *table.rows, strict=True)
    return [min(max(cell_len(_plain(cell)) for cell in each), _LONGEST_NAME) for each in columns]


def _table(console: Console, table: Table) -> list[Text]:
    """A line for each row. On a narrow screen the last columns go, and then names are cut."""
    widths = _widths(table)
    while len(widths) > 2 and sum(widths) + 2 * (len(widths) - 1) > console.width:
        widths.pop()
    widths[0] = max(1, min(widths[0], console.width - sum(width + 2 for width in widths[1:])))
    lines = [Text()]
    for row in (table.headers, *table.rows):
        name, *figures = map(_plain, row)
        if cell_len(name) > widths[0]:
            name = set_cell_size(name, widths[0] - 1) + "…"
        cells = [set_cell_size(name, widths[0])]
        cells += [" " * (n - cell_len(c)) + c for c, n in zip(figures, widths[1:], strict=False)]
        lines.append(Text("  ".join(cells).rstrip(), "bold" if row is table.headers else ""))
        lines[-1].truncate(console.width, overflow="ellipsis")
    return lines


def _sentence(console: Console, mark: str, sentence: str) -> list[Text]:
    lines = [Text(_plain(sentence))]
    if console.is_terminal:  # Elsewhere it has one line, which suits a log and a search.
        width = max(2, min(console.width, PROSE_WIDTH) - len(mark))
        lines = list(lines[0].wrap(console, width, overflow="fold"))
        if len(lines) > _MOST_LINES_EACH:
            *lines, last = lines[:_MOST_LINES_EACH]
            lines.append(Text(set_cell_size(last.plain, width - 1).rstrip() + "…"))
    marks = [Text.assemble((mark, "bold yellow")), *[Text(" " * len(mark))] * (len(lines) - 1)]
    return [start + line for start, line in zip(marks, lines, strict=True)]
