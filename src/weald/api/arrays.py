"""A finished map as xarray objects."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

from weald.data.rasters.styles import MapFile
from weald.errors import WealdError


def require_xarray() -> None:
    if find_spec("rioxarray") is None:
        raise WealdError("A map in memory needs weald[xarray]. Install that, or give `out`.")


def read_map(files: Sequence[MapFile]) -> Any:
    """A DataArray for a map alone. With extras, a Dataset of bands named as columns would be."""
    import rioxarray
    import xarray

    bands = {}
    for file in files:
        with rioxarray.open_rasterio(file.path) as opened:  # type: ignore[union-attr]
            image: Any = opened.load()
        for index, name in enumerate(file.bands):
            band = image.isel(band=index, drop=True).rename(name)
            band.attrs = {"_FillValue": image.rio.nodata}
            band.encoding.pop("source", None)
            if file.classes is not None:
                band.attrs["classes"] = dict(file.classes)
            bands[name] = band
    return xarray.Dataset(bands) if len(bands) > 1 else next(iter(bands.values()))
