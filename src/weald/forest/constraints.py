"""The settings that refer to columns, resolved against a schema."""

import numpy as np

from weald.errors import WealdError
from weald.options.table import Settings
from weald.schema.encoding import Schema, place_of


def column_constraints(settings: Settings, schema: Schema) -> tuple[int, np.ndarray]:
    """The column that every root splits on, or -1; and each column's monotonic direction."""
    root = settings.root_feature
    root_column = -1 if root is None else place_of(root, schema.names, "--root-feature")
    return root_column, _directions(settings, schema)


def _directions(settings: Settings, schema: Schema) -> np.ndarray:
    if settings.monotonic_cst is None:
        return _named_directions(settings, schema)
    given = settings.monotonic_cst
    if given and all(isinstance(each, tuple) for each in given):  # The items of a dict.
        by_place = {place_of(name, schema.names, "monotonic_cst"): way for name, way in given}
        given = tuple(by_place.get(place, 0) for place in range(len(schema.names)))
    directions = np.array(given)
    if directions.shape != (len(schema.names),):
        raise WealdError(
            f"monotonic_cst has shape {directions.size} but the input data X has "
            f"{len(schema.names)} features."
        )
    if not np.isin(directions, (-1, 0, 1)).all():
        raise WealdError(
            "monotonic_cst must be None or an array-like of -1, 0 or 1, "
            f"but got {np.unique(directions)}."
        )
    if (constrained := np.flatnonzero(directions * schema.levels)).size:
        raise WealdError(
            f"monotonic_cst constrains {schema.names[constrained[0]]!r}, whose categories have "
            "no order. Give it as a number, or set its constraint to 0."
        )
    return directions.astype(np.int32)


def _named_directions(settings: Settings, schema: Schema) -> np.ndarray:
    directions = np.zeros(len(schema.names), np.int32)
    for name, direction in settings.monotone:
        column = place_of(name, schema.names, "--monotone")
        if schema.levels[column]:
            raise WealdError(
                f"--monotone gives {name!r}, whose categories have no order. "
                "Code it as a number, or leave it free."
            )
        directions[column] = 1 if direction == "up" else -1
    return directions if settings.monotone_class else -directions
