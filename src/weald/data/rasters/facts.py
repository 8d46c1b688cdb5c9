"""What a raster says of its bands: their descriptions, and the names of their classes."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, fromstring

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.enums import ColorInterp
from rasterio.env import GDALVersion

from weald.data.rasters.products import scaling_of
from weald.data.rasters.raster import BandCoding, BandFacts
from weald.data.rasters.styles import tagged_classes

Classes = dict[int, str]

# GDAL's numbers for the type and the use of a column in an attribute table.
_TEXT = "2"
_NAME, _MIN, _MAX, _VALUE = "2345"
# ArcGIS gives any integer raster a table of counts, and GDAL calls a table thematic by default.
_MOST_NAMELESS_CODES = 256
_MOST_BANDS_OF_CODES = 256
_TIFFS_HOLD_TABLES = GDALVersion.runtime().at_least("3.12")  # Until then only their sidecars did.


def band_facts(dataset: Any) -> list[BandFacts]:
    facts, tables = [], _tables(dataset)
    scalings = list(zip(dataset.scales, dataset.offsets, strict=True))
    for band, description, use in zip(
        dataset.indexes, dataset.descriptions, dataset.colorinterp, strict=True
    ):
        tags = dataset.tags(band)
        classes = classes_in(tags) or tables.get(band)
        if scalings[band - 1] != (1, 0):
            classes = None  # Such a band's classes only name its flags, such as "cloud".
        description = _grib_description(tags, description) or (description or "").strip()
        facts.append(BandFacts(description, classes, use == ColorInterp.palette))
    return facts


def with_scaling(
    facts: Sequence[BandFacts], codings: Sequence[BandCoding], file: Path
) -> Sequence[BandFacts]:
    """A file's facts with its scaling, if it is a product's band that still holds whole numbers."""
    if len(facts) > 1 or codings[0].dtype.kind not in "iu" or not (found := scaling_of(file)):
        return facts
    if (codings[0].scale, codings[0].offset) != (1, 0):  # It declares one, which is applied.
        found = found._replace(scale=1.0, offset=0.0)
    return [facts[0]._replace(scaling=found)]


def classes_in(attributes: Mapping[Any, Any]) -> Classes | None:
    """The classes in weald's own tags, or in CF's `flag_values` and `flag_meanings`."""
    if isinstance(own := attributes.get("classes"), dict):
        return {int(code): str(name) for code, name in own.items()}
    codes, names = attributes.get("flag_values", ()), str(attributes.get("flag_meanings", ""))
    if isinstance(codes, str):
        codes = re.findall(r"-?\d+", codes)
    codes = np.ravel(codes).tolist()
    # Amounts with a unit have flags too, for their few special values.
    is_amount = str(attributes.get("units", "")).lower() not in ("", "1", "none", "class")
    if codes and len(codes) == len(names.split()) and not is_amount:
        return dict(zip(map(int, codes), names.split(), strict=True))
    return tagged_classes(attributes) or None


def _grib_description(tags: Mapping[str, str], level: str | None) -> str:
    """A GRIB band's element, level and time. GDAL describes it by its level alone."""
    time = re.match(r"\s*-?\d+", tags.get("GRIB_VALID_TIME", ""))
    if "GRIB_ELEMENT" not in tags or not time:
        return ""
    moment = np.datetime_as_string(np.datetime64(int(time[0]), "s"), "auto")
    return " ".join([tags["GRIB_ELEMENT"], *(level or "").split()[:1], str(moment)])


def _tables(dataset: Any) -> dict[int, Classes | None]:
    """Each band's classes, from a VRT copy: rasterio has no call for category names or tables."""
    if dataset.count > _MOST_BANDS_OF_CODES:
        return {}
    # At an address, the copy also fetches the later headers, which other calls do holding the GIL.
    is_plain = dataset.driver == "GTiff" and len(dataset.files) == 1
    if is_plain and not (_TIFFS_HOLD_TABLES or dataset.name.startswith("/vsi")):
        return _table_beside(dataset)
    with rasterio.MemoryFile(ext=".vrt") as memory:
        rasterio.shutil.copy(dataset, memory.name, driver="VRT")
        text = memory.read().decode(errors="replace")
    has_table = "<CategoryNames" in text or "<GDALRasterAttributeTable" in text
    bands = fromstring(text).findall("VRTRasterBand") if has_table else []
    tables = {number: _classes_of(band) for number, band in enumerate(bands, 1)}
    if dataset.driver == "GTiff" and any(f.lower().endswith(".vat.dbf") for f in dataset.files):
        tables[1] = tables.get(1) or None  # Such a file cannot say that it is thematic.
    return tables if tables.get(1) else tables | _table_beside(dataset)


def _table_beside(dataset: Any) -> dict[int, Classes | None]:
    """The classes in the table that ArcGIS keeps beside a GeoTIFF, which GDAL reads from 3.11."""
    path = Path(f"{dataset.name}.vat.dbf")
    if dataset.count != 1 or not os.path.isfile(path):  # noqa: PTH113 - it never raises
        return {}
    import pyogrio

    table = pyogrio.read_dataframe(path, read_geometry=False).rename(columns=str.lower)
    texts = table.select_dtypes(exclude=["number", "bool", "datetime"])
    if "value" not in table or texts.empty:
        return {}
    classes = _named(dict(zip(map(int, table["value"]), texts.iloc[:, 0].fillna(""), strict=True)))
    return {1: classes} if classes else {}


def _classes_of(band: Element) -> Classes | None:
    names = [each.text or "" for each in band.iterfind("CategoryNames/Category")]
    if named := _named(dict(enumerate(names))):
        return named
    table = band.find("GDALRasterAttributeTable")
    rows = [[cell.text or "" for cell in row] for row in band.iterfind("*/Row")]
    if table is None or not rows:
        return None
    fields = list(zip(table.findall("FieldDefn"), zip(*rows, strict=True), strict=True))
    by_use = {field.findtext("Usage"): cells for field, cells in fields}
    by_name = {field.findtext("Name", "").lower(): cells for field, cells in fields}
    if by_use.get(_MIN) != by_use.get(_MAX) or float(table.get("BinSize", 1)) != 1:
        return None  # Its rows are ranges of an amount.
    listed = by_use.get(_VALUE) or by_use.get(_MIN) or by_name.get("value")
    first = int(float(table.get("Row0Min", 0)))
    codes = [int(float(code)) for code in listed] if listed else range(first, first + len(rows))
    texts = [cells for field, cells in fields if field.findtext("Type") == _TEXT]
    for cells in [by_use[_NAME]] if _NAME in by_use else texts:
        if named := _named(dict(zip(codes, cells, strict=True))):
            return named
    is_thematic = table.get("tableType") == "thematic" and len(rows) <= _MOST_NAMELESS_CODES
    return {} if is_thematic else None


def _named(classes: Classes) -> Classes:
    return {code: name.strip() for code, name in classes.items() if name.strip()}
