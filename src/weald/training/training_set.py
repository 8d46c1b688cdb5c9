"""The data set that a model is fitted and tested on, and how a sample becomes one."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from weald.data.crs import to_wkt
from weald.data.frames import is_located
from weald.errors import WealdError, listed
from weald.model.records import DataFacts
from weald.schema.encoding import Schema
from weald.sources import is_path
from weald.tasks import outputs as output_columns
from weald.training.design import UserDesign
from weald.training.inputs import Inputs
from weald.training.polygon_cells import has_polygons
from weald.training.sample import Sample
from weald.variables.derived.derivation import VALID
from weald.variables.inputs import origins_of

if TYPE_CHECKING:
    from weald.training.space.places import Places


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The rows that can be trained on, encoded, and the words that describe them."""

    matrix: np.ndarray
    y: np.ndarray
    schema: Schema
    target: str
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    """Rows that share a value are held out together."""
    locations: np.ndarray | None = None
    """The x and y of each row, in `crs`; NaN where a row has no place."""
    crs: Any = None
    area: np.ndarray | None = None
    """Places spread over the prediction area, in `crs`. Without them the data's hull serves."""
    design: UserDesign = field(default_factory=UserDesign)
    is_presence: bool = False
    """Whether `y` is 1 for a presence, and 0 for a background point."""
    rows_are_polygons: bool = False
    row_noun: str = "rows"
    group_noun: str = "groups"
    source: str = ""
    origins: Mapping[str, str] = field(default_factory=dict)
    """Where each variable came from."""
    unused: Mapping[str, str] = field(default_factory=dict)
    """The columns that are no variables, with the reason."""
    notes: Sequence[str] = ()
    descriptions: Mapping[str, str] = field(default_factory=dict)
    class_names: Mapping[str, Mapping[int, str]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def units(self) -> np.ndarray:
        """For each row, the number of the unit that it is held out with: its group, or itself."""
        if self.groups is None:
            return np.arange(len(self))
        return pd.factorize(np.asarray(self.groups), use_na_sentinel=False)[0]

    @property
    def unit_count(self) -> int:
        return int(self.units.max()) + 1

    @cached_property
    def places(self) -> "Places | None":
        if self.locations is None:
            return None
        from weald.training.space.places import Places

        return Places.of(self.locations, self.crs, self.groups)

    @property
    def has_drawn_polygons(self) -> bool:
        """Whether it is cells of polygons, or labelled polygons over rasters."""
        as_cells = self.groups is not None and self.group_noun == "polygons"
        has_rasters = any(origin.startswith("raster") for origin in self.origins.values())
        return as_cells or self.row_noun == "cells" or (self.rows_are_polygons and has_rasters)

    def matrix_of(self, rows: np.ndarray) -> np.ndarray:
        """The rows that a mask selects, without a copy where that is all of them."""
        return self.matrix if rows.all() else self.matrix[rows]

    def only(self, columns: Collection[str]) -> Self:
        """Without the columns that `--select` dropped."""
        schema, places = self.schema.only(columns)
        dropped = [name for name in self.schema.columns if name not in schema.columns]
        unused = {**self.unused, **dict.fromkeys(dropped, "dropped by the selection")}
        origins = {name: self.origins[name] for name in schema.names if name in self.origins}
        return replace(
            self, matrix=self.matrix[:, places], schema=schema, origins=origins, unused=unused
        )

    def facts(self, trained: np.ndarray, strata: np.ndarray | None) -> DataFacts:
        levels = zip(self.schema.names, self.schema.categories, strict=True)
        return DataFacts(
            source=self.source,
            rows=len(self),
            trained_rows=trained.sum(),
            groups=None if self.groups is None else self.unit_count,
            row_noun=self.row_noun,
            group_noun=self.group_noun,
            class_rows=None if strata is None else np.bincount(strata).tolist(),
            weighted=self.weights is not None,
            categories={name: len(each) for name, each in levels if each is not None},
            origins=dict(self.origins),
            unused=dict(self.unused),
            notes=[*self.notes, *self.design.notes(self.groups, self.row_noun)],
            drawn_polygons=strata is not None and self.has_drawn_polygons,
            descriptions=dict(self.descriptions),
            class_names={
                name: {str(code): label for code, label in names.items()}
                for name, names in self.class_names.items()
            },
        )


def training_set(inputs: Inputs, sample: Sample, seed: int, threads: int) -> TrainingSet:
    usable = sample.usable
    rows: Any = slice(None) if usable.all() else usable
    if np.count_nonzero(usable) < 2:
        raise WealdError("Only one row can be trained on. A forest needs many; add more.")
    columns = {name: column.rows(rows) for name, column in sample.columns.items()}
    schema, matrix = Schema.of_columns(columns, origin=inputs.features.origin)
    located, as_cells = is_located(sample.table), sample.polygon_rows is not None
    by_polygon = inputs.validation.group in (None, output_columns.POLYGON_ROW)
    layer_origins = origins_of(inputs.layers, whole_paths=False) | inputs.formulas.origins()
    design = (inputs.design.rows(sample.polygon_rows) if as_cells else inputs.design).rows(rows)
    design.check()
    return TrainingSet(
        matrix=matrix,
        y=sample.target.rows(rows).labels,
        schema=schema,
        target=inputs.target_name,
        weights=None if sample.weights is None else sample.weights[rows],
        groups=None if sample.groups is None else sample.groups[rows],
        locations=_locations(sample.table)[rows] if located else None,
        crs=sample.table.crs if located else None,
        area=_prediction_area(replace(inputs, layers=sample.layers), sample.table, seed, threads),
        design=design,
        is_presence=inputs.options.presence,
        rows_are_polygons=located and has_polygons(sample.table.geometry),
        row_noun="cells" if as_cells else "rows",
        group_noun="polygons" if by_polygon else "groups",
        source=Path(inputs.source).name if is_path(inputs.source) else "a table in memory",
        origins={name: layer_origins.get(name, "field") for name in schema.names},
        unused=inputs.choice.unused,
        notes=[*inputs.notes, *_notes(inputs, sample), *sample.doubts],
        descriptions={k: v for layer in sample.layers for k, v in layer.descriptions.items()},
        class_names={k: v for layer in sample.layers for k, v in layer.class_names.items()},
    )


def _locations(table: pd.DataFrame) -> np.ndarray:
    import shapely

    places = table.geometry.to_numpy()
    if (shapely.get_type_id(places) > 0).any():
        places = shapely.point_on_surface(places)
    coordinates, rows = shapely.get_coordinates(places, return_index=True)
    locations = np.full((len(table), 2), np.nan)
    locations[rows] = coordinates
    return locations


def _prediction_area(
    inputs: Inputs, table: pd.DataFrame, seed: int, threads: int
) -> np.ndarray | None:
    # The background of a presence-only model is itself a sample of the area.
    if inputs.design.area is None and (inputs.options.presence or not inputs.layers):
        return None
    from weald.data.crs import reproject
    from weald.training.space.area import sample_area

    points = inputs.design.area
    if points is None:
        points = sample_area(
            inputs.layers, seed=seed, threads=threads, derivation=inputs.derivation
        )
    if points is None or points.empty:
        return None
    x, y = points.x.to_numpy(), points.y.to_numpy()
    area = np.column_stack(reproject(x, y, to_wkt(points.crs), to_wkt(table.crs)))
    return area[np.isfinite(area).all(axis=1)]


def _notes(inputs: Inputs, sample: Sample) -> list[str]:
    measured, as_cells = sample.measured, sample.polygon_rows is not None
    noun, total = "cells" if as_cells else "rows", len(sample.table)
    fate = "Skipped" if inputs.options.nodata == "skip" else "Kept, with missing values"
    invalid = measured.gaps.get(VALID, np.zeros(total, bool))
    empty = measured.skipped & ~invalid & (inputs.options.nodata != "skip")
    on_gaps = (
        np.logical_or.reduce([measured.unlocated, *measured.gaps.values()]) & ~empty & ~invalid
    )
    rasters = [name for name in measured.gap_counts() if name != VALID]
    counts = {
        f"Skipped, as not valid ({' and '.join(inputs.formulas.valid)})": invalid,
        f"{fate}, on nodata or off a raster ({listed(rasters, 6)})": (
            on_gaps & ~measured.unlocated
        ),
        f"{fate}, for lack of a geometry": measured.unlocated & ~empty & ~invalid,
        "Skipped, as every variable is missing": empty,
        "Predicted but not trained on, as the target is blank": (
            ~sample.target.known & ~measured.skipped
        ),
    }
    notes = [f"{len(inputs.features.frame):,} polygons became {total:,} cells."] if as_cells else []
    return notes + [
        f"{what}: {np.count_nonzero(rows):,} of {total:,} {noun}."
        for what, rows in counts.items()
        if rows.any()
    ]
