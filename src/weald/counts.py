"""What became of the rows or cells of a prediction. The counts of its parts add up."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np


class SeenRanges(NamedTuple):
    """For each numeric variable: its extremes, and the rows outside its range in training."""

    lowest: np.ndarray
    highest: np.ndarray
    outside: np.ndarray

    def merged(self, other: "SeenRanges") -> "SeenRanges":
        lowest, highest = np.fmin(self.lowest, other.lowest), np.fmax(self.highest, other.highest)
        return SeenRanges(lowest, highest, self.outside + other.outside)


@dataclass(eq=False, kw_only=True)
class Counts:
    """Of one batch, one tile or a whole prediction. `+=` adds a part to the whole."""

    total: int = 0
    predicted: int = 0
    masked: int = 0
    unlocated: int = 0
    gaps: Counter[str] = field(default_factory=Counter)
    """For each raster variable, how often it had no value."""
    new_categories: Counter[str] = field(default_factory=Counter)
    markers: Counter[str] = field(default_factory=Counter)
    """How often a column held a marker of a missing value, by `COLUMN=MARKER`."""
    layer_markers: dict[str, float] = field(default_factory=dict)
    """An untagged marker that was met, for each variable of a layer that had any."""
    not_applicable: int | None = None
    seen: SeenRanges | None = field(default=None, repr=False)

    @property
    def skipped(self) -> int:
        """Those left without a prediction, for lack of a raster's value or of a geometry."""
        return self.total - self.predicted - self.masked

    def __iadd__(self, part: "Counts") -> Self:
        self.total += part.total
        self.predicted += part.predicted
        self.masked += part.masked
        self.unlocated += part.unlocated
        self.gaps.update(part.gaps)
        self.new_categories.update(part.new_categories)
        self.markers.update(part.markers)
        self.layer_markers |= part.layer_markers
        if part.not_applicable is not None:
            self.not_applicable = (self.not_applicable or 0) + part.not_applicable
        if part.seen:
            self.seen = self.seen.merged(part.seen) if self.seen else part.seen
        return self

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"seen": self.seen and [values.tolist() for values in self.seen]}

    @staticmethod
    def from_json(entries: dict[str, Any]) -> "Counts":
        counts = Counts(**entries)
        counts.gaps, counts.new_categories = Counter(counts.gaps), Counter(counts.new_categories)
        counts.markers = Counter(counts.markers)
        counts.seen = SeenRanges(*map(np.array, counts.seen)) if counts.seen else None
        return counts
