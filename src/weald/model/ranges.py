"""How the ranges of the training, validation and prediction rows compare."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from weald.counts import SeenRanges
from weald.json_data import plain
from weald.model.records import PredictionRange, Range
from weald.model.squares import round_step
from weald.schema.encoding import Schema

Span = tuple[float, float]

_COARSE_STEPS = 24
COORDINATE_NAME = re.compile(
    r"(point_|utm_?)?[xy](_?coord)?|lon|long|lng|lat|(decimal)?(long|lat)itude|(east|north)ing",
    re.I,
)
_ROWS_COMPARED = 200


def training_ranges(
    matrix: np.ndarray, schema: Schema, trained: np.ndarray, coordinates: Collection[str] = ()
) -> list[Range]:
    """Each numeric variable's range in all rows, in those that `trained` marks and in the rest.

    Those of `coordinates` are rounded outward.
    """
    records = []
    for column, name in enumerate(schema.names):
        if schema.categories[column] is not None:
            continue
        values = np.ascontiguousarray(matrix[:, column])
        whole, training, validation = _span(values), _span(values[trained]), _span(values[~trained])
        if name in coordinates:
            whole, training, validation = (
                _coarse(each, whole) for each in (whole, training, validation)
            )
        record = Range(
            variable=name,
            column=column,
            min=whole[0],
            max=whole[1],
            training_min=training[0],
            training_max=training[1],
            validation_min=validation[0],
            validation_max=validation[1],
            training_share=_share(training, of=whole),
            validation_share=_share(validation, of=training),
            validation_mark="*" if _sticks_out(validation, of=training) else "",
            date=name in (schema.dates or ()),
        )
        records.append(record)
    return plain(records)


def measure_ranges(ranges: list[Range], matrix: np.ndarray) -> SeenRanges:
    """Each variable's extremes in the encoded rows, and how many lie outside its trained range."""
    spans = np.empty((len(ranges), 2))
    outside = np.zeros(len(ranges), dtype=np.int64)
    for index, record in enumerate(ranges):
        values = matrix[:, record["column"]]
        low, high = _training_span(record, matrix.dtype)
        span = spans[index] = _span(values)
        if _sticks_out(span, of=(low, high)):
            outside[index] = np.count_nonzero((values < low) | (values > high))
    return SeenRanges(spans[:, 0], spans[:, 1], outside)


def prediction_ranges(ranges: list[Range], seen: SeenRanges, rows: int) -> list[PredictionRange]:
    """Add the Prediction Share, and the share of rows outside the trained range, to `ranges`."""
    records = []
    for record, low, high, outside in zip(ranges, *seen, strict=True):
        trained_low, trained_high = _training_span(record, np.dtype(np.float64))
        extended: PredictionRange = {
            **record,
            "prediction_min": low,
            "prediction_max": high,
            "prediction_share": (trained_high - trained_low) / (high - low) if high > low else None,
            "prediction_mark": "+" if outside else "",
            "outside": outside / rows if rows else None,
        }
        records.append(plain(extended))
    return records


def _training_span(record: Range, dtype: np.dtype) -> Span:
    """The trained range in the rows' precision, so that rounding alone puts no value outside."""
    with np.errstate(over="ignore"):
        span = np.array([record["training_min"], record["training_max"]], float).astype(dtype)
    return float(span[0]), float(span[1])


def _span(values: np.ndarray) -> Span:
    """The least and greatest value, blanks aside; NaN where there is none."""
    if not len(values):
        return np.nan, np.nan
    return float(np.fmin.reduce(values)), float(np.fmax.reduce(values))


def _coarse(span: Span, whole: Span) -> Span:
    """The span rounded outward, since a coordinate's extreme would give away one place."""
    if not whole[1] > whole[0]:
        return span
    step = round_step((whole[1] - whole[0]) / _COARSE_STEPS)
    low, high = np.floor(span[0] / step) * step, np.ceil(span[1] / step) * step
    return min(float(f"{low:.12g}"), span[0]), max(float(f"{high:.12g}"), span[1])


def _share(span: Span, of: Span) -> float:
    """The part of the range `of` that `span` covers."""
    overlap = np.minimum(span[1], of[1]) - np.maximum(span[0], of[0])
    if np.isnan(overlap):
        return np.nan
    return max(overlap, 0) / (of[1] - of[0]) if of[1] > of[0] else float(overlap == 0)


def _sticks_out(span: Span, of: Span) -> bool:
    return span[0] < of[0] or span[1] > of[1]


def coordinate_variables(
    names: Sequence[str], matrix: np.ndarray, locations: np.ndarray | None
) -> set[str]:
    """The variables that copy the rows' x or y, and any two or more named as coordinates are."""
    named = set(filter(COORDINATE_NAME.fullmatch, names))
    found = named if len(named) > 1 else set()
    if locations is None:
        return found
    rows = np.flatnonzero(np.isfinite(locations).all(axis=1))[:_ROWS_COMPARED]
    for axis in locations[rows].T if len(rows) else ():
        is_copy = np.isclose(matrix[rows], axis[:, None], rtol=1e-4).mean(axis=0) > 0.5
        found |= {names[column] for column in np.flatnonzero(is_copy).tolist()}
    return found
