"""Find ground that the reference points never reached, by probing the map at random places."""

import numpy as np

from weald.assessment.reference import Reference
from weald.errors import WealdError
from weald.tasks.columns import SAMPLE_ID
from weald.variables.geometry.earth import ground_positions
from weald.variables.geometry.locations import Points
from weald.variables.layers.raster import RasterLayer
from weald.wording import percent

REMEDY = "Draw points from all of the map with `weald sample`, or cut it to the sampled ground."

_PROBES = 1000
_FAR = 1.5  # Times the widest gap between a point and its nearest neighbour.
_FEW, _BY_CHANCE = 0.05, 8  # A random sample misses the ground of 8 points once in e^8 times.


def with_probes(layer: RasterLayer, reference: Reference) -> Points:
    """The reference points and then the probes, so that one reading of the map serves both."""
    crs = layer.grid.crs
    x, y = np.hstack([each.coordinates(crs) for each in (reference.points, _probes(layer))])
    return Points(x, y, crs)


def _probes(layer: RasterLayer) -> Points:
    rows, columns = np.random.default_rng(0).random((2, _PROBES))
    grid = layer.grid
    return Points(*grid.place(rows * grid.height, columns * grid.width), grid.crs)


def check_reach(
    layer: RasterLayer,
    reference: Reference,
    used: np.ndarray,
    probed: np.ndarray,
    weights: np.ndarray,
) -> list[str]:
    """Refuse a sample of weald's that leaves much of the map far from any point; warn of others.

    `probed` holds the map's values at the probes. `weights` are the shares of the map that the
    points stand for, and any rest is known to be left out. Others' points may come in clusters.
    """
    from scipy.spatial import KDTree

    def on_ground(points: Points, chosen: np.ndarray) -> np.ndarray:
        x, y = points.coordinates(layer.grid.crs)
        places = ground_positions(x[chosen], y[chosen], layer.grid.crs)
        return np.unique(places[np.isfinite(places).all(axis=1)], axis=0)

    points, places = on_ground(reference.points, used), on_ground(_probes(layer), ~np.isnan(probed))
    if len(points) < 2 or not len(places):
        return []
    tree = KDTree(points)
    is_far = tree.query(places)[0] > _FAR * tree.query(points, 2)[0][:, 1].max()
    allowed = _FEW + _BY_CHANCE * (weights @ weights + 1 / len(places)) + 1 - weights.sum()
    if is_far.mean() <= allowed:
        return []
    cause = f"About {percent(is_far.mean(), 0)} of the map lies far from every labelled point"
    if SAMPLE_ID in reference.table:
        raise WealdError(f"{cause}, so they are a sample of only a part of it. {REMEDY}")
    return [
        f"{cause}. Unless the points are clusters placed at random, the accuracy holds only for "
        f"the ground around them, and no area holds. {REMEDY}"
    ]
