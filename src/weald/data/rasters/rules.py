"""The rules by which a layer's source is read."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReadingRules:
    """Departures from the usual reading, which keep a saved model's values as it learnt them."""

    gdal_only: bool = False  # GDAL opens NetCDF, Zarr, folders and zips, each named by its stem.
    alpha_is_band: bool = False  # An alpha band is a variable, and masks only where GDAL says so.
    # Nodata must match to the last bit, any xarray object's attributes apply, and the CRS is the
    # declared one: a placeholder counts, and axes in degrees imply none.
    literal_tags: bool = False
    bands_apart: bool = False  # Bands that are picked from a raster each keep their own precision.
    text_stays_text: bool = False  # An overlay's text is categories, even if it spells numbers.


USUAL_RULES = ReadingRules()
