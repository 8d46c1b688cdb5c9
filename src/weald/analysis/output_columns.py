"""The columns that weald adds to a table."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

PREDICTED = "PREDICTED"
PRED_PROB = "PRED_PROB"
INTERVAL = ("PREDICTED_P05", "PREDICTED_P95")
APPLICABLE = "APPLICABLE"
APPLICABILITY = ("DISSIMILARITY", APPLICABLE)
DRIVER = "DRIVER"
PROBABILITY_PREFIX = "PROB_"
WHY_PREFIX = "WHY_"
TRAINED = "trained_features"
OOB_PREDICTED = "OOB_PREDICTED"
OOB_COUNT = "OOB_COUNT"
OOB_CONFIDENCE = "OOB_CONFIDENCE"
POLYGON_ROW = "POLYGON_ROW"

_KEPT = "_input"
_NULLABLE = {"b": "boolean", "i": "Int64", "u": "UInt64"}
_SHAPEFILE_NAME_LENGTH = 10
_DISTINCTIVE = (
    *(PREDICTED, PRED_PROB, *INTERVAL),
    *(TRAINED, OOB_PREDICTED, OOB_COUNT, OOB_CONFIDENCE, POLYGON_ROW),
)
_ORDINARY = (*APPLICABILITY, DRIVER)


def written_by_weald(columns: Iterable[str]) -> set[str]:
    """Those of `columns` that an earlier run added, also as kept or shortened since.

    Users have columns such as DRIVER or PROB_RAIN too, so these count only beside PREDICTED.
    """
    columns = list(columns)
    predicted = PREDICTED in columns
    names = _DISTINCTIVE + _ORDINARY if predicted else _DISTINCTIVE
    prefixes = (PREDICTED + "_", PROBABILITY_PREFIX, WHY_PREFIX) if predicted else ()
    whole = {*names, *(name[:_SHAPEFILE_NAME_LENGTH] for name in names)}
    starts = (*prefixes, *(name + _KEPT for name in names))
    return {column for column in columns if column in whole or column.startswith(starts)}


def is_reserved(name: str) -> bool:
    """Whether a layer of this name would collide with a column of results."""
    return name.upper() in {each.upper() for each in (*_DISTINCTIVE, *_ORDINARY)}


def spread(results: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    """Put `results` on the rows that the mask marks, with blanks on the others."""
    if rows.all():
        return results
    kinds = {name: dtype.kind for name, dtype in results.dtypes.items()}
    results = results.astype({name: _NULLABLE[k] for name, k in kinds.items() if k in _NULLABLE})
    return results.set_axis(np.flatnonzero(rows)).reindex(pd.RangeIndex(len(rows)))


def with_columns(table: pd.DataFrame, added: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, str]]:
    """Put `added` beside `table`, and return the new names of the columns that had to make way.

    Names are compared without letter case, as GeoPackages and shapefiles compare them.
    """
    claimed = {name.casefold() for name in added.columns}
    taken = claimed | {str(name).casefold() for name in table.columns}
    renamed = {}
    for name in table.columns:
        if str(name).casefold() in claimed:
            kept = name + _KEPT
            while kept.casefold() in taken:
                kept += _KEPT
            taken.add(kept.casefold())
            renamed[name] = kept
    geometry = getattr(table, "active_geometry_name", None)
    joined = pd.concat([table.rename(columns=renamed), added.set_axis(table.index)], axis=1)
    if geometry is not None:
        joined = joined.set_geometry(renamed.get(geometry, geometry))
    joined.attrs = table.attrs
    return joined, renamed
