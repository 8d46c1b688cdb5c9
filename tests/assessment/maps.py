"""Small maps whose answers are known, and reference points on them."""

import geopandas as gpd
import numpy as np
import rasterio

from tests.variables.landscapes import write_raster

EQUAL_AREA = "EPSG:5070"
PLACE = rasterio.Affine(30, 0, 300_000, 0, -30, 1_500_000)


def write_map(path, cells, names=None, transform=PLACE, crs=EQUAL_AREA, **profile):
    write_raster(path, cells, transform, crs, **profile)
    if names:
        with rasterio.open(path, "r+") as raster:
            raster.update_tags(1, **{f"CLASS_{code}": name for code, name in names.items()})
    return path


def points_at(rows, columns, **fields):
    x, y = PLACE @ (np.asarray(columns) + 0.5, np.asarray(rows) + 0.5)
    return gpd.GeoDataFrame(fields, geometry=gpd.points_from_xy(x, y), crs=EQUAL_AREA)


def cells_under(points, transform=PLACE):
    columns, rows = ~transform @ (points.geometry.x.to_numpy(), points.geometry.y.to_numpy())
    return rows.astype(int), columns.astype(int)


def points_for(matrix, first_rows):
    """Row i of an error matrix, as points along the map's row `first_rows[i]`. Codes are from 1."""
    labels = [np.repeat(np.arange(1, len(row) + 1), row) for row in matrix]
    rows = np.repeat(first_rows, [len(each) for each in labels])
    columns = np.concatenate([np.arange(len(each)) for each in labels])
    return points_at(rows, columns, truth=np.concatenate(labels))


def noisy(truth, share, random):
    """A map that gives this share of the cells a random class."""
    guesses = random.choice(np.unique(truth), truth.shape)
    return np.where(random.random(truth.shape) < share, guesses, truth)


def warnings_of(found):
    return {each["topic"]: each["text"] for each in found.findings if each["level"] == "warning"}
