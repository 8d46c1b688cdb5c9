"""The data set of a training run, which also knows where its rows are and where they came from."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from weald.forest.dataset import Dataset
from weald.model.records import DataFacts
from weald.training.design import UserDesign

if TYPE_CHECKING:
    from weald.training.space.ground import Ground

_FEWEST_SITES_PER_ROW = 0.9


@dataclass(frozen=True, eq=False)
class Study(Dataset):
    """The rows that can be trained on. A part of it is a plain `Dataset`."""

    name: str = "target"  # That of the target.
    ground: "Ground | None" = None
    sites: np.ndarray | None = None  # With a background, each row's cell, numbered as they appear.
    design: UserDesign = field(default_factory=UserDesign)
    rows_are_cells: bool = False
    rows_are_polygons: bool = False
    groups_are_polygons: bool = False
    has_copies: bool = False  # Whether the groups were joined to keep copied rows together.
    source: str = ""
    origins: Mapping[str, str] = field(default_factory=dict)  # Where each variable came from.
    of_rasters: Collection[str] = ()  # The variables that are a raster's own values.
    of_coordinates: Collection[str] = ()  # The variables that are derived from coordinates.
    unused: Mapping[str, str] = field(default_factory=dict)  # Why each other column is no variable.
    notes: Mapping[str, bool] = field(default_factory=dict)  # Whether each tells of lost rows.
    descriptions: Mapping[str, str] = field(default_factory=dict)
    class_names: Mapping[str, Mapping[int, str]] = field(default_factory=dict)

    @cached_property
    def units(self) -> np.ndarray:
        """For each row, the number of what it is tested with: its site, its group, or itself."""
        return super().units if self.sites is None else self.sites

    @property
    def bags_part_sites(self) -> bool:
        """Whether so many rows share sites that a tree knows those that it was not given."""
        return self.sites is not None and self.unit_count < _FEWEST_SITES_PER_ROW * len(self)

    @property
    def drawn(self) -> np.ndarray:
        return self.task.drawn(self.target.values)

    @property
    def group_noun(self) -> str:
        if self.has_copies and self.design.groups is None:
            return "sets of equal rows"
        return "polygons" if self.groups_are_polygons else "groups"

    @property
    def has_drawn_polygons(self) -> bool:
        """Whether it is cells of polygons, or labelled polygons over rasters."""
        as_cells = self.rows_are_cells or (
            self.design.groups is not None and self.groups_are_polygons
        )
        has_rasters = any(name in self.of_rasters for name in self.schema.names)
        return as_cells or (self.rows_are_polygons and has_rasters)

    def only(self, columns: Collection[str]) -> Self:
        """The same rows without the columns that `--select` dropped."""
        kept = super().only(columns)
        dropped = [name for name in self.schema.columns if name not in kept.schema.columns]
        unused = {**self.unused, **dict.fromkeys(dropped, "dropped by the selection")}
        origins = {name: self.origins[name] for name in kept.schema.names if name in self.origins}
        return replace(kept, origins=origins, unused=unused)

    def facts(self, trained: np.ndarray) -> DataFacts:
        levels = zip(self.schema.names, self.schema.categories, strict=True)
        strata, noun = self.target.strata, "cells" if self.rows_are_cells else "rows"
        return DataFacts(
            source=self.source,
            rows=len(self),
            trained_rows=trained.sum(),
            groups=None if self.groups is None else self.unit_count,
            row_noun=noun,
            group_noun=self.group_noun,
            class_rows=None if strata is None else np.bincount(strata).tolist(),
            weighted=self.weights is not None,
            categories={name: len(each) for name, each in levels if each is not None},
            origins=dict(self.origins),
            unused=dict(self.unused),
            notes=[*self.notes, *self.design.notes(self.groups, noun)],
            drawn_polygons=self.task.holds_for_cells and self.has_drawn_polygons,
            descriptions=dict(self.descriptions),
            class_names={
                name: {str(code): label for code, label in names.items()}
                for name, names in self.class_names.items()
            },
        )
