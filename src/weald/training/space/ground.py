"""Where the rows of a data set lie, and where its model is to predict."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from weald.options.table import FOLDS
from weald.training.space.folds import SpatialFolds, spatial_folds
from weald.training.space.places import Places

_DISTRICTS = 25, 100  # The fewest and the most.


@dataclass(frozen=True, eq=False)
class Ground:
    locations: np.ndarray  # The x and y of each row, in `crs`; NaN where a row has no place.
    crs: Any = None
    area: np.ndarray | None = None  # Places spread over the prediction area, or None for the hull.
    groups: np.ndarray | None = None
    threads: int = 1

    @cached_property
    def places(self) -> Places:
        return Places.of(self.locations, self.crs, self.groups)

    @cached_property
    def neighbourhoods(self) -> list[np.ndarray]:
        """Ways to number near rows alike: by district where the data is clustered, and by place."""
        places = self.places
        is_divisible = not places.are_scattered and places.unit_count >= FOLDS
        if not is_divisible or (clusters := self.folds().clusters) is None:
            return [places.units]
        districts = places.regions(int(np.clip(clusters, *_DISTRICTS)), np.random.default_rng(0))
        return [districts, places.units]

    def folds(self, count: int = FOLDS, seed: int = 0) -> SpatialFolds:
        where = {"crs": self.crs, "area": self.area, "groups": self.groups}
        return spatial_folds(self.locations, **where, count=count, seed=seed, threads=self.threads)
