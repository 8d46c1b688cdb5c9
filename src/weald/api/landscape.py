"""A small synthetic landscape, written as the ordinary files that an analyst would bring."""

from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from scipy import ndimage

from weald.data.crs import reproject_shapes
from weald.files import replacing

FILES = ("README.txt", "elevation.tif", "image.tif", "river.geojson", "survey.gpkg", "sites.csv")

_NOTICE = (
    "SYNTHETIC DATA. `weald demo` generated this landscape from random numbers. "
    "It shows no real place, although it has real coordinates."
)
_ROWS, _COLUMNS, _CELL = 300, 400, 30.0
_CRS = "EPSG:32630"
_TRANSFORM = rasterio.Affine(_CELL, 0, 690_000, 0, -_CELL, 5_670_000)
_PLOTS_PER_COVER = 12
# Mean reflectance, in ten-thousandths: green, red, near infrared. Some covers look alike, so that
# the forest also needs elevation and the distance to the river.
_SPECTRA = {
    "cropland": (1100, 1250, 2700),
    "forest": (520, 380, 3300),
    "grassland": (900, 780, 3500),
    "heath": (760, 800, 2300),
    "water": (560, 380, 400),
    "wetland": (720, 660, 2200),
}
_COVERS = list(_SPECTRA)


def write_landscape(folder: Path, seed: int = 7) -> None:
    """Write `FILES` into `folder`."""
    random = np.random.default_rng(seed)
    river_rows = _river_course()
    from_river = np.abs(np.arange(_ROWS)[:, None] - river_rows)
    elevation = 90 + 110 * np.tanh(from_river / 70) * (1 + 0.35 * _relief(random, 22))
    cover = _land_cover(random, elevation, from_river)
    image = np.array(list(_SPECTRA.values())).T[:, cover] * (1 + 0.06 * _relief(random, 9))
    image = np.clip(image + random.normal(0, 110, image.shape), 1, None)
    river = shapely.linestrings(*_centres(river_rows, np.arange(_COLUMNS)))

    folder.mkdir(parents=True, exist_ok=True)
    with replacing(folder / "README.txt") as path:
        path.write_text(_NOTICE + "\n", encoding="utf-8")
    _write_raster(folder / "elevation.tif", elevation[None].astype("float32"))
    _write_raster(folder / "image.tif", image.astype("uint16"))
    with replacing(folder / "river.geojson") as path:
        course = _in_degrees([river])
        gpd.GeoDataFrame({"name": ["synthetic"]}, geometry=course).to_file(path, layer="river")
    with replacing(folder / "survey.gpkg") as path:
        _survey(random, cover).to_file(path, layer="survey")
    with replacing(folder / "sites.csv") as path:
        _sites(random).to_csv(path, index=False)


def _river_course() -> np.ndarray:
    """The river's row in each column."""
    along = np.linspace(0, 1, _COLUMNS)
    return _ROWS * (0.3 + 0.35 * along + 0.09 * np.sin(9 * along) + 0.025 * np.sin(27 * along))


def _relief(random: np.random.Generator, scale: float) -> np.ndarray:
    """Smooth noise of unit variance, with hills about `scale` cells wide."""
    hills = ndimage.gaussian_filter(random.normal(size=(_ROWS, _COLUMNS)), scale)
    return (hills - hills.mean()) / hills.std()


def _land_cover(
    random: np.random.Generator, elevation: np.ndarray, from_river: np.ndarray
) -> np.ndarray:
    patches = _relief(random, 7)
    rules = {
        "water": from_river < 4.5 + _relief(random, 10),
        "wetland": from_river < 16 + 6 * _relief(random, 8),
        "heath": elevation + 8 * patches > 215,
        "forest": elevation + 24 * _relief(random, 9) > 180,
        "cropland": patches > 0,
    }
    codes = [_COVERS.index(name) for name in rules]
    return np.select(list(rules.values()), codes, _COVERS.index("grassland"))


def _survey(random: np.random.Generator, cover: np.ndarray) -> gpd.GeoDataFrame:
    """Round plots, each inside one cover."""
    plots = []
    for code in range(len(_COVERS)):
        inner = np.argwhere(ndimage.binary_erosion(cover == code, iterations=2))
        rows, columns = random.choice(inner, _PLOTS_PER_COVER, replace=False).T
        plots.extend(shapely.buffer(shapely.points(*_centres(rows, columns)), 2.3 * _CELL))
    covers = {"synthetic_cover": np.repeat(_COVERS, _PLOTS_PER_COVER)}
    return gpd.GeoDataFrame(covers, geometry=plots, crs=_CRS)


def _sites(random: np.random.Generator, count: int = 25) -> pd.DataFrame:
    x, y = _centres(random.integers(_ROWS, size=count), random.integers(_COLUMNS, size=count))
    places = _in_degrees(shapely.points(x, y))
    names = [f"synthetic {number}" for number in range(1, count + 1)]
    return pd.DataFrame({"site": names, "lon": places.x.round(6), "lat": places.y.round(6)})


def _centres(rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return _TRANSFORM.c + (columns + 0.5) * _CELL, _TRANSFORM.f - (rows + 0.5) * _CELL


def _in_degrees(shapes: Any) -> gpd.GeoSeries:
    return gpd.GeoSeries(reproject_shapes(shapes, _CRS, 4326), crs=4326)


def _write_raster(target: Path, bands: np.ndarray) -> None:
    shape = {"count": len(bands), "height": _ROWS, "width": _COLUMNS, "dtype": bands.dtype}
    with (
        replacing(target) as path,
        rasterio.open(path, "w", "GTiff", crs=_CRS, transform=_TRANSFORM, **shape) as raster,
    ):
        raster.write(bands)
        raster.update_tags(TIFFTAG_IMAGEDESCRIPTION=_NOTICE)
