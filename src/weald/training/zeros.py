"""Whether a cell that is 0 in every band of an image is nodata. It is, unless a training row is."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from weald.variables.layers import Layer
from weald.variables.measuring import Measured, measure


def measure_settling_zeros(
    layers: Sequence[Layer],
    table: pd.DataFrame,
    known: np.ndarray,
    nodata: str,
    threads: int,
    fields: Sequence[pd.Series],
) -> tuple[list[Layer], Measured]:
    """Measure the layers, and return them with the rule that the `known` rows bear out."""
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
