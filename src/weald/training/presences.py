"""Read a table of the places where something was found, for `--presence`."""

from dataclasses import replace
from typing import Any

import numpy as np

from weald.data.features import Features
from weald.errors import WealdError
from weald.tasks.columns import PRESENCE
from weald.variables.measuring import require_locations

_STATUS_COLUMNS = ("presence", "present", "pa", "occurrencestatus")
_ABSENT = ("0", "0.0", "false", "no", "absent", "absence")


def as_presences(features: Features, source: Any) -> Features:
    """The points, a row for each, with the column `PRESENCE`."""
    import shapely

    table, where = features.frame, features.origin.source
    kinds = shapely.get_type_id(require_locations(table, source).to_numpy())
    if not np.isin(kinds, (-1, 0, 4)).all():
        raise WealdError(
            f"--presence needs points, and {where} has lines or polygons. Give their centroids, or "
            "points inside them."
        )
    for name in table.columns:
        is_status = str(name).casefold() in _STATUS_COLUMNS
        if is_status and table[name].astype(str).str.casefold().isin(_ABSENT).any():
            raise WealdError(
                f"--presence takes every row for a presence, but {name!r} in {where} marks some as "
                f"absent. Remove those rows, or give --target {name!r} in place of --presence."
            )
    if (kinds == 4).any():
        table = table.explode(ignore_index=True)
    same = [name for name in table.columns if str(name).upper() == PRESENCE]
    table = table.rename(columns={name: f"{name}_input" for name in same})
    return replace(features, frame=table.assign(**{PRESENCE: 1}))
