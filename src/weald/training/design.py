"""The user's own design of a study: its rows' weights, groups, folds and times, and its area."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from weald import limits
from weald.data.crs import check_declared, to_wkt
from weald.data.features import Features
from weald.data.frames import is_located
from weald.errors import WealdError
from weald.options.table import InputOptions, ValidationOptions
from weald.schema.numbers import as_floats, as_numbers, holds_dates, refuse_infinity
from weald.schema.row_checks import read_weights, refuse_rows
from weald.sources import describe_source, source_name
from weald.tasks import Target
from weald.variables.inputs import default_crs, overruling_crs


class Timeline(NamedTuple):
    column: str
    values: np.ndarray  # NaN where a row has no time.
    is_date: bool


@dataclass(frozen=True, eq=False)
class UserDesign:
    """The user's design. What was not given is None."""

    weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    folds: pd.Series | None = None
    """The column of folds. A row with a blank is always trained on."""
    times: Timeline | None = None
    area: Any = None
    """A GeoSeries of places spread over the prediction area."""
    files: tuple[Path, ...] = ()

    def rows(self, chosen: Any) -> Self:
        folds = None if self.folds is None else self.folds.iloc[chosen].reset_index(drop=True)
        times = self.times and self.times._replace(values=self.times.values[chosen])
        weights, groups = (None if x is None else x[chosen] for x in (self.weights, self.groups))
        return replace(self, weights=weights, groups=groups, folds=folds, times=times)

    def check(self) -> None:
        """Refuse a design that could not both train and test on these rows."""
        if self.folds is not None:
            what, count = f"folds in {self.folds.name!r}", self.folds.nunique()
            limits.refuse_above(limits.MAX_FOLDS, count, what, "Give it as --group instead.")
            if self.folds.nunique(dropna=False) < 2:
                raise WealdError(
                    f"--folds {self.folds.name!r} has one value in all the rows that can be "
                    "trained on. Give a column with two or more."
                )
        if self.times and pd.Series(self.times.values).nunique() < 2:
            raise WealdError(
                f"--time {self.times.column!r} has no earlier and later rows that can be trained "
                "on. Give a column with two or more times."
            )

    def notes(self, groups: np.ndarray | None, noun: str) -> list[str]:
        counts = {}
        if self.times:
            what = f"Left out of the forward test, as {self.times.column!r} is blank"
            counts[what] = np.isnan(self.times.values)
        if self.folds is not None:
            counts[f"Never tested, as {self.folds.name!r} is blank"] = self.folds.isna().to_numpy()
        if self.folds is not None and groups is not None:
            folds = pd.Series(pd.factorize(self.folds)[0]).groupby(groups).transform("nunique")
            counts[f"In groups that the folds of {self.folds.name!r} divide"] = folds.to_numpy() > 1
        return [
            f"{what}: {np.count_nonzero(rows):,} of {len(rows):,} {noun}."
            for what, rows in counts.items()
            if rows.any()
        ]


def read_design(
    features: Features,
    target: Target,
    weight: str | None,
    options: ValidationOptions,
    reading: InputOptions,
) -> UserDesign:
    """Read the columns and the area that the options name, as the table spells them."""
    table, design = features.frame, UserDesign()
    if weight is not None:
        given = np.where(target.known, as_floats(as_numbers(table[weight], features.origin)), 0)
        weights = read_weights(given, len(given), f"the weight {weight!r}", features.origin)
        design = replace(design, weights=weights)
    if options.group is not None:
        groups, fault = pd.factorize(table[options.group])[0], f"the group {options.group!r}"
        refuse_rows(target.known & (groups < 0), f"{fault} is blank", features.origin)
        design = replace(design, groups=groups)
    if isinstance(options.folds, int) and options.holdout and not is_located(table):
        raise WealdError("--holdout and --folds each set the validation. Give one.")
    if options.fold_column is not None:
        design = replace(design, folds=table[options.fold_column])
    if options.time is not None:
        design = replace(design, times=_timeline(features, options.time))
    if options.area is not None:
        design = _with_area(design, features, options.area, reading)
    return design


def _timeline(features: Features, column: str) -> Timeline:
    try:
        numbers = as_numbers(features.frame[column], features.origin)
    except (WealdError, TypeError) as error:
        cause = error.text if isinstance(error, WealdError) else error
        raise WealdError(f"--time needs a column of dates or numbers. {cause}") from None
    refuse_infinity(numbers, features.origin)
    return Timeline(column, as_floats(numbers).astype(float), holds_dates(numbers))


def _with_area(
    design: UserDesign, features: Features, source: Any, reading: InputOptions
) -> UserDesign:
    from weald.mapping.masks import open_mask
    from weald.training.space.area import sample_mask

    where, label = describe_source(source), str(features.origin.source)
    if not is_located(features.frame):
        raise WealdError(
            f"{label} has no locations, and --area needs them. Name its coordinate columns with "
            "--xy X,Y, and their CRS with --crs."
        )
    mask = open_mask(source, default_crs(reading), overruling_crs(reading, source_name(source)))
    check_declared([(label, to_wkt(features.frame.crs)), (f"the area ({where})", mask.crs)])
    points = sample_mask(mask)
    if points is None:
        raise WealdError(
            f"No cell with a value other than 0 was found in {where}. Give --area polygons, or a "
            "raster that has values where predictions will be made."
        )
    return replace(design, area=points, files=mask.files)
