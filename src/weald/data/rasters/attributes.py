"""Read the coding and meaning of bands from an xarray variable's attributes, or a file's tags."""

import re
from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np

from weald.data.rasters.facts import classes_in
from weald.data.rasters.raster import BandCoding, BandFacts, ReadingRules
from weald.errors import WealdError

_FAR_MARKER = 999  # Arithmetic gives 0 and 255 all the time, but no such marker by chance.
_RANGE_KEYS = ("valid_range", "valid_min", "valid_max")
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?", re.IGNORECASE)


def is_as_read(array: Any) -> bool:
    """Whether an array is as its file gave it. Arithmetic drops the encoding or alters the type."""
    stored = [array.encoding[key] for key in ("dtype", "rasterio_dtype") if key in array.encoding]
    is_only_masked = len(stored) == 2
    return is_only_masked or any(np.dtype(kind).name == array.dtype.name for kind in stored)


def codings_of(array: Any, dtype: np.dtype, count: int, rules: ReadingRules) -> list[BandCoding]:
    """Each band's coding. Attributes outlast arithmetic, so most apply only if `is_as_read`."""
    if rules.literal_tags:
        return _literal_codings(array, dtype, count)
    attributes = array.attrs
    markers = [attributes.get(key, ()) for key in ("_FillValue", "missing_value")]
    if "_FillValue" not in attributes and array.rio.nodata is not None:
        markers.append(array.rio.nodata)
    if not is_as_read(array):
        far = tuple(each for each in _numbers(markers, dtype, dtype) if abs(each) >= _FAR_MARKER)
        is_decoded = not array.encoding.keys().isdisjoint({"scale_factor", "_FillValue"})
        valid = _valid_range(array, dtype, dtype, rules) if is_decoded else None
        return [BandCoding(dtype, far, valid=None if rules.cf_ranges_only else valid)] * count
    stored = dtype
    if dtype.kind == "i" and str(attributes.get("_Unsigned")).lower() == "true":
        dtype = np.dtype(f"u{dtype.itemsize}")
    nodata, valid = _numbers(markers, stored, dtype), _valid_range(array, stored, dtype, rules)
    return [BandCoding(dtype, nodata, *pair, valid) for pair in _scaling(array, count)]


def _literal_codings(array: Any, dtype: np.dtype, count: int) -> list[BandCoding]:
    """Each band's coding from the array's nodata, scale and offset, even after arithmetic."""
    nodata = () if array.rio.nodata is None else (float(array.rio.nodata),)
    return [BandCoding(dtype, nodata, *pair, is_exact=True) for pair in _scaling(array, count)]


def facts_of(array: Any, steps: list[str], is_among_others: bool) -> list[BandFacts]:
    """Each band's description and classes. `steps` are the dimensions that make the bands."""
    labels = [" ".join(filter(None, each)) for each in product(*(_labels(array, d) for d in steps))]
    is_own = is_as_read(array) or not array.encoding.keys().isdisjoint({"source", "dtype"})
    names = array.attrs.get("long_name", "") if is_own else ""
    if isinstance(names, tuple | list):  # rioxarray's list of a file's descriptions
        labels = [str(name or "") for name in _of_bands(array, names, len(labels)) or labels]
    elif is_among_others:
        labels = [f"{array.name} {label}".strip() for label in labels]
    elif labels == [""]:
        labels = [str(names)]
    is_scaled = any(each.get("scale_factor", 1) != 1 for each in (array.attrs, array.encoding))
    classes = classes_in(array.attrs) if is_own and not is_scaled else None
    return [BandFacts(label, classes) for label in labels]


def _labels(array: Any, dimension: str) -> list[str]:
    """A label for each step of a dimension: a date, a name, or the dimension's name and a value."""
    values = array[dimension].to_numpy()
    if values.dtype.kind == "M":
        return np.datetime_as_string(values.astype("datetime64[s]"), "auto").tolist()
    if values.dtype.kind in "OUST":
        texts = [each.decode() if isinstance(each, bytes) else str(each) for each in values]
        return [text.removesuffix(" 00:00:00") for text in texts]
    if dimension == "band" or dimension not in array.coords:
        return [""] * len(values)
    return [f"{dimension} {str(value).removesuffix('.0')}" for value in values]


def _numbers(attributes: list[Any], stored: np.dtype, dtype: np.dtype) -> tuple[float, ...]:
    """The distinct numbers in attributes, as `dtype`. Classic NetCDF stores unsigned 255 as -1."""
    found: list[float] = []
    for each in attributes:
        try:
            found += np.ravel(np.asarray(each, float) if isinstance(each, str) else each).tolist()
        except ValueError:  # Text such as "none" marks nothing.
            continue
    span = 0 if stored == dtype else 256**dtype.itemsize
    return tuple(dict.fromkeys(each + span * (each < 0) for each in found if each == each))


def tagged_range(tags: Mapping[str, str], coding: BandCoding) -> tuple[float, float] | None:
    """The range of valid stored numbers that a band's tags declare, if any."""
    return _stored_range(_range_attributes(tags), coding.dtype, coding.dtype, coding.scale != 1)


def _range_attributes(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes of a valid range, with text such as "0, 100" or "{0,100}" as numbers."""
    found = {key: attributes[key] for key in _RANGE_KEYS if key in attributes}
    for key, text in found.items():
        if isinstance(text, str):
            words = _NUMBER.findall(re.sub(r"(?<=\d)-", " ", text))
            found[key] = [
                int(each) if each.lstrip("+-").isdigit() else float(each) for each in words
            ]
    return found


def _valid_range(
    array: Any, stored: np.dtype, dtype: np.dtype, rules: ReadingRules
) -> tuple[float, float] | None:
    """The range of an array's valid numbers, scaled as they are if xarray has decoded them."""
    attributes, encoding = array.attrs, array.encoding
    is_packed = any("scale_factor" in each for each in (attributes, encoding))
    if rules.cf_ranges_only:
        is_foreign = "rasterio_dtype" in encoding or "scale_factor" in encoding
        return None if is_foreign else _stored_range(attributes, stored, dtype, is_packed)
    if "rasterio_dtype" in encoding:  # rioxarray gives every band a scale, and lists as floats.
        ends = attributes.get("valid_range")
        is_whole = isinstance(ends, np.ndarray) and not (ends % 1).any()
        is_packed = (attributes | encoding).get("scale_factor", 1) != 1 and not is_whole
    found = _stored_range(_range_attributes(attributes), stored, dtype, is_packed)
    scale, offset = encoding.get("scale_factor", 1), encoding.get("add_offset", 0)
    if found is None or (scale, offset) == (1, 0):
        return found
    slack = 0.5 if np.dtype(encoding.get("dtype", float)).kind in "iu" else 0  # For rounding.
    low, high = sorted(float(end * scale + offset) for end in (found[0] - slack, found[1] + slack))
    return low, high


def _stored_range(
    attributes: Mapping[str, Any], stored: np.dtype, dtype: np.dtype, is_packed: bool
) -> tuple[float, float] | None:
    ends = [attributes.get("valid_min", -np.inf), attributes.get("valid_max", np.inf)]
    found = _numbers(list(np.hstack(ends)), stored, dtype)
    if "valid_range" in attributes:
        found = _numbers(list(np.ravel(attributes["valid_range"])), stored, dtype)
    if len(found) != 2 or found[0] > found[1] or np.isinf(found).all():
        return None
    # CF wants the stored numbers. Files that give unpacked ones show it by giving floats.
    is_unpacked = any(np.asarray(attributes.get(key, 0)).dtype.kind == "f" for key in _RANGE_KEYS)
    return None if is_packed and is_unpacked else (found[0], found[1])


def _scaling(array: Any, count: int) -> list[tuple[float, float]]:
    found = []
    for listed, shared, neutral in (("scales", "scale_factor", 1), ("offsets", "add_offset", 0)):
        values = [np.ravel(array.attrs.get(shared, neutral))[0]] * count
        if listed in array.attrs and not (values := _of_bands(array, array.attrs[listed], count)):
            raise WealdError(
                f"The xarray object's '{listed}' attribute does not match its bands. "
                "Apply it to the values, and remove it."
            )
        found.append(map(float, values))
    return list(zip(*found, strict=True))


def _of_bands(array: Any, listed: Any, count: int) -> list[Any]:
    """Pick the array's own bands from a list, as rioxarray lists all of the file's. [] if unfit."""
    numbers = np.arange(1, len(listed) + 1)
    bands = np.ravel(array.coords.get("band", numbers))
    fits = len(bands) == count and np.isin(bands, numbers).all()
    return [listed[int(band) - 1] for band in bands] if fits else []
