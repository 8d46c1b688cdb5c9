import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely

import weald

CRS = "EPSG:32631"
SIDE, CELL, WEST, NORTH = 30, 10, 500_000, 5_000_000


class Site:
    """A square of 30 x 30 cells, in files under `folder`."""

    def __init__(self, folder):
        self.folder = folder
        self.rows, self.columns = np.indices((SIDE, SIDE))
        self.east = self.raster("east.tif", self.columns)
        self.image = self.raster("image.tif", self.rows, self.rows * self.columns % 7)
        self.road = folder / "road.geojson"
        line = shapely.LineString([(WEST, NORTH), (WEST + 300, NORTH - 100)])
        gpd.GeoSeries([line], crs=CRS).to_crs(4326).to_file(self.road)

    def raster(self, name, *bands, crs=CRS, west=WEST):
        layout = {"count": len(bands), "width": SIDE, "height": SIDE, "dtype": "float32"}
        place = {
            "crs": crs,
            "transform": rasterio.Affine(CELL, 0, west, 0, -CELL, NORTH),
            "nodata": -1,
        }
        with rasterio.open(self.folder / name, "w", "GTiff", **layout, **place) as raster:
            raster.write(np.array(bands, "float32"))
        return self.folder / name

    def centres(self):
        rows, columns = self.rows.ravel(), self.columns.ravel()
        points = shapely.points(WEST + (columns + 0.5) * CELL, NORTH - (rows + 0.5) * CELL)
        cover = np.where(columns < 10, "water", np.where(rows < 15, "crop", "forest"))
        table = {"cover": cover, "depth": 2.5 * columns + rows}
        return gpd.GeoDataFrame(table, geometry=points, crs=CRS)

    def plots(self):
        return self.centres().sample(150, random_state=0).reset_index(drop=True)

    def train(self, target="cover", out=None, data=None, **options):
        options = {"rasters": [self.east, self.image], "trees": 10} | options
        return weald.train(self.plots() if data is None else data, target, out, **options)


@pytest.fixture
def site(tmp_path):
    (tmp_path / "site").mkdir()
    return Site(tmp_path / "site")


@pytest.fixture
def farms():
    random = np.random.default_rng(0)
    soil, rain = random.choice(["clay", "loam", "sand"], 300), random.random(300)
    harvest = pd.Series(soil).map({"clay": 1, "loam": 5, "sand": 9}) + rain
    return pd.DataFrame({"soil": soil, "rain": rain, "harvest": harvest})
