"""Variables that a scenario holds at one value."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from weald.analysis.messages import listed
from weald.data.columns import as_numbers
from weald.errors import WealdError
from weald.forest.schema import Schema


def constant_columns(schema: Schema, constants: Mapping[str, Any]) -> dict[str, pd.Series]:
    """Check each value against its variable, and return it as a column of one row."""
    return {name: _column(schema, name, value) for name, value in constants.items()}


def _column(schema: Schema, name: str, value: Any) -> pd.Series:
    index = schema.names.index(name)
    column, levels = pd.Series([value], name=name), schema.categories[index]
    if levels is None:
        try:
            return as_numbers(column.to_frame(), name, "--set")
        except WealdError:
            raise WealdError(f"--set {name} needs a number, not {value!r}.") from None
    if column.notna().all() and np.isnan(schema.encode_column(index, column)).all():
        raise WealdError(
            f"--set {name}={value} is no category that training saw. Choose from {listed(levels)}."
        )
    return column
