"""The positions and shades of the report's bars, dots and cells. The browser draws them."""

from typing import Literal, NamedTuple

import numpy as np

from weald import wording
from weald.model.diagnostics import Diagnostics
from weald.model.records import Dependence, Importance
from weald.report import charts, model_tables
from weald.report.words import words_for
from weald.tasks.scoring.records import Figure
from weald.wording import percent, titled


class DotRow(NamedTuple):
    category: str
    dots: list[tuple[str, float, str]]  # Each has a colour, a place and a text.


class Panel(NamedTuple):
    """One variable's partial dependence: a chart for a number, or rows of dots for categories."""

    variable: str
    legend: list[tuple[str, str | None]]
    ends: list[str]
    chart: charts.Chart | None
    rows: list[DotRow]


def importance_bars(found: Diagnostics) -> list[dict[str, float]]:
    """A bar for each top variable, or a box plot after several runs; places are in percent."""
    records = found.importance[: model_tables.TOP_VARIABLES]
    key: Literal["impurity", "permutation"]
    key = "impurity" if records[0]["permutation"] is None else "permutation"
    marks = [record["over_runs"] or _bar(record, record[key] or 0) for record in records]
    values = [0, *(value or 0 for mark in marks for value in mark.values())]
    return [
        {name: _place(value, min(values), max(values)) for name, value in mark.items()}
        | {"is_noise": record.get("clear_of_noise") is False}
        for record, mark in zip(records, marks, strict=True)
    ]


def _bar(record: Importance, length: float) -> dict[str, Figure]:
    margin = model_tables.importance_margin(record)
    whisker = {} if margin is None else {"min": length - margin, "max": length + margin}
    return {"start": 0, "end": length, **whisker}


def range_bars(found: Diagnostics) -> list[dict[str, list[float]]]:
    """Where the training and validation ranges lie within each variable's whole range."""
    bars = []
    for record in model_tables.ranges_shown(found):
        low, high = record["min"], record["max"]
        spans = {
            "training": (record["training_min"], record["training_max"]),
            "validation": (record["validation_min"], record["validation_max"]),
        }
        known = {key: span for key, span in spans.items() if None not in (*span, low, high)}
        bars.append({key: [_place(end, low, high) for end in span] for key, span in known.items()})
    return bars


def dependence_panels(found: Diagnostics) -> list[Panel]:
    """A line chart for each numeric variable and a dot plot for each categorical, on one scale."""
    curves = [curve for record in found.partial_dependence for curve in record["curves"]]
    if not curves:
        return []
    means = np.concatenate([curve["mean"] for curve in curves])
    margin = np.ptp(means) / 20 or 0.05
    limits = means.min() - margin, means.max() + margin
    palette = charts.MANY_COLOURS
    classes = list(dict.fromkeys(curve["class"] for curve in curves))
    shares = words_for(found.task).in_shares
    ends = [percent(max(end, 0), 0) for end in limits]
    panels = []
    for record in found.partial_dependence:
        names = [curve["class"] for curve in record["curves"]]
        # A class keeps its colour from panel to panel, as long as there are enough colours.
        keyed = classes if len(classes) <= len(palette) else names
        colours = [palette[keyed.index(name)] for name in names]
        legend = list(zip(colours, names, strict=True)) if len(names) > 1 else []
        chart, rows = None, []
        if record["categorical"]:
            named = found.data.get("class_names", {}).get(record["variable"], {})
            rows = [
                row._replace(category=titled(row.category, named))
                for row in _dot_rows(record, colours, limits, shares)
            ]
        else:
            chart = charts.dependence(record, colours, limits, shares)
        panels.append(Panel(found.title(record["variable"]), legend, ends, chart, rows))
    return panels


def _dot_rows(
    record: Dependence, colours: list[str], limits: tuple[float, float], shares: bool
) -> list[DotRow]:
    rows = []
    for index, category in enumerate(record["values"]):
        means = [curve["mean"][index] for curve in record["curves"]]
        texts = [percent(mean, 0) for mean in means] if shares else wording.values(means, 3)
        places = [_place(mean, *limits) for mean in means]
        rows.append(DotRow(str(category), list(zip(colours, places, texts, strict=True))))
    return rows


def _place(value: Figure, low: Figure, high: Figure) -> float:
    """How far `value` lies from `low` to `high`, in percent. An undefined figure counts as 0."""
    value, low, high = value or 0, low or 0, high or 0
    return round(100 * (value - low) / (high - low), 2) if high > low else 0.0
