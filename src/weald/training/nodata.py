"""Measure a training run's layers, and settle which cells are nodata though no tag says so."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from weald.training.inputs import Inputs
from weald.training.polygon_cells import Cells
from weald.variables import untagged
from weald.variables.layers import Layer, markers_met
from weald.variables.measuring import Measured, measure
from weald.variables.untagged import Glimpses, with_learnt_markers


def measure_explaining_nodata(
    inputs: Inputs, cells: Cells, fields: Sequence[pd.Series], threads: int
) -> tuple[list[Layer], Measured, list[str], list[str]]:
    """The settled layers, their values, what to warn of, and what may explain a loss of rows."""
    table, known, glimpses = cells.table, inputs.target.known[cells.rows], Glimpses()
    layers, measured = measure_settling_nodata(
        inputs.layers, table, known, inputs.options.nodata, threads, fields, glimpses
    )
    gaps, derivation = measured.gap_counts(), inputs.derivation
    total = f"{len(table):,} {'rows' if cells.owners is None else 'cells'}"
    notes = untagged.marker_notes(layers, markers_met(layers), gaps, total)
    settled = (*inputs.options.numeric, *derivation.hidden)
    doubts = [
        *notes,
        *untagged.zero_tag_hints(layers, gaps.keys() & derivation.valid_at_zero),
        *untagged.fill_doubts(layers, _raster_values(layers, measured), glimpses),
        *untagged.palette_hints(layers, settled),
        *untagged.quality_hints(layers, settled),
    ]
    notes += untagged.zero_tag_hints(layers, gaps.keys() & derivation.tested)
    return layers, measured, doubts, notes + untagged.range_hints(layers, gaps)


def _raster_values(layers: Sequence[Layer], measured: Measured) -> dict[str, np.ndarray]:
    rasters = [name for layer in layers if layer.grid for name in layer.variables]
    return {
        name: pd.Series(measured.columns[name]).to_numpy(float, na_value=np.nan) for name in rasters
    }


def measure_settling_nodata(
    layers: Sequence[Layer],
    table: pd.DataFrame,
    known: np.ndarray,
    nodata: str,
    threads: int,
    fields: Sequence[pd.Series],
    glimpses: Glimpses | None = None,
) -> tuple[list[Layer], Measured]:
    """Measure the layers, and settle which of their cells are nodata though no tag says so.

    Far markers are. So are an image's cells of all zeros, unless a known row is one.
    """
    glimpses = glimpses or Glimpses()
    # A glimpse judges first, since a marker would not show in a mean or between cells.
    layers = [with_learnt_markers(layer, glimpses, {})[0] for layer in layers]
    measured = measure(layers, table, nodata, threads, fields)
    settled = [
        _with_zeros(layer)
        if layer.recipe.zeros_are_fill and _has_zero_row(layer, measured, table, known, threads)
        else layer
        for layer in layers
    ]
    values = _raster_values(layers, measured)
    learnt = [with_learnt_markers(layer, glimpses, values) for layer in settled]
    settled = [layer for layer, _ in learnt]
    if any(
        old.drops_zeros != new.drops_zeros or not holds
        for old, (new, holds) in zip(layers, learnt, strict=True)
    ):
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
        columns = (
            pd.Series(measured.columns[name]).eq(0).fillna(False) for name in layer.variables
        )
        return bool(
            (np.logical_and.reduce([each.to_numpy(bool) for each in columns]) & known).any()
        )
    if first not in measured.gaps or not (lost := measured.gaps[first] & known).any():
        return False
    again = measure([_with_zeros(layer)], table[lost], "learn", threads)
    return first not in again.gaps or not again.gaps[first].all()
