"""Find the polygon that holds each point."""

import numpy as np
import shapely

from weald.engine.jit import inline, kernel
from weald.variables.geometry.box_tree import build_tree
from weald.variables.geometry.locations import Points
from weald.variables.geometry.ragged import expand, offsets_of
from weald.variables.geometry.shapes import edges_of, longitude_shifts, simple_parts, total_bounds


class PolygonIndex:
    """A tree of the polygons' boxes, with each polygon's edges filed in horizontal strips.

    Unlike shapely's prepared geometries it serves many threads, and needs no object for a point.
    """

    def __init__(self, geometries: np.ndarray, crs: str | None) -> None:
        parts, owners = simple_parts(geometries)
        is_polygon = shapely.get_dimensions(parts) == 2
        parts, self._owners = parts[is_polygon], owners[is_polygon]
        self.crs, self.bounds = crs, total_bounds(parts)
        if len(parts):
            self._boxes = shapely.bounds(parts)
            self._tree = build_tree(self._boxes[:, :2], self._boxes[:, 2:])
            self._file_edges(parts)

    def __len__(self) -> int:
        return len(self._owners)

    def _file_edges(self, parts: np.ndarray) -> None:
        starts, ends, part = edges_of(parts)
        bottom, height = self._boxes[:, 1], self._boxes[:, 3] - self._boxes[:, 1]
        lows, highs = np.minimum(starts, ends)[:, 1], np.maximum(starts, ends)[:, 1]
        # With strips as high as the mean edge, an edge is filed twice on average, even in a comb.
        self._strips_per_unit = np.bincount(part) / np.bincount(part, highs - lows)
        counts = (height * self._strips_per_unit).astype(int) + 1
        self._first_strip = np.cumsum(counts) - counts
        first, last = (
            ((y - bottom[part]) * self._strips_per_unit[part]).astype(int) for y in (lows, highs)
        )
        edge, step = expand(last - first + 1)
        strips = (self._first_strip[part] + first)[edge] + step
        self._edges = np.hstack([starts, ends])[edge[np.argsort(strips)]]
        self._offsets = offsets_of(strips, counts.sum())

    def holders(self, points: Points) -> np.ndarray:
        """The index of the first geometry that holds or touches each point, or -1."""
        none = np.iinfo(np.int64).max
        found = np.full(len(points), none)
        if len(self):
            x, y = points.coordinates(self.crs)
            west, east = np.fmin.reduce(x, initial=np.inf), np.fmax.reduce(x, initial=-np.inf)
            strips = self._strips_per_unit, self._first_strip, self._offsets, self._edges
            for shift in longitude_shifts((west, None, east), self.bounds, self.crs):
                _find(*self._tree, self._boxes, self._owners, *strips, x + shift, y.copy(), found)
        found[found == none] = -1
        return found


@kernel
def _find(
    tree: np.ndarray,
    items: np.ndarray,
    boxes: np.ndarray,
    owners: np.ndarray,
    strips_per_unit: np.ndarray,
    first_strip: np.ndarray,
    offsets: np.ndarray,
    edges: np.ndarray,
    xs: np.ndarray,
    ys: np.ndarray,
    found: np.ndarray,
) -> None:
    """Lower `found` to the owner of each polygon that holds the point."""
    leaves, per_leaf = items.shape
    for point in range(len(xs)):
        x, y, node = xs[point], ys[point], 1
        while node:
            if tree[node, 0, 0] <= x <= tree[node, 1, 0] and (
                tree[node, 0, 1] <= y <= tree[node, 1, 1]
            ):
                if node < leaves:
                    node *= 2
                    continue
                for slot in range(per_leaf):
                    part = items[node - leaves, slot]
                    if (
                        boxes[part, 0] <= x <= boxes[part, 2]
                        and boxes[part, 1] <= y <= boxes[part, 3]
                        and owners[part] < found[point]
                    ):
                        height = y - boxes[part, 1]
                        strip = first_strip[part] + int(height * strips_per_unit[part])
                        if _encloses(edges, offsets[strip], offsets[strip + 1], x, y):
                            found[point] = owners[part]
            while node & 1:  # Climb to the next right-hand sibling. Past the root, node is 0.
                node >>= 1
            node += node > 0


@inline
def _encloses(edges: np.ndarray, start: int, stop: int, x: float, y: float) -> bool:
    """Whether the point is on an edge, or a ray from it crosses an odd number of them."""
    inside = False
    for edge in range(start, stop):
        x0, y0 = edges[edge, 0] - x, edges[edge, 1] - y
        x1, y1 = edges[edge, 2] - x, edges[edge, 3] - y
        side = x0 * y1 - x1 * y0
        if side == 0 and x0 * x1 <= 0 and y0 * y1 <= 0:
            return True
        inside ^= ((y0 > 0) != (y1 > 0)) & ((side > 0) == (y1 > 0))
    return inside
