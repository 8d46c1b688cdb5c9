"""Small scenes with known answers, and a way to hear what weald warns of."""

import warnings
from contextlib import contextmanager

import geopandas
import numpy as np
import rasterio
import shapely

import weald
from tests.variables.landscapes import UTM, in_cells, write_raster
from weald.data.rasters.raster import Window
from weald.data.rasters.reading import open_raster

SIDE = 40
ROWS, COLUMNS = np.indices((SIDE, SIDE))
IMAGE = np.random.default_rng(0).integers(1000, 3000, (5, SIDE, SIDE)).astype(np.uint16)
INSIDE = (COLUMNS >= 10) & (ROWS < 35)


def write(path, cells, descriptions=None, alpha=False, **profile):
    write_raster(path, cells, **profile)
    if descriptions or alpha:
        with rasterio.open(path, "r+") as raster:
            raster.descriptions = descriptions or raster.descriptions
            if alpha:
                raster.colorinterp = [*raster.colorinterp[:-1], rasterio.enums.ColorInterp.alpha]
    return path


def plots(labels=IMAGE[0] > 2000, where=INSIDE, count=150):
    """Points anywhere within some of the cells, each with its cell's label."""
    random = np.random.default_rng(1)
    rows, columns = random.permutation(np.argwhere(where))[:count].T
    places = np.column_stack([columns, rows]) + random.uniform(0.02, 0.98, (len(rows), 2))
    table = {
        "cover": np.where(labels[rows, columns], "forest", "water"),
        "cell": rows * SIDE + columns,
    }
    return geopandas.GeoDataFrame(table, geometry=in_cells(shapely.points(places)), crs=UTM)


def train(rasters, data=None, out=None, **options):
    data = plots() if data is None else data
    return weald.train(data, "cover", out, rasters=rasters, **{"trees": 5} | options)


def floats(source, **options):
    raster = open_raster(source, **options)
    return raster.read_floats(Window(0, 0, raster.height, raster.width))


@contextmanager
def heard():
    """A list that gets the text of each of weald's warnings, once the block has ended."""
    texts = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield texts
    texts += [each.message.text for each in caught if each.category is weald.WealdWarning]
