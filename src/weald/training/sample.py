"""From the user's features and layers to the rows that a forest can learn from."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from weald.errors import WealdError, WealdWarning, listed
from weald.expressions.steps import inputs_of
from weald.schema.columns import Column, Kind
from weald.schema.inference import infer_column
from weald.schema.numbers import as_floats, as_numbers
from weald.schema.target import Target, read_weights, refuse_rows
from weald.training.inputs import Inputs
from weald.training.operands import derived_doubts
from weald.training.polygon_cells import as_cells, wants_cells
from weald.training.zeros import measure_settling_zeros
from weald.variables.derived.derivation import VALID
from weald.variables.geometry.grids import Grid
from weald.variables.layers import Layer
from weald.variables.measuring import Measured, with_derived


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows of the trained features: the input's own, or the cells of its polygons."""

    table: pd.DataFrame
    columns: dict[str, Column]
    """The fields, then the layers' variables, and then the derived ones."""
    target: Target
    measured: Measured
    weights: np.ndarray | None
    groups: np.ndarray | None
    polygon_rows: np.ndarray | None
    layers: list[Layer]
    """The inputs' own, with the rule for zeros that these rows bear out."""
    grid: Grid | None
    """The cells that polygons became, if they have an extent."""
    doubts: list[str]

    @property
    def usable(self) -> np.ndarray:
        return self.target.known & ~self.measured.skipped


def take_sample(inputs: Inputs, threads: int) -> Sample:
    """Turn polygons into cells where that is wanted, and measure the layers at every row."""
    table, target, columns = inputs.features.frame, inputs.target, dict(inputs.choice.fields)
    weights, groups, owners = _weights(inputs), _groups(inputs), None
    grid, doubts, operands = None, list[str](), inputs.operands
    if wants_cells(inputs):
        table, owners, grid, doubts = as_cells(inputs)
        columns = {name: column.rows(owners) for name, column in columns.items()}
        operands = {name: column.rows(owners) for name, column in operands.items()}
        target, weights = target.rows(owners), None if weights is None else weights[owners]
        groups = owners if groups is None else groups[owners]
    fields, nodata = [column.values for column in columns.values()], inputs.options.nodata
    layers, measured = measure_settling_zeros(
        inputs.layers, table, target.known, nodata, threads, fields
    )
    derivation, given = inputs.derivation, {name: each.values for name, each in operands.items()}
    doubts += _raster_doubts(layers, measured, (*inputs.options.numeric, *derivation.hidden))
    measured = with_derived(measured, derivation, layers, table, nodata, threads, fields, given)
    codes = derivation.categorical_with(layers)
    for name, found in measured.columns.items():
        values, origin = pd.Series(found, name=name, copy=False), inputs.features.origin
        columns[name] = (
            Column(Kind.CATEGORY, values) if name in codes else infer_column(values, origin)
        )
    doubts += derived_doubts(derivation, layers, columns, target)
    sample = Sample(table, columns, target, measured, weights, groups, owners, layers, grid, doubts)
    _check_losses(sample, inputs)
    for doubt in doubts:
        warnings.warn(doubt, WealdWarning, stacklevel=2)
    return sample


def _raster_doubts(layers: list[Layer], measured: Measured, numeric: tuple[str, ...]) -> list[str]:
    if not any(layer.grid for layer in layers):
        return []
    from weald.variables.untagged import fill_doubts, palette_hints

    rasters = [name for layer in layers if layer.grid for name in layer.variables]
    met = {
        name: pd.Series(measured.columns[name]).to_numpy(float, na_value=np.nan) for name in rasters
    }
    return fill_doubts(layers, met) + palette_hints(layers, numeric)


def _weights(inputs: Inputs) -> np.ndarray | None:
    name, features = inputs.options.weight, inputs.features
    if name is None:
        return None
    given = as_floats(as_numbers(features.frame[name], features.origin))
    weights, what = np.where(inputs.target.known, given, 0), f"the weight {name!r}"
    return read_weights(weights, len(weights), what, features.origin)


def _groups(inputs: Inputs) -> np.ndarray | None:
    name, features = inputs.validation.group, inputs.features
    if name is None:
        return None
    if name == inputs.target_name and inputs.target.classes:
        raise WealdError(
            f"{name!r} is the target, so it cannot be --group as well: no class could be both "
            "learnt and tested. Give the column that names each row's plot, site or polygon."
        )
    groups = pd.factorize(features.frame[name])[0]
    refuse_rows(inputs.target.known & (groups < 0), f"the group {name!r} is blank", features.origin)
    return groups


def _check_losses(sample: Sample, inputs: Inputs) -> None:
    """Stop where skipping loses a whole class, or everything."""
    target, measured, usable = sample.target, sample.measured, sample.usable
    lost_rows, lost = target.known & ~usable, "every row"
    if not lost_rows.any():
        return
    if usable.any():
        if target.task != "classification":
            return
        lost_rows &= ~np.isin(target.values[:, 0], target.values[usable, 0])
        classes = np.unique(target.rows(lost_rows).labels).tolist()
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
