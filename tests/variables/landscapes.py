"""Small rasters and vector layers, made on the spot."""

import geopandas
import numpy as np
import rasterio
import shapely

from weald.variables.layers import Recipe, open_layer
from weald.variables.measuring import extract

UTM = "EPSG:32633"
WEST, NORTH = 500_000.0, 5_000_000.0


def north_up(size=30.0, west=WEST, north=NORTH):
    return rasterio.Affine(size, 0, west, 0, -size, north)


def write_raster(path, cells, transform=None, crs=UTM, mask=None, scales=None, **profile):
    cells = np.asarray(cells)
    cells = cells[None] if cells.ndim == 2 else cells
    count, height, width = cells.shape
    shape = {"count": count, "height": height, "width": width, "dtype": cells.dtype}
    profile = {"driver": "GTiff", "crs": crs, "transform": transform or north_up()} | profile
    with rasterio.open(path, "w", **shape, **profile) as raster:
        raster.write(cells)
        if mask is not None:
            raster.write_mask(mask)
        if scales is not None:
            raster.scales, raster.offsets = scales
    return path


def raster_layer(path, cells, transform=None, categorical=False, **profile):
    write_raster(path, cells, transform, **profile)
    names = (path.stem,) if categorical else ()
    return open_layer(Recipe("raster", path.stem, str(path), categorical=names))


def distance_layer(geometries, crs=UTM):
    return open_layer(
        Recipe("distance", "to"), geopandas.GeoDataFrame(geometry=geometries, crs=crs)
    )


def overlay_layer(polygons, values, crs=UTM):
    frame = geopandas.GeoDataFrame({"zone": values}, geometry=polygons, crs=crs)
    return open_layer(Recipe("overlay", "zone", field="zone"), frame)


def measure(layer, geometries, crs=UTM, threads=None):
    """The layer's one variable, or all of them as rows."""
    columns = extract([layer], geopandas.GeoSeries(geometries, crs=crs), threads).columns
    return columns[layer.name] if len(columns) == 1 else np.array(list(columns.values()))


def in_cells(geometry, transform=None):
    """Place a geometry whose x and y are columns and rows."""
    a, b, c, d, e, f = tuple(transform or north_up())[:6]
    return shapely.transform(geometry, lambda xy: xy @ np.array([[a, d], [b, e]]) + [c, f])


def blobs(random, count, extent, radius):
    """Star-shaped polygons, some with a hole and some in two parts."""
    found = []
    for index in range(count):
        angles = np.sort(random.uniform(0, 2 * np.pi, 9))
        reach = radius * random.uniform(0.3, 1, 9)
        centre = random.uniform(0, extent, 2)
        ring = centre + np.column_stack([np.cos(angles), np.sin(angles)]) * reach[:, None]
        blob = shapely.make_valid(shapely.Polygon(ring), method="structure")
        if index % 3 == 1:
            blob = blob.difference(shapely.Point(centre).buffer(radius / 5))
        if index % 3 == 2:
            blob = blob.union(shapely.Point(centre + radius).buffer(radius / 4))
        found.append(blob)
    return np.array(found)
