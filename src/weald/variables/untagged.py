"""Warnings about rasters that seem to hold fill values or class codes, though no tag says so."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from weald.errors import WealdError
from weald.variables.layers import Layer
from weald.variables.layers.raster import RasterLayer

_MARKER = re.compile(
    r"-9{2,}(\.9+)?|9{4,}(\.9+)?|-3276[78]|32767|6553[45]|-?214748364[78]|4294967295"
)
_HUGE = 1e19
_LEAST_SHARE = 0.005
_MOST_BANDS = 32


def fill_doubts(
    layers: Sequence[Layer], met: Mapping[str, np.ndarray], only_extremes: bool = False
) -> list[str]:
    """A warning for each raster that seems to hold an untagged fill value.

    `met` has the values that the run used. With `only_extremes`, they are a whole map's least and
    greatest, and a raster is looked at again only if one of those is a usual fill value.
    """
    rasters = [layer for layer in layers if isinstance(layer, RasterLayer)]
    doubts = []
    for layer in rasters:
        if not layer.recipe.trusts_tags:
            for value in sorted({*_suspects(layer, met, only_extremes)}, key=abs)[-1:]:
                text = _spelled(value)
                doubts.append(
                    f"{layer.label} holds {text} in cells that stand apart from its other values, "
                    f"and has no such nodata tag, so they are taken as data. If they are missing, "
                    f"give --nodata-value {layer.name}={text}; if not, "
                    f"--nodata-value {layer.name}=none."
                )
    return doubts


def palette_hints(layers: Sequence[Layer], numeric: Collection[str]) -> list[str]:
    """A hint for each band that has a palette but is read as amounts, which may have one too."""
    return [
        f"{layer.label} has a palette, but no class names, so its numbers are taken as amounts. If "
        f"they are codes, give --categorical {name!r}; if not, --numeric {name!r}."
        for layer in layers
        if isinstance(layer, RasterLayer) and layer.name not in numeric
        for name, facts in layer.facts.items()
        if facts.has_palette and name not in layer.categorical and name not in numeric
    ]


def zero_notes(layers: Sequence[Layer], gaps: Mapping[str, int]) -> list[str]:
    """A note for each image whose `gaps` may come from taking its cells of all zeros as nodata."""
    return [
        f"{layer.label} has no nodata tag, and no training row was 0 in all its bands, so such "
        f"cells are nodata. If they are data, give --nodata-value {layer.name}=none."
        for layer in layers
        if layer.drops_zeros and gaps.get(layer.variables[0]) and _shows_zeros(layer)
    ]


def _shows_zeros(layer: Any) -> bool:
    """Whether a sample of an image has gaps. They are its zeros, unless --nodata-value adds any."""
    return bool(np.isnan(_glimpse(layer, [0])).any())


def _suspects(
    layer: RasterLayer, met: Mapping[str, np.ndarray], only_extremes: bool
) -> Iterator[float]:
    found, declared, codes = {}, layer.class_names, layer.categorical
    for place, name in enumerate(layer.variables):
        coding = layer.raster.codings[place]
        values = _stored(np.asarray(met.get(name, ()), float), layer, place)
        limits = (0, -1, 255) if coding.dtype.kind in "iu" else (0, -1)
        is_usual = name not in met or any(each in limits or _is_marker(each) for each in values[:2])
        if name not in declared and (is_usual or not only_extremes):
            found[place] = values
    places = list(found)[:: len(found) // _MOST_BANDS + 1]
    for place, glimpse in zip(places, _glimpse(layer, places), strict=True):
        glimpse = _stored(glimpse, layer, place)
        values = np.concatenate([glimpse, found[place]])
        is_amount = layer.variables[place] not in codes
        for extreme in (values.min(), values.max()) if len(values) else ():
            rest = values[values != extreme]
            if _is_far_marker(extreme, rest) or (is_amount and _is_pile(extreme, glimpse, rest)):
                yield float(extreme)


def _glimpse(layer: RasterLayer, places: list[int]) -> np.ndarray:
    """A (bands, cells) sample of a raster. It skips unreadable cells, as the run may need none."""
    patches = [np.empty((len(places), 0))]
    if places and not layer.is_lazy:
        raster = layer.raster.selected(places)
        for window in raster.patches():
            with suppress(WealdError):
                patches.append(raster.read_floats(window)[:, ::4].reshape(len(places), -1))
    return np.hstack(patches)


def _stored(values: np.ndarray, layer: RasterLayer, place: int) -> np.ndarray:
    """Convert the values that are not missing back to the numbers that the file stores."""
    coding, values = layer.raster.codings[place], values[np.isfinite(values)]
    if (coding.scale, coding.offset) == (1, 0) or not coding.scale:
        return values
    values = (values - coding.offset) / coding.scale
    return values if coding.dtype.kind == "f" else np.rint(values)


def _spelled(value: float) -> str:
    return str(int(value)) if value.is_integer() and abs(value) < 1e15 else f"{value:.7g}"


def _is_marker(value: float) -> bool:
    return abs(value) > _HUGE or bool(_MARKER.fullmatch(_spelled(float(value))))


def _is_far_marker(extreme: float, rest: np.ndarray) -> bool:
    if not (len(rest) and _is_marker(extreme)):
        return False
    # A polygon's mean, or a resampled edge, may mix the marker with real values.
    low, high = np.quantile(rest, [0.02, 0.98])
    gap = max(low - extreme, extreme - high)
    return bool(gap > (high - low) / 4 or (extreme <= -999 and low >= 0))


def _is_pile(extreme: float, glimpse: np.ndarray, rest: np.ndarray) -> bool:
    """Whether whole areas hold this value, and next to nothing lies between it and the others.

    A true 0, as of rain, slope or distance, has small values close to it.
    """
    piled = glimpse == extreme
    count = np.count_nonzero(piled)
    in_areas = np.count_nonzero(piled[1:] & piled[:-1]) > 0.7 * count
    if not (len(rest) and count > _LEAST_SHARE * len(glimpse) and in_areas):
        return False
    apart = np.abs(rest - extreme)
    near, far = np.quantile(apart, [0.05, 0.95])
    is_varied = len(np.unique(apart[apart <= 2 * near])) >= 8
    is_apart = np.mean(apart < near / 2) < _LEAST_SHARE
    return bool(is_varied and is_apart and (extreme in (0, -1) or near > far - near))
