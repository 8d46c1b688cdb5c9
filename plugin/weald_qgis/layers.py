"""Turn the project's layers into inputs for weald, which then reads what QGIS shows."""

from __future__ import annotations

import os
import secrets
from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsProcessingFeatureSource,
    QgsProcessingUtils,
    QgsProviderRegistry,
    QgsRasterLayer,
)
from qgis.PyQt.QtCore import QUrl, QUrlQuery

from .copies import Copy
from .description import Refusal
from .nodata import BandNodata, nodata_values
from .spelling import absolute, file_stem, raster_source, without_secrets

_OF_ONE_LAYER = ("ESRI Shapefile", "GeoJSON", "FlatGeobuf", "Parquet", "CSV")
_OF_NAMED_LAYERS = ("GPKG", "OpenFileGDB", "XLSX", "ODS")
_PLAIN_ENCODINGS = ("UTF-8", "SYSTEM", "ISO-8859-1", "WINDOWS-1252", "CP1252")


class Layers:
    """The layers of one run. Only `protect` and `write_copies` may leave the main thread."""

    def __init__(self, context: Any, keep_in: Path | None) -> None:
        """Note the project's files. Copies that a model reads again go in `keep_in`."""
        self._context, folder = context, f"layers-{secrets.token_hex(4)}"
        self.scratch = Path(QgsProcessingUtils.tempFolder(), folder)
        self.kept = keep_in and keep_in / folder
        self._copies: list[Copy] = []
        layers = context.project().mapLayers().values() if context.project() else ()
        self._in_use = [_use(layer, ", or remove that layer from the project") for layer in layers]
        self.words: list[str] = []
        """The options that tell weald what the project says of these layers."""

    def source(self, layer: Any, name: str = "") -> str:
        """The path or address of a whole layer. With a name, the layer gives variables."""
        if isinstance(layer, QgsRasterLayer):
            return self.raster(layer, name, is_measured=bool(name))
        return self.vector(layer, None, name)

    def raster(self, layer: Any, name: str = "", is_measured: bool = True) -> str:
        if layer.providerType() != "gdal" or layer.source().startswith("/vsimem/"):
            raise Refusal(
                f"The raster {layer.name()!r} is no file. Save it as a GeoTIFF, with Export > "
                "Save As, and choose that."
            )
        source, provider = raster_source(layer.source()), layer.dataProvider()
        name = name or Path(without_secrets(source).partition("::")[0]).stem
        if layer.crs().isValid() and layer.crs() != provider.crs():
            self._assign(name, layer.crs())
        if is_measured:
            bands = [_band_nodata(provider, band + 1) for band in range(layer.bandCount())]
            values = nodata_values(layer.name(), bands)
            self.words += [f"--nodata-value={name}={value!r}" for value in values]
        return source

    def vector(self, layer: Any, part: Any, name: str = "") -> str:
        """The path of a layer's file or copy. `part` is some features, such as the selected."""
        if part is None and (file := _own_file(layer)):
            return file
        is_text = layer.providerType() == "delimitedtext" or layer.storageType() == "CSV"
        xy = _coordinate_fields(layer)
        self._in_use.insert(0, _use(layer, ""))
        stem = f"{file_stem(layer.name())}_copy_{len(self._copies) + 1}"
        folder = self.kept if name and self.kept else self.scratch
        # Text stays text, as weald types it better than QGIS: NA does not make numbers words.
        path = folder / f"{stem}.{'csv' if is_text else 'gpkg'}"
        source = QgsProcessingFeatureSource(layer, self._context) if part is None else part
        self._copies.append(Copy(source, layer, path, layer.isSpatial() and not xy, self._context))
        if xy:
            self.words.append(f"--xy={stem}={xy}")
        if is_text and layer.isSpatial() and layer.crs().isValid():
            self._assign(stem, layer.crs())
        return str(path)

    def write_copies(self, feedback: Any) -> None:
        for copy in self._copies:
            feedback.pushInfo(f"weald reads {copy.name!r} from a copy, {copy.path}")
            copy.write(feedback)

    def protect(self, outputs: list[Path]) -> None:
        """Refuse an output that is behind a copy, or open in QGIS, as weald cannot tell.

        Windows cannot replace an open file. Elsewhere QGIS would go on with the old one.
        """
        for path, name, remedy in self._in_use:
            # Unlike pathlib, this never raises for a source that is no path.
            for output in filter(Path.is_file, outputs if os.path.isfile(path) else ()):  # noqa: PTH113
                if output.samefile(path):
                    raise Refusal(
                        f"The output {output} holds the layer {name!r}, which is in use. "
                        f"Choose another name{remedy}."
                    )

    def _assign(self, name: str, crs: Any) -> None:
        text = crs.toWkt(QgsCoordinateReferenceSystem.WktVariant.WKT_PREFERRED)
        self.words.append(f"--crs={name}={crs.authid() if 'EPSG' in crs.authid() else text}")


def _use(layer: Any, remedy: str) -> tuple[str, str, str]:
    """A layer's file and name, and what else the user can do if an output would replace it."""
    return _parts_of(layer).get("path") or "", layer.name(), remedy


def _band_nodata(provider: Any, band: int) -> BandNodata:
    kinds = Qgis.DataType
    is_whole = provider.sourceDataType(band) not in (kinds.Float32, kinds.Float64)
    ranges = []
    for each in provider.userNoDataValues(band):
        ends = each.min(), each.max()
        ranges.append((*ends, *map(each.contains, ends)))
    is_ignored = provider.sourceHasNoDataValue(band) and not provider.useSourceNoDataValue(band)
    scale, offset = provider.bandScale(band), provider.bandOffset(band)
    return BandNodata(ranges, is_ignored, is_whole, scale, offset)


def _parts_of(layer: Any) -> dict[str, Any]:
    return QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())


def _own_file(layer: Any) -> str | None:
    """PATH or PATH::LAYER, if reading that gives just what the layer has."""
    provider = layer.dataProvider()
    if layer.providerType() != "ogr" or layer.isModified() or layer.subsetString():
        return None
    if layer.fields().names() != provider.fields().names():  # It has joins or virtual fields.
        return None
    if layer.isSpatial() and layer.crs() != provider.crs():
        return None
    parts = _parts_of(layer)
    path, name = absolute(parts.pop("path")), parts.pop("layerName", None)
    if any(parts.values()) or provider.encoding().upper() not in _PLAIN_ENCODINGS:
        return None
    if layer.storageType() in _OF_ONE_LAYER and Path(path).is_file():
        return None if path.lower().endswith(".zip") else path
    if layer.storageType() in _OF_NAMED_LAYERS and Path(path).exists():
        return f"{path}::{name}" if name else path if provider.subLayerCount() == 1 else None
    return None


def _coordinate_fields(layer: Any) -> str | None:
    """X,Y of a text layer. Named to weald, they are no variables, just as in the command."""
    if layer.providerType() != "delimitedtext":
        return None
    query = QUrlQuery(QUrl(layer.source()))
    decoded = QUrl.ComponentFormattingOption.FullyDecoded
    names = [query.queryItemValue(key, decoded) for key in ("xField", "yField")]
    is_plain = all(name in layer.fields().names() and "," not in name for name in names)
    return ",".join(names) if is_plain and not query.hasQueryItem("xyDms") else None
