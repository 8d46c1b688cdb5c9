"""Turn a raster layer's no-data settings into values for --nodata-value. This needs no QGIS."""

from __future__ import annotations

import math
from typing import NamedTuple, Sequence

from .description import Refusal

_MOST_VALUES = 256


class BandNodata(NamedTuple):
    """What the project says of one band's missing cells."""

    ranges: Sequence[tuple[float, float, bool, bool]]
    """The lowest and highest scaled value of each range, and whether each is in it."""
    ignores_tag: bool = False
    is_whole: bool = True
    """Whether the band holds integers. QGIS says no for any band with a scale or an offset."""
    scale: float = 1
    offset: float = 0


def nodata_values(name: str, bands: Sequence[BandNodata]) -> list[float]:
    """The stored values that the project adds to the file's own. What no list says is refused."""
    if any(band.ignores_tag for band in bands):
        raise Refusal(
            f"The raster {name!r} has its file's no-data value unticked, but weald always uses "
            "that value. Tick it under Properties > Transparency, or use a copy without it: Raster "
            "> Conversion > Translate, with the additional parameters -a_nodata none."
        )
    found = [_stored_values(band) for band in bands]
    if None in found or any(each != found[0] for each in found):
        raise Refusal(
            f"The raster {name!r} has a range of too many no-data values, or values that "
            "differ between its bands, which weald cannot take. Give all bands the same single "
            "values, or blank those cells in a copy with the Raster Calculator."
        )
    return sorted(found[0] or ())


def _stored_values(band: BandNodata) -> set[float] | None:
    """Every stored value in a band's ranges, or None if there are too many to list."""
    values: set[float] = set()
    for low, high, has_low, has_high in band.ranges:
        if band.is_whole and high - low < _MOST_VALUES:
            inside = set(range(math.ceil(low), math.floor(high) + 1))
            values |= inside - {end for end, has in ((low, has_low), (high, has_high)) if not has}
        elif low == high:
            stored = (low - band.offset) / band.scale
            is_inexact = stored != low and abs(stored - round(stored, 0)) < 1e-3
            values.add(round(stored) if is_inexact else stored)
        else:
            return None
    return values
