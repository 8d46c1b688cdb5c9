"""Partial dependence as a frame, with the values in the type that the user's column has."""

from typing import TYPE_CHECKING, Any

import numpy as np

from weald.errors import WealdError, listed
from weald.estimators.columns import EncodedTable
from weald.forest.dependence import mean_predictions, spread_values
from weald.forest.forest import Forest
from weald.schema import tables

if TYPE_CHECKING:
    import pandas as pd


def dependence_table(
    forest: Forest, given: EncodedTable, feature: Any, values: Any, count: int, threads: int | None
) -> "pd.DataFrame":
    """The mean predictions with one column set to each of `values`, or to `count` of its own."""
    import pandas as pd

    schema, variables = forest.schema, given.variables(feature, "feature")
    name = schema.names[variable := variables[0]]
    if len(variables) > 1:
        raise WealdError(f"{feature!r} holds vectors. Give one position, such as {name!r}.")
    if not (isinstance(count, int | np.integer) and count >= 2):
        raise WealdError(f"grid_resolution must be a whole number from 2, not {count!r}.")
    if values is None:
        cells, grid = _own_values(given, variable, count)
    else:
        cells = pd.Series(values, name=name).reset_index(drop=True)
        grid, is_new = schema.encode_column(variable, cells)
        if is_new is not None:
            unknown = listed(cells[is_new].astype(str).tolist())
            raise WealdError(f"Training never saw {unknown} in {name!r}. Leave that out of values.")
    means = mean_predictions(forest, given.matrix, variable, grid, threads)
    return pd.DataFrame({"value": cells} | forest.task.columns(means))


def _own_values(given: EncodedTable, variable: int, count: int) -> "tuple[pd.Series, np.ndarray]":
    """Cells of the variable's column, with a blank last if it has any; and their numbers."""
    import pandas as pd

    schema, numbers = given.schema, tables.dense(given.matrix[:, [variable]])[:, 0]
    grid = spread_values(numbers, len(schema.categories[variable] or ()) or count)
    distinct, first_rows = np.unique(numbers, return_index=True)
    rows = first_rows[np.searchsorted(distinct, grid)]
    if np.isnan(distinct[-1]):
        grid, rows = np.append(grid, distinct[-1]), np.append(rows, -1)
    name = schema.names[variable]
    if name not in schema.columns or tables.is_sparse(given.matrix):
        return pd.Series(grid), grid
    cells = tables.columns_of(tables.as_frame(given.table, [given.places[name]]), [name])[name]
    return cells.reset_index(drop=True).reindex(rows).reset_index(drop=True), grid
