"""Models whose rasters each format version reads by rules of its own, and their answers.

Run as a script, it adds those that a folder lacks, with whichever release of weald is imported.
"""

import json
import sys
from pathlib import Path

import geopandas
import numpy as np
import rasterio
import rasterio.shutil
import shapely

import weald

SAVED_AGAIN = ["scene_again", "polygons_again", "netcdf_again", "analysis_again"]  # From version 1.
FIRST_VERSIONS = {"scene": 1, "polygons": 1, "netcdf": 1} | dict.fromkeys(
    ["derived", "presence", "threshold", "tiles", "stack", "nested", "untagged", *SAVED_AGAIN], 2
)
CRS, WEST, NORTH = "EPSG:32631", 500_000, 800
ROWS, COLUMNS = np.indices((8, 10))
STEPS = np.arange(70)
PLACES = shapely.points(WEST + 3 + STEPS * 137 % 1090, NORTH - 4 - STEPS * 59 % 790)


def write_raster(path, bands, size=100, descriptions=None, west=WEST, **profile):
    count, height, width = bands.shape
    place = {"crs": CRS, "transform": rasterio.Affine(size, 0, west, 0, -size, NORTH)}
    with rasterio.open(path, "w", "GTiff", width, height, count, **place, **profile) as raster:
        raster.write(bands)
        raster.descriptions = descriptions or [None] * count
        if count == 6:
            raster.colorinterp = [*raster.colorinterp[:5], rasterio.enums.ColorInterp.alpha]


def write_layers(folder):
    bands = np.array([1 + (ROWS * (k + 3) + COLUMNS * (7 - k)) % 31 for k in range(5)])
    write_raster(folder / "collar.tif", bands[:3] * (COLUMNS > 1), 100, list("RGB"), dtype="uint16")
    write_raster(folder / "warped.tif", np.array([*bands, 65535 * (ROWS < 6)]), dtype="uint16")
    write_raster(folder / "coarse.tif", bands[:1, :4, :5], 200, dtype="float32", nodata=4)
    rasterio.shutil.copy(
        folder / "coarse.tif", folder / "rain.nc", "netCDF", WRITE_GDAL_HISTORY="NO"
    )
    zones = shapely.box([WEST, WEST + 400], 0, [WEST + 400, WEST + 900], NORTH)
    geopandas.GeoDataFrame({"depth": ["1.5", "2.25"]}, geometry=zones, crs=CRS).to_file(
        folder / "zones.geojson"
    )


def write_patterns(folder):
    """Two tiles that overlap and differ in their coding, and two bands with different cells."""
    heights = 90 + (ROWS * 3 - COLUMNS * 2) ** 2 % 47
    write_raster(folder / "tile_a.tif", heights[None, :, :6], dtype="int16", nodata=91)
    write_raster(folder / "tile_b.tif", heights[None, :, 4:] / 3, west=WEST + 400, dtype="float32")
    write_raster(folder / "band_1.tif", heights[None], dtype="uint8")
    write_raster(folder / "band_2.tif", heights[None, 4:, 5:], 200, dtype="float32", nodata=94)


def trained(name, folder):
    if name in SAVED_AGAIN:
        return weald.load(folder.parent / "v1" / f"{name.removesuffix('_again')}.weald")
    if name == "polygons":
        boxes = shapely.buffer(PLACES[(STEPS % 3 == 0) & (shapely.get_x(PLACES) > WEST + 350)], 45)
        data = geopandas.GeoDataFrame(geometry=boxes, crs=CRS)
        data["y"] = np.where(shapely.bounds(boxes)[:, 1] > 400, "north", "south")
        rasters = [folder / "collar.tif", folder / "coarse.tif"]
        return weald.train(data, "y", rasters=rasters, trees=3, exclude="collar_2")
    data = geopandas.GeoDataFrame({"y": STEPS * 59 % 790 / 7}, geometry=PLACES, crs=CRS)
    data = data[data.geometry.x > WEST + 300]
    if name == "netcdf":
        layers = {"rasters": folder / "rain.nc", "overlays": {"depth": folder / "zones.geojson"}}
        return weald.train(data, "y", **layers, trees=3, leaf_size=1)
    if name == "derived":
        derive = ["ratio=collar_1 / band_max(collar)", "rough=focal_std(coarse, 3) + x()"]
        rasters = [folder / "collar.tif", folder / "coarse.tif"]
        options = {"derive": derive, "valid": "collar_2 > 3", "exclude": ["collar", "coarse"]}
        return weald.train(data, "y", rasters=rasters, **options, trees=3, leaf_size=1)
    small = {"trees": 3, "leaf_size": 1}
    if name in ("tiles", "stack"):
        pattern, dem = ("tile_*.tif", "dem") if name == "tiles" else ("band_*.tif", "dem_2")
        derive = [f"{each}_of={each}({dem})" for each in ("slope", "northness", "eastness")]
        return weald.train(data, "y", rasters={"dem": folder / pattern}, derive=derive, **small)
    if name == "nested":  # One file lies inside the other, which made them tiles in version 2.
        return weald.train(data, "y", rasters={"dem": folder / "[bt]*_[1b].tif"}, **small)
    if name == "untagged":  # A far marker, and a valid range that some cells are outside.
        cells = np.where(ROWS == 2, -9999, ROWS * 30 + COLUMNS)[None]
        write_raster(folder / "marked.tif", cells, dtype="int16")
        with rasterio.open(folder / "marked.tif", "r+") as raster:
            raster.update_tags(1, valid_range="-9999, 100")
        return weald.train(
            data, "y", rasters=[folder / "collar.tif", folder / "marked.tif"], **small
        )
    rasters = [folder / "collar.tif", folder / ("warped.tif" if name == "scene" else "coarse.tif")]
    if name == "presence":
        return weald.train(data[data.y > 50][["geometry"]], presence=True, rasters=rasters, **small)
    if name == "threshold":
        data = data.assign(y=np.where(data.y > 60, "dry", "wet"))
        return weald.train(data, "y", rasters=rasters, positive="dry", threshold=0.2, **small)
    return weald.train(data, "y", rasters=rasters, nodata="learn", trees=3, leaf_size=1)


def answers(path, **options):
    """Each value as text, which tells every bit."""
    model = weald.load(path)
    if path.stem == "analysis_again":  # A raster takes the place of a field.
        rain = Path(__file__).parent / "models" / "v1" / "rain.nc"
        options = {"rasters": rain, "constants": {"soil": "loam"}}
    points = model.predict_features(geopandas.GeoDataFrame(geometry=PLACES, crs=CRS), **options)
    found = {name: points[name] for name in [*model.variables, "PREDICTED"]}
    found["map"] = model.predict_raster(**options).values.ravel()
    found["finer"] = model.predict_raster(cell_size=130, **options).values.ravel()
    return {name: " ".join(map(str, values.tolist())) for name, values in found.items()}


def write_models(folder):
    if not (folder / "collar.tif").exists():
        write_layers(folder)
    if not (folder / "tile_a.tif").exists():
        write_patterns(folder)
    for name in FIRST_VERSIONS:
        if (folder / f"{name}.weald").exists():
            continue
        trained(name, folder).save(folder / f"{name}.weald")
        expected = json.dumps(answers(folder / f"{name}.weald"), indent=0)
        (folder / f"{name}.json").write_text(expected + "\n")


if __name__ == "__main__":
    write_models(Path(sys.argv[1]).resolve())
