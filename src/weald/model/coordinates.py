"""Find the variables that are coordinates, whose extremes are those of single places."""

import re
from collections.abc import Sequence

import numpy as np

COORDINATE_NAME = re.compile(
    r"(point_|utm_?)?[xy](_?coord)?|lon|long|lng|lat|(decimal)?(long|lat)itude|(east|north)ing",
    re.I,
)
_ROWS_COMPARED = 200


def coordinate_variables(
    names: Sequence[str], matrix: np.ndarray, locations: np.ndarray | None
) -> set[str]:
    """The variables that copy the rows' x or y, and any two or more named as coordinates are."""
    named = set(filter(COORDINATE_NAME.fullmatch, names))
    found = named if len(named) > 1 else set()
    if locations is None:
        return found
    rows = np.flatnonzero(np.isfinite(locations).all(axis=1))[:_ROWS_COMPARED]
    for axis in locations[rows].T if len(rows) else ():
        is_copy = np.isclose(matrix[rows], axis[:, None], rtol=1e-4).mean(axis=0) > 0.5
        found |= {names[column] for column in np.flatnonzero(is_copy).tolist()}
    return found
