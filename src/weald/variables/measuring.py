"""Measure layers and derive variables at a table's rows, in training and in prediction alike."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from weald.data.frames import is_located
from weald.errors import WealdError
from weald.sources import describe_source
from weald.variables.derived.derivation import VALID, Derivation
from weald.variables.derived.values import as_operand, derive_in_table
from weald.variables.extraction import all_missing, extract, extract_derived
from weald.variables.layers import Layer


@dataclass(frozen=True, eq=False)
class Measured:
    skipped: np.ndarray
    """Flags for the rows that are neither trained on nor predicted."""
    unlocated: np.ndarray
    columns: dict[str, Any] = field(default_factory=dict)
    gaps: dict[str, np.ndarray] = field(default_factory=dict)

    def gap_counts(self) -> dict[str, int]:
        """The number of rows that have a place but no value, for each raster variable with any."""
        counts = {name: np.count_nonzero(gap & ~self.unlocated) for name, gap in self.gaps.items()}
        return {name: int(count) for name, count in counts.items() if count}


def require_locations(table: pd.DataFrame, source: Any, remedy: str = "") -> Any:
    """Return the table's geometries, or refuse a table without any, as layers need them."""
    if not is_located(table):
        raise WealdError(
            f"{describe_source(source)} has no locations, and its variables need them. Name its "
            f"coordinate columns with --xy X,Y, and their CRS with --crs. {remedy}".strip()
        )
    return table.geometry


def measure(
    layers: Sequence[Layer],
    table: pd.DataFrame,
    nodata: str,
    threads: int,
    fields: Iterable[Any] = (),
) -> Measured:
    """Measure the layers at each row, and find the rows to skip. `fields` are the other columns."""
    nothing = np.zeros(len(table), dtype=bool)
    if not layers:
        return Measured(nothing, nothing)
    values = extract(layers, table.geometry, threads)
    codes = {name for layer in layers for name in layer.categorical}
    columns = {
        name: _whole_codes(column) if name in codes else column
        for name, column in values.columns.items()
    }
    skipped = _skipped(nodata, values.unlocated, values.gaps, [*columns.values(), *fields])
    return Measured(skipped, values.unlocated, columns, values.gaps)


def with_derived(
    measured: Measured,
    derivation: Derivation,
    layers: Sequence[Layer],
    table: pd.DataFrame,
    nodata: str,
    threads: int,
    fields: Iterable[Any],
    operands: Mapping[str, Any],
) -> Measured:
    """Add the derived variables, and drop the layers' variables that only feed expressions.

    `operands` are the columns that the expressions use, as numbers or dates.
    """
    if not derivation:
        return measured
    rasters = {name for layer in layers if layer.grid for name in layer.variables}
    known = {
        name: as_operand(column)
        for name, column in {**measured.columns, **operands}.items()
        if name in derivation.inputs or (name in rasters and derivation.conditions)
    }
    if layers or derivation.needs_coordinates:
        values = extract_derived(derivation, layers, table.geometry, known, threads)
        derived, gaps, unlocated = values.columns, values.gaps, values.unlocated
    else:
        derived, gaps = derive_in_table(derivation, known, len(table))
        unlocated, nodata = measured.unlocated, "skip"
    codes = derivation.categorical_with(layers)
    derived = {
        name: _whole_codes(each) if name in codes else each for name, each in derived.items()
    }
    hidden = derivation.hidden
    columns = {
        name: each for name, each in (measured.columns | derived).items() if name not in hidden
    }
    gaps = {name: gap for name, gap in (measured.gaps | gaps).items() if name not in hidden}
    gaps = {name: gap for name, gap in gaps.items() if gap.any()}
    skipped = _skipped(nodata, unlocated, gaps, [*columns.values(), *fields])
    return Measured(skipped, unlocated, columns, gaps)


def _skipped(
    nodata: str, unlocated: np.ndarray, gaps: Mapping[str, np.ndarray], variables: Sequence[Any]
) -> np.ndarray:
    if nodata == "skip":
        return reduce(np.logical_or, gaps.values(), unlocated)
    skipped = gaps.get(VALID, np.zeros_like(unlocated))
    return skipped | all_missing(variables) if nodata == "learn" and variables else skipped


def _whole_codes(column: np.ndarray) -> Any:
    """Convert a column of whole numbers to integers, so that a code is written as 14, not 14.0."""
    if column.dtype.kind != "f":
        return column
    blank = np.isnan(column)
    filled = np.where(blank, 0, column)
    if (filled != np.rint(filled)).any() or (np.abs(filled) > 2**53).any():
        return column
    return pd.arrays.IntegerArray(filled.astype(np.int64), blank)
