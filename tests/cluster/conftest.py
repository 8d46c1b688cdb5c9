import itertools
from contextlib import contextmanager

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio

import weald
from tests.cluster.processes import Processes, wait_until
from weald import progress

HEIGHT, WIDTH = 1100, 1300


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("cluster")) as processes:
        processes.add_workers(2)
        yield processes


@pytest.fixture
def client(cluster):
    return cluster.client


@contextmanager
def midway(label, action, after=2):
    """Call `action` when the step `label` has reported progress `after` times."""
    reports = itertools.count(1)

    @contextmanager
    def listener(step, total):
        yield lambda done: step == label and next(reports) == after and action()

    with progress.listening(listener):
        yield
    assert next(reports) > after + 1, "the run was not under way"


@pytest.fixture
def losing_a_worker(cluster):
    """Kill a worker that has tasks in hand, and start another in its place."""

    def replace_one():
        found = cluster.client.run_on_scheduler(
            lambda dask_scheduler: {
                w.name: len(w.processing) for w in dask_scheduler.workers.values()
            }
        )
        cluster.kill_worker(max(found, key=found.get))
        cluster.add_workers(1, wait=False)

    yield lambda label: midway(label, replace_one, after=1)
    wait_until(lambda: len(cluster.client.nthreads()) == 2)


@pytest.fixture(scope="session")
def land(tmp_path_factory):
    """A folder with a raster that has a hole, plots on it, and a model trained on them."""
    folder, random = tmp_path_factory.mktemp("land"), np.random.default_rng(0)
    rows, columns = np.indices((HEIGHT, WIDTH))
    bands = np.array([rows + random.integers(0, 60, rows.shape), columns], "int16")
    bands[:, 1024:, 1024:] = bands[:, 500:520, 500:600] = -1
    place = {"crs": "EPSG:32631", "transform": rasterio.Affine(10, 0, 500_000, 0, -10, 5_000_000)}
    layout = {"count": 2, "height": HEIGHT, "width": WIDTH, "dtype": "int16", "tiled": True}
    with rasterio.open(folder / "image.tif", "w", "GTiff", nodata=-1, **place, **layout) as file:
        file.write(bands)
    row, column = random.integers(0, 1000, (2, 300))
    cover = np.where(column < 400, "water", np.where(row < 500, "crop", "forest"))
    points = gpd.points_from_xy(500_005 + 10 * column, 4_999_995 - 10 * row, crs=place["crs"])
    gpd.GeoDataFrame({"cover": cover}, geometry=points).to_file(folder / "plots.gpkg")
    weald.train(folder / "plots.gpkg", "cover", rasters=folder / "image.tif", trees=8).save(
        folder / "model.weald"
    )
    return folder


@pytest.fixture
def model(land):
    return weald.load(land / "model.weald")


@pytest.fixture
def farms():
    random = np.random.default_rng(0)
    soil, rain = random.choice(["clay", "loam", "sand"], 3000), random.random(3000)
    harvest = pd.Series(soil).map({"clay": 1, "loam": 5, "sand": 9}) + rain + random.random(3000)
    kind = np.where(rain < 0.3, "dry", np.where(soil == "clay", "heavy", "light"))
    return pd.DataFrame({"soil": soil, "rain": rain, "harvest": harvest, "kind": kind})
