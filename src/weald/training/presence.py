"""What `--presence` asks of the data and of the other options."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from weald.data.features import Features
from weald.errors import WealdError
from weald.options.table import Choosing, Settings, ValidationOptions, VariableOptions
from weald.variables.measuring import require_locations

PRESENCE = "PRESENCE"
"""The column of the trained features that is 1 for a presence, and 0 for the background."""
TARGET = "suitability"

# A tree sees few rows, so it takes many trees to use the background, and each is cheap.
_TREES = 500
_STATUS_COLUMNS = ("presence", "present", "pa", "occurrencestatus")
_ABSENT = ("0", "0.0", "false", "no", "absent", "absence")


def check_presence(
    target: Any,
    options: VariableOptions,
    validation: ValidationOptions,
    forest: Mapping[str, Any],
    choosing: Choosing,
) -> None:
    if not options.presence:
        if target is None:
            raise WealdError(
                "Say which column to predict with --target COLUMN. If the rows are only places "
                "where something was found, give --presence."
            )
        if options.background is not None:
            raise WealdError("--background is for --presence. Give both, or leave it out.")
        return
    no_columns = "the background has no columns"
    balanced = "it is a forest whose trees get as many presences as background points"
    by_error = "that judges by errors, and the background holds no true absences"
    refusals = {
        "--target": (target, "every row is a presence"),
        "--task": (options.task, "it predicts a suitability"),
        "--positive": (validation.positive, "it predicts a suitability"),
        "--threshold": (validation.threshold, "it predicts a suitability"),
        "--transform": (forest.get("transform"), "it predicts a suitability"),
        "--polygons": (options.polygons, "it learns from points"),
        "--field": (options.fields or None, no_columns),
        "--all-fields": (options.all_fields or None, no_columns),
        "--weight": (options.weight, no_columns),
        "--group": (validation.group, no_columns),
        "--time": (validation.time, no_columns),
        "a column of --folds": (validation.fold_column, no_columns),
        "--class-weight": (forest.get("class_weight"), balanced),
        "--row-sampling stratified": (forest.get("row_sampling") == "stratified" or None, balanced),
        "--tune": (choosing.tune or None, by_error),
        "--select": (choosing.select or None, by_error),
        "--model": (forest.get("model", Settings.model) != "forest" or None, balanced),
    }
    for flag, (given, reason) in refusals.items():
        if given is not None:
            raise WealdError(f"--presence cannot take {flag}, as {reason}. Leave that out.")


def forest_settings(given: Mapping[str, Any], of_either: int = 0) -> Settings:
    """The down-sampled forest of Valavi et al. (2021), with leaves that grow with its rows."""
    # Presences and background overlap everywhere, so pure leaves would mostly hold noise.
    defaults = {"n_trees": _TREES, "min_samples_leaf": max(1, math.isqrt(of_either // 2))}
    return Settings.for_task("classification", {**defaults, **given, "row_sampling": "balanced"})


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
