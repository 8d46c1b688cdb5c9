"""Measure the layers at the training rows, and stop if too much of the target is lost there."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from weald.errors import WealdError, listed, warn
from weald.expressions.steps import inputs_of
from weald.tasks import Target
from weald.training.inputs import Inputs
from weald.training.operands import check_derived, check_heights
from weald.training.polygon_cells import Cells
from weald.variables.derived.derivation import VALID
from weald.variables.layers import Layer
from weald.variables.measuring import Measured, measure, with_derived


def measure_variables(inputs: Inputs, cells: Cells, threads: int) -> tuple[Inputs, Measured]:
    """The layers' and the derived variables, and the inputs with what measuring them showed."""
    table, target, nodata = cells.table, inputs.target.rows(cells.rows), inputs.options.nodata
    fields, given = list(cells.of(inputs.choice.fields).values()), cells.of(inputs.operands)
    layers, measured = measure_settling_zeros(
        inputs.layers, table, target.known, nodata, threads, fields
    )
    derivation, doubts = inputs.derivation, [*cells.doubts]
    doubts += _raster_doubts(layers, measured, (*inputs.options.numeric, *derivation.hidden))
    measured = with_derived(measured, derivation, layers, table, nodata, threads, fields, given)
    check_derived(derivation, measured.columns, target, inputs.options.fields)
    check_heights(derivation, layers)
    _check_losses(inputs, target, measured)
    warn(*doubts)
    return replace(inputs, layers=layers, doubts=tuple(doubts)), measured


def _raster_doubts(layers: list[Layer], measured: Measured, numeric: tuple[str, ...]) -> list[str]:
    if not any(layer.grid for layer in layers):
        return []
    from weald.variables.untagged import fill_doubts, palette_hints

    rasters = [name for layer in layers if layer.grid for name in layer.variables]
    met = {
        name: pd.Series(measured.columns[name]).to_numpy(float, na_value=np.nan) for name in rasters
    }
    return fill_doubts(layers, met) + palette_hints(layers, numeric)


def _check_losses(inputs: Inputs, target: Target, measured: Measured) -> None:
    """Stop where skipping loses a whole class, or everything."""
    usable = target.known & ~measured.skipped
    lost_rows, lost = target.known & ~usable, "every row"
    if not lost_rows.any():
        return
    if usable.any():
        lost_rows = target.task.lost(target.values, usable)
        classes = sorted({*target.rows(lost_rows).labels})
        if not classes:
            return
        lost = f"every row of class{'es' * (len(classes) > 1)} {listed(classes)}"
    where = f"In {inputs.features.origin.source}, {lost}"
    gaps = {name: np.count_nonzero(gap & lost_rows) for name, gap in measured.gaps.items()}
    if not any(gaps.values()):
        raise WealdError(f"{where} lacks a geometry. Locate those rows, or remove them.")
    worst = [name for name, count in gaps.items() if count == max(gaps.values())]
    if VALID in worst:
        raise WealdError(
            f"{where} fails the condition of --valid, and would be lost. Check the condition, "
            "which must be true where the data is good, or remove those rows."
        )
    derivation = inputs.derivation
    steps = [derivation.variables[name] for name in worst if name in derivation.variables]
    behind = {*worst, *inputs_of(derivation.steps, steps)}
    rasters = [layer.label for layer in inputs.layers if behind.intersection(layer.variables)]
    remedy = "Leave that raster out, remove those rows, or give --nodata learn to treat the gaps as"
    remedy += " missing values."
    if steps:
        remedy = f"Check the expression too, as a result that is not finite is nodata. {remedy}"
    if inputs.options.nodata == "learn":
        remedy = "They have no other variable to learn from. Add one, or remove those rows."
    raise WealdError(
        f"{where} is on nodata or off the raster in {', '.join(dict.fromkeys(rasters))} "
        f"({listed(worst)}), and would be lost. {remedy}"
    )


def measure_settling_zeros(
    layers: Sequence[Layer],
    table: pd.DataFrame,
    known: np.ndarray,
    nodata: str,
    threads: int,
    fields: Sequence[pd.Series],
) -> tuple[list[Layer], Measured]:
    """Measure the layers. An image's cells of all zeros are nodata, unless a known row is one."""
    measured = measure(layers, table, nodata, threads, fields)
    settled = [
        _with_zeros(layer)
        if layer.recipe.zeros_are_fill and _has_zero_row(layer, measured, table, known, threads)
        else layer
        for layer in layers
    ]
    if any(old.drops_zeros != new.drops_zeros for old, new in zip(layers, settled, strict=True)):
        measured = measure(settled, table, nodata, threads, fields)
    return settled, measured


def _with_zeros(layer: Layer) -> Layer:
    return layer.with_recipe(replace(layer.recipe, zeros_are_fill=False))


def _has_zero_row(
    layer: Layer, measured: Measured, table: pd.DataFrame, known: np.ndarray, threads: int
) -> bool:
    """Whether a known row is 0 in every band. Any raster is asked, as an image may replace it."""
    first = layer.variables[0]
    if not layer.drops_zeros:
        columns = (pd.Series(measured.columns[name]) for name in layer.variables)
        are_zero = [each.eq(0).fillna(False).to_numpy(bool) for each in columns]
        return bool((np.logical_and.reduce(are_zero) & known).any())
    if first not in measured.gaps or not (lost := measured.gaps[first] & known).any():
        return False
    again = measure([_with_zeros(layer)], table[lost], "learn", threads)
    return first not in again.gaps or not again.gaps[first].all()
