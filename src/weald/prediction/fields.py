"""A variable's values from a column of the data or from `--set`, checked against training."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import pandas as pd

from weald.data.features import Features
from weald.data.markers import Markers
from weald.errors import WealdError, listed
from weald.model.trained_model import TrainedModel
from weald.schema.columns import ARRAYS, TIME_OF_DAY
from weald.schema.encoding import Schema
from weald.schema.numbers import as_floats, as_numbers, holds_dates, refuse_infinity
from weald.variables.marked_columns import blanked


def field_columns(
    schema: Schema,
    fields: Mapping[str, str],
    batch: Features,
    markers: Mapping[str, Markers],
    marked: Counter[str],
) -> dict[str, Any]:
    """The batch's column for each of `fields` in the schema. Markers are blanked and counted."""
    columns = {}
    for name, column in fields.items():
        if name not in schema.columns:
            continue
        try:
            values = batch.frame[batch.spelling(column)]
        except WealdError as error:
            raise WealdError(
                f"{error.text} The model needs {name!r}: name its column with "
                f"--match {name}=COLUMN, or give it a value with --set {name}=VALUE."
            ) from None
        if schema.holds_numbers(name):
            values = as_numbers(values, batch.origin, schema.notation_of(name))
            _check_dates(schema, name, values, f"column {values.name!r} of {batch.origin.source}")
            refuse_infinity(values, batch.origin)
            values = blanked(values, column, markers[name], marked)
        columns[name] = values
    return columns


def constant_columns(model: TrainedModel, constants: Mapping[str, Any]) -> dict[str, pd.Series]:
    """Each `--set` value as a column of one row. A raster's class may be given by its name."""
    ours, theirs = model.forest.schema, model.formulas.schema
    return {
        name: _constant(model, ours if name in ours.columns else theirs, name, value)
        for name, value in constants.items()
    }


def constant_operands(model: TrainedModel, constants: Mapping[str, Any]) -> dict[str, float]:
    """The `--set` values that the model's expressions can use, as the floats that they work on."""
    schema = model.formulas.schema
    return {
        name: float(as_floats(_constant(model, schema, name, value))[0])
        for name, value in constants.items()
        if name in schema.columns
    }


def _constant(model: TrainedModel, schema: Schema, name: str, value: Any) -> pd.Series:
    codes = {label: code for code, label in model.class_names.get(name, {}).items()}
    column, index = pd.Series([codes.get(str(value), value)], name=name), schema.names.index(name)
    if schema.holds_numbers(name):
        try:
            column = as_numbers(column, ARRAYS, schema.notation_of(name))
        except WealdError:
            raise WealdError(f"--set {name!r} needs a number, not {value!r}.") from None
        _check_dates(schema, name, column, "--set")
    elif schema.encode_column(index, column)[1] is not None:
        raise WealdError(
            f"--set {name}={value} is no category that training saw. "
            f"Choose from {listed(schema.categories[index] or ())}."
        )
    return column


def _check_dates(schema: Schema, name: str, numbers: pd.Series, where: str) -> None:
    """Refuse numbers, dates or times of day for a variable that was trained on another of them."""
    if schema.notation_of(name) == TIME_OF_DAY and numbers.dtype.kind != "m" and numbers.count():
        raise WealdError(
            f"{name!r} held times of day in training, but {where} does not. Write them as in 07:15."
        )
    if schema.dates is None or holds_dates(numbers) == (name in schema.dates):
        return
    if numbers.count():
        trained, found = ("numbers", "dates") if holds_dates(numbers) else ("dates", "numbers")
        raise WealdError(
            f"{name!r} held {trained} in training, but {where} gives {found}. Give it {trained}."
        )
