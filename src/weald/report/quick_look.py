"""A small picture of a finished map, with a legend.

Pillow draws it, since importing Matplotlib takes longer than making many a map.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rasterio
from PIL import Image, ImageDraw, ImageFont

from weald import wording
from weald.data.rasters.styles import Colour, class_colours, read_classes
from weald.files import replacing
from weald.wording import number, percent

SIDE = 900
_LEAST_WIDTH = 760
_MARGIN = 24
_LINE = 26
_LONGEST_LABEL = 420
_MOST_ENTRIES = 30
_RAMP_HEIGHT = 300
INK, _SOFT, _NO_DATA = (28, 37, 48), (88, 99, 111), (243, 244, 246)
_VIRIDIS = "440154 414487 2a788e 22a884 7ad151 fde725"
DIVERGING = "2166ac 67a9cf e6e2dc ef8a62 b2182b"


def write_quick_look(
    map_path: Path, picture_path: Path, *, title: str, span: tuple[float, float] | None = None
) -> None:
    """Draw the map's first band as a PNG, with the classes that the map names, if any.

    Numbers are coloured over `span`, or without one over their own range.
    """
    classes = read_classes(map_path)
    (cells,), size, caption = read_reduced(map_path)
    values = cells.compressed()
    if classes:
        colours, legend = paint_classes(values, classes, class_colours(classes))
    else:
        scale = Scale.between(*span) if span else Scale.of(values)
        colours, legend = scale.colours(values), scale.legend()
    write_picture(picture_path, paint(cells, colours, size), legend, title, caption)


def paint(cells: np.ma.MaskedArray, colours: np.ndarray, size: tuple[int, int]) -> Image.Image:
    """The cells as an image of this size. `colours` has one for each cell with a value."""
    pixels = np.full((*cells.shape, 3), _NO_DATA, dtype=np.uint8)
    pixels[~np.ma.getmaskarray(cells)] = colours
    return Image.fromarray(pixels).resize(size, Image.Resampling.NEAREST)


def write_picture(
    path: Path, drawn: Image.Image, legend: Image.Image, title: str, caption: str
) -> None:
    top = 2 * _MARGIN + _LINE
    bottom = top + max(drawn.height, legend.height)
    width = max(drawn.width + legend.width + 3 * _MARGIN, _LEAST_WIDTH)
    picture = Image.new("RGB", (width, bottom + 2 * _MARGIN), "white")
    picture.paste(drawn, (_MARGIN, top))
    picture.paste(legend, (drawn.width + 2 * _MARGIN, top))
    draw = ImageDraw.Draw(picture)
    draw.text((_MARGIN, _MARGIN), fitted(title, 24, width - 2 * _MARGIN), INK, font(24))
    draw.text((_MARGIN, bottom + _MARGIN // 2), caption, _SOFT, font(14))
    with replacing(path) as draft:
        picture.save(draft, "PNG", compress_level=1)


def read_reduced(
    path: Path, bands: Sequence[int] | None = (1,), side: int = SIDE
) -> tuple[np.ma.MaskedArray, tuple[int, int], str]:
    """Read the bands north up, reduced to fit the picture. Also gives its size and a caption."""
    with rasterio.open(path.absolute()) as source:
        across, down = source.res
        extent = np.array([source.width * across, source.height * down])
        if source.crs and source.crs.is_geographic:
            extent[0] *= max(math.cos(math.radians(source.lnglat()[1])), 0.1)
        width, height = np.maximum(1, (extent / extent.max() * side).round()).astype(int).tolist()
        bands = list(bands or source.indexes)
        shape = len(bands), min(height, source.height), min(width, source.width)
        cells = source.read(bands, out_shape=shape)
        blank = ~np.isfinite(cells) | (cells == source.nodata)
        steps = -1 if source.transform.e > 0 else 1, -1 if source.transform.a < 0 else 1
        unit = source.crs.units_factor[0] if source.crs else "unit"
        caption = f"{source.width:,} by {source.height:,} cells of {number(across)} "
        caption += {"metre": "m", "degree": "degrees"}.get(unit, f"({unit})")
    return np.ma.array(cells, mask=blank)[:, :: steps[0], :: steps[1]], (width, height), caption


def paint_classes(
    values: np.ndarray, classes: Mapping[int, str], colours: Mapping[int, Colour]
) -> tuple[np.ndarray, Image.Image]:
    codes = list(colours)
    indices = np.searchsorted(codes, values).clip(max=len(codes) - 1)
    shares = np.bincount(indices, minlength=len(codes)) / max(len(values), 1)
    listed = np.sort(np.argsort(-shares, kind="stable")[:_MOST_ENTRIES])
    entries = [
        (colours[codes[index]], fitted(classes[codes[index]], 16), percent(shares[index], 0))
        for index in listed
    ]
    if len(codes) > len(listed):
        entries.append(((255, 255, 255), f"and {len(codes) - len(listed):,} rarer classes", ""))
    width = round(max(font(16).getlength(label) for _, label, _ in entries)) + _LINE + 70
    legend = Image.new("RGB", (width, _LINE * len(entries)), "white")
    draw = ImageDraw.Draw(legend)
    for line, (colour, label, share) in enumerate(entries):
        top = line * _LINE
        draw.rectangle((0, top, 18, top + 18), colour)
        draw.text((_LINE + 2, top), label, INK, font(16))
        draw.text((width, top), share, _SOFT, font(16), anchor="ra")
    return np.array(list(colours.values()), dtype=np.uint8).take(indices, axis=0), legend


class Scale(NamedTuple):
    """A ramp of colours for numbers, with its labels from the top down."""

    low: float
    high: float
    labels: list[str]
    stops: str = _VIRIDIS

    @classmethod
    def of(cls, values: np.ndarray, stops: str = _VIRIDIS) -> "Scale":
        """A scale for the central 98% of the values, so that a few extremes do not flatten it."""
        if not len(values):
            return cls(0, 1, ["No predictions"])
        low, high = np.quantile(values[:: max(1, len(values) // 100_000)], [0.01, 0.99])
        if low == high:
            low, high = values.min(), values.max()
        if stops == DIVERGING:
            high = max(-low, high) or 1
            low = -high
        scale = cls.between(low, high, stops)
        scale.labels[0] += " or more" if values.max() > high else ""
        scale.labels[-1] += " or less" if values.min() < low else ""
        return scale

    @classmethod
    def between(cls, low: float, high: float, stops: str = _VIRIDIS) -> "Scale":
        ticks = np.linspace(float(high), float(low), 5).tolist()
        digits = next((n for n in range(3, 9) if len({number(t, n) for t in ticks}) == 5), 3)
        return cls(low, high, wording.values(ticks, digits), stops)

    def colours(self, values: np.ndarray) -> np.ndarray:
        shades = ((values - self.low) / (self.high - self.low or 1) * 255).clip(0, 255)
        return self._ramp().take(shades.astype(np.uint8), axis=0)

    def legend(self) -> Image.Image:
        labels = self.labels
        width = round(max(map(font(16).getlength, labels))) + _LINE + 4
        legend = Image.new("RGB", (width, _RAMP_HEIGHT + _LINE), "white")
        draw = ImageDraw.Draw(legend)
        for top, label in zip(np.linspace(0, _RAMP_HEIGHT, len(labels)), labels, strict=True):
            draw.text((_LINE + 2, top), label, INK, font(16))
        if len(labels) > 1:
            bar = Image.fromarray(self._ramp()[::-1, None])
            legend.paste(bar.resize((18, _RAMP_HEIGHT)), (0, 9))
        return legend

    def _ramp(self) -> np.ndarray:
        stops = np.frombuffer(bytes.fromhex(self.stops), np.uint8).reshape(-1, 3)
        places = np.linspace(0, len(stops) - 1, 256)
        channels = [np.interp(places, np.arange(len(stops)), channel) for channel in stops.T]
        return np.column_stack(channels).astype(np.uint8)


def fitted(text: str, size: int, room: int = _LONGEST_LABEL) -> str:
    """The text on one line, cut short where it is wider than `room`."""
    whole = " ".join(text.split())
    shown = whole[:200]
    while font(size).getlength(shown) > room:
        shown = shown[:-2]
    return whole if shown == whole else shown[:-1] + "…"


@cache
def font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's copy of DejaVu Sans, which has far more letters than Pillow's own font."""
    package = find_spec("matplotlib")
    assert package and package.origin
    fonts = Path(package.origin).parent / "mpl-data" / "fonts" / "ttf"
    return ImageFont.truetype(fonts / "DejaVuSans.ttf", size)
