"""Bring the files of several satellite products to one scale, before they are joined."""

from collections.abc import Sequence

from weald.data.rasters.products import Scaling, landsat_colour
from weald.data.rasters.raster import Raster
from weald.descriptions import band_number
from weald.errors import WealdError


def to_one_scale(rasters: Sequence[Raster]) -> None:
    """Give each file, whose label is its name, the scaling of the first file of the same band."""
    firsts: dict[str, tuple[Scaling, str]] = {}
    for raster in rasters:
        if (scaling := raster.facts[0].scaling) and (number := band_number(raster.label)):
            band = landsat_colour(raster.label) or number[0]
            first, label = firsts.setdefault(band, (scaling, raster.label))
            if first.quantity != scaling.quantity:
                raise WealdError(
                    f"{raster.label} holds {scaling.quantity}, but {label} {first.quantity}. "
                    "Narrow the pattern to one level, or give each level its own --raster."
                )
            raster.rescale([first])
