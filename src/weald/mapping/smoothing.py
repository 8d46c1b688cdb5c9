"""A map whose cells are the means of their neighbourhoods.

Each tile predicts the rim around itself too, and a cell's neighbours are added in one order. So
there are no seams, and the bits are the same for any tiles.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np

from weald.counts import Counts
from weald.data.rasters.raster import Window
from weald.data.rasters.styles import MapFile
from weald.mapping.job import Compute, MapJob
from weald.progress import Advance


@dataclass(frozen=True, kw_only=True)
class SmoothedJob(MapJob):
    """For the first output `compute` gives scores: the number, or each class's probability."""

    side: int
    scores_alone: Compute
    """The same without the extras, for the rim."""
    classify: Callable[[np.ndarray], np.ndarray] | None = None
    """From (cells, classes) scores to codes. None for numbers."""
    probabilities: int | None = None
    """The place of the output that gets the scores of classes."""

    @property
    def reach(self) -> int:
        return self.side // 2

    def images(
        self, window: Window, advance: Advance = lambda cells: None
    ) -> tuple[Iterator[np.ndarray], Counts]:
        images, counts = self._plain(outputs=[self._scores, *self.outputs[1:]]).images(
            window, advance
        )
        scores = next(images)
        if counts.predicted:
            self._smooth(scores, window, advance)
        extras = (
            scores if place == self.probabilities else image
            for place, image in enumerate(images, 1)
        )
        return chain([self._first_image(scores)], extras), counts

    @property
    def _scores(self) -> MapFile:
        first = self.outputs[0]
        return MapFile(first.path, tuple(first.classes.values())) if first.classes else first

    def _planes(self) -> int:
        return super()._planes() + len(self._scores.bands)

    def _plain(self, **changes: Any) -> MapJob:
        return replace(MapJob(*(getattr(self, item.name) for item in fields(MapJob))), **changes)

    def _smooth(self, scores: np.ndarray, window: Window, advance: Advance) -> None:
        """In place. Cells without a prediction stay so, and count in no mean."""
        (row, column, height, width), reach = window, self.reach
        corner, wider = (row - reach, column - reach), width + 2 * reach
        padded = np.full((len(scores), height + 2 * reach, wider), np.nan, scores.dtype)
        padded[:, *window.slices(corner)] = scores
        rim = [
            Window(*corner, reach, wider),
            Window(row, column - reach, height, reach),
            Window(row, column + width, height, reach),
            Window(row + height, column - reach, reach, wider),
        ]
        job = self._plain(outputs=[self._scores], compute=self.scores_alone)
        for strip in filter(None, map(self.grid.clipped, rim)):
            # Advancing by nothing still lets the run be stopped.
            padded[:, *strip.slices(corner)] = next(job.images(strip, lambda _: advance(0))[0])
        is_known = ~np.isnan(padded[0])
        neighbours = _square_sums(is_known.astype(np.float64), self.side)
        neighbours[~is_known[window.slices(corner)]] = np.nan
        for smoothed, plane in zip(scores, padded, strict=True):
            sums = _square_sums(np.where(is_known, plane, np.float64(0)), self.side)
            np.divide(sums, neighbours, out=smoothed)

    def _first_image(self, scores: np.ndarray) -> np.ndarray:
        if self.classify is None:
            return scores
        first = self.outputs[0]
        image = self.classify(scores.reshape(len(scores), -1).T).astype(first.dtype)
        image[np.isnan(scores[0]).ravel()] = first.nodata
        return image.reshape(1, *scores.shape[1:])


def _square_sums(cells: np.ndarray, side: int) -> np.ndarray:
    """A running sum would be quicker, but its rounding depends on where it starts."""
    height, width = (size - side + 1 for size in cells.shape)
    down = reduce(np.add, (cells[row : row + height] for row in range(side)))
    return reduce(np.add, (down[:, column : column + width] for column in range(side)))
