"""Measure layers at features, beside rasterio, GeoPandas and exactextract.

Each time runs from the layer's file and features in memory to one value for each feature.
"""

import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import rasterio
import shapely
from exactextract import exact_extract

from benchmarks.landscape import BLOCK, CELL, CRS, TRANSFORM, write_image
from benchmarks.tables import DATA
from benchmarks.timing import best_time, header, row
from weald.variables.layers import Recipe, open_layer
from weald.variables.measuring import extract

POINTS = 1_000_000
SIDE = 4096

_COASTLINE = DATA / "spatial" / "california_housing" / "ne_50m_coastline.json"
_CALIFORNIA = (-124.5, 32.5), (-114.0, 42.0)
_LOCAL_PLANE = "+proj=aeqd +lat_0=37 +lon_0=-119 +datum=WGS84"
_LEAST_AGREEMENT = 0.999


@dataclass(frozen=True)
class Peer:
    """A slow one is timed on the first `share` of the features, and its time is scaled."""

    name: str
    measure: Callable[[gpd.GeoSeries], np.ndarray]
    share: float = 1.0


@dataclass(frozen=True)
class Case:
    name: str
    layer: Recipe
    features: gpd.GeoSeries
    peers: list[Peer]
    tolerance: tuple[float, float] = (1e-5, 0)  # Relative, and absolute.


def run(options: Namespace) -> None:
    pyproj.network.set_network_enabled(False)
    header("Task", "Peer", "Peer timed on", "weald, s", "Peer, s", "Times the peer", "Equal values")
    with tempfile.TemporaryDirectory() as folder:
        for group in (sampling, distances, summaries, overlay):
            if options.only in group.__name__:
                for case in group(Path(folder), options.threads):
                    _compare(case, options.threads)


def sampling(folder: Path, threads: int) -> Iterator[Case]:
    image = write_image(folder, SIDE)

    def one_by_one(points: gpd.GeoSeries) -> np.ndarray:
        with rasterio.open(image, num_threads=threads) as raster:
            found = np.array(list(raster.sample(zip(points.x, points.y, strict=True))))
            return np.where(found == raster.nodata, np.nan, found)

    def all_at_once(points: gpd.GeoSeries) -> np.ndarray:
        with rasterio.open(image, num_threads=threads) as raster:
            columns, rows = ~raster.transform * shapely.get_coordinates(points).T
            found = raster.read()[:, rows.astype(int), columns.astype(int)].T
            return np.where(found == raster.nodata, np.nan, found)

    # weald interpolates and the peers do not, so only at the cells' centres can they agree.
    x, y = TRANSFORM * (np.random.default_rng(0).integers(SIDE, size=(2, POINTS)) + 0.5)
    # The first share is the top row of blocks, so that decoding scales with the points.
    order = np.argsort(y < TRANSFORM.f - BLOCK * CELL, kind="stable")
    peers = [
        Peer("rasterio's sample()", one_by_one, BLOCK / SIDE),
        Peer("reading it whole, with no interpolation", all_at_once),
    ]
    points = gpd.GeoSeries.from_xy(x[order], y[order], crs=CRS)
    yield Case(f"sampling {POINTS:,} points", Recipe("raster", "image", str(image)), points, peers)


def distances(folder: Path, threads: int) -> Iterator[Case]:
    def nearest(points: gpd.GeoSeries, as_segments: bool) -> np.ndarray:
        coast = gpd.read_file(_COASTLINE, columns=[]).to_crs(_LOCAL_PLANE)
        coast = _segments(coast) if as_segments else coast

        def join(part: gpd.GeoDataFrame) -> pd.Series:
            return part.to_crs(_LOCAL_PLANE).sjoin_nearest(coast, distance_col="metres")["metres"]

        return _in_threads(join, points, threads)

    places = np.random.default_rng(0).uniform(*_CALIFORNIA, (POINTS, 2))
    peers = [
        Peer("sjoin_nearest", partial(nearest, as_segments=False), 0.05),
        Peer("sjoin_nearest, on the lines' segments", partial(nearest, as_segments=True), 0.25),
    ]
    yield Case(
        f"distances from {POINTS:,} points to the coastline",
        Recipe("distance", "coast", str(_COASTLINE)),
        gpd.GeoSeries.from_xy(*places.T, crs=4326),
        peers,
        tolerance=(0.01, 50),  # weald measures on the ground, and the peer on a plane.
    )


def summaries(folder: Path, threads: int) -> Iterator[Case]:
    image = write_image(folder, SIDE)

    def means(polygons: gpd.GeoSeries, strategy: str) -> np.ndarray:
        with rasterio.open(image, num_threads=threads) as raster:
            frame = polygons.to_frame("geometry")
            return exact_extract(raster, frame, "mean", output="pandas", strategy=strategy).values

    peers = [
        Peer(f"exactextract, {strategy}, one thread", partial(means, strategy=strategy))
        for strategy in ("feature-sequential", "raster-sequential")
    ]
    layer = Recipe("raster", "image", str(image))
    for count in (100, 10_000):
        yield Case(f"means in {count:,} polygons", layer, _parcels(count), peers)


def overlay(folder: Path, threads: int) -> Iterator[Case]:
    path, count = folder / "parcels.gpkg", 10_000
    gpd.GeoDataFrame({"zone": np.arange(count)}, geometry=_parcels(count)).to_file(path)

    def holders(points: gpd.GeoSeries, predicate: str) -> np.ndarray:
        parcels = gpd.read_file(path)
        return _in_threads(
            lambda part: part.sjoin(parcels, "left", predicate)["zone"], points, threads
        )

    yield Case(
        f"overlay of {POINTS:,} points on {count:,} polygons",
        Recipe("overlay", "zone", str(path), field="zone"),
        gpd.GeoSeries.from_xy(*_scatter(POINTS), crs=CRS),
        [Peer("sjoin", partial(holders, predicate="within"))],
    )


def _compare(case: Case, threads: int) -> None:
    def measure(features: gpd.GeoSeries) -> list[np.ndarray]:
        return list(extract([open_layer(case.layer)], features, threads).columns.values())

    measure(case.features[:10])  # Compiles.
    seconds, columns = best_time(partial(measure, case.features))
    for peer in case.peers:
        part = case.features[: round(peer.share * len(case.features))]
        theirs, found = best_time(partial(peer.measure, part))
        theirs /= peer.share
        ours = np.column_stack(columns)[: len(part)]
        equal = np.isclose(ours, found.reshape(ours.shape), *case.tolerance, equal_nan=True).mean()
        timed = "all" if peer.share == 1 else f"{peer.share:.1%}, scaled"
        row(case.name, peer.name, timed, seconds, theirs, theirs / seconds, f"{equal:.4f}")
        if equal < _LEAST_AGREEMENT:
            raise SystemExit(f"weald and {peer.name} did not find the same values.")


def _in_threads(
    join: Callable[[gpd.GeoDataFrame], pd.Series], points: gpd.GeoSeries, threads: int
) -> np.ndarray:
    """GEOS releases the interpreter's lock. Of tied matches, the first is kept."""
    frame, size = points.to_frame("geometry"), -(-len(points) // threads)
    with ThreadPoolExecutor(threads) as pool:
        parts = (frame[start : start + size] for start in range(0, len(frame), size))
        found = pd.concat(pool.map(join, parts))
    return found[~found.index.duplicated()].reindex(points.index).to_numpy(float)


def _segments(lines: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    corners, owners = shapely.get_coordinates(lines.geometry.explode(), return_index=True)
    ends = np.stack([corners[:-1], corners[1:]], axis=1)[owners[:-1] == owners[1:]]
    return gpd.GeoDataFrame(geometry=shapely.linestrings(ends), crs=lines.crs)


def _scatter(count: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Places all over the image."""
    return TRANSFORM * np.random.default_rng(seed).uniform(0, SIDE, (2, count))


def _parcels(count: int) -> gpd.GeoSeries:
    """Polygons that nearly fill the image, with rounded corners of many vertices."""
    box = shapely.box(*TRANSFORM * (0, SIDE), *TRANSFORM * (SIDE, 0))
    seeds = shapely.multipoints(np.column_stack(_scatter(count, seed=1)))
    cells = shapely.intersection(shapely.get_parts(shapely.voronoi_polygons(seeds, 0, box)), box)
    gap = SIDE * CELL / np.sqrt(count) / 50
    return gpd.GeoSeries(cells, crs=CRS).buffer(-2 * gap).buffer(gap)
