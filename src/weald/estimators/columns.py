"""A user's table beside its encoding, with the variables of the columns that arguments name."""

from typing import Any

import numpy as np

from weald.schema import tables
from weald.schema.encoding import Schema, place_of


class EncodedTable:
    """The `table` that a user gave, and the `matrix` that a schema encoded from it."""

    def __init__(self, schema: Schema, X: Any, matrix: Any) -> None:
        self.schema, self.matrix = schema, matrix
        self.table, names = tables.as_table(X)
        order = names if names and schema.is_named else schema.columns
        self.places = {name: place for place, name in enumerate(order)}  # Of the table's columns.

    def variables(self, column: Any, argument: str) -> np.ndarray:
        """The variables of a column, given its name or place in training; or one of a vector's."""
        schema, columns = self.schema, list(self.schema.columns)
        if isinstance(column, str) and column not in schema.columns and column in schema.names:
            return np.array([schema.names.index(column)])
        span = schema.columns[columns[place_of(column, columns, argument)]]
        return np.arange(span.start, span.stop)
