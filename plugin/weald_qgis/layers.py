"""Turn the project's layers into inputs for weald, which then reads what QGIS shows."""

from __future__ import annotations

import os
import secrets
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsProcessingFeatureSource,
    QgsProviderRegistry,
    QgsRasterLayer,
)
from qgis.PyQt.QtCore import QUrl, QUrlQuery

from .copies import write_copy
from .description import Refusal
from .spelling import absolute, file_stem, raster_source

_OF_ONE_LAYER = ("ESRI Shapefile", "GeoJSON", "FlatGeobuf", "Parquet", "CSV")
_OF_NAMED_LAYERS = ("GPKG", "OpenFileGDB", "XLSX", "ODS")
_PLAIN_ENCODINGS = ("UTF-8", "SYSTEM", "ISO-8859-1", "WINDOWS-1252", "CP1252")


class Layers:
    """The layers of one run."""

    def __init__(self, context: Any, feedback: Any, scratch: Path, keep_in: Path | None) -> None:
        """A model reads its layers again, so their copies go in a new folder in `keep_in`."""
        self._context, self._feedback = context, feedback
        self._scratch, self._keep_in = scratch, keep_in
        self._copied: list[Any] = []
        self.kept: Path | None = None
        self.words: list[str] = []
        """The options that tell weald what the project says of these layers."""

    def source(self, layer: Any, name: str = "") -> str:
        """Of a whole layer. With a name, it gives variables."""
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
        name = name or Path(source.partition("::")[0]).stem
        if layer.crs().isValid() and layer.crs() != provider.crs():
            self._assign(name, layer.crs())
        for extra in provider.userNoDataValues(1) if is_measured else ():
            self.words.append(f"--nodata-value={name}={extra.min()!r}")
        return source

    def vector(self, layer: Any, part: Any, name: str = "") -> str:
        """`part` is a source of only some of the layer's features, such as the selected ones."""
        if part is None and (file := _own_file(layer)):
            return file
        is_text = layer.providerType() == "delimitedtext" or layer.storageType() == "CSV"
        xy = _coordinate_fields(layer)
        self._copied.append(layer)
        stem = f"{file_stem(layer.name())}_copy_{len(self._copied)}"
        # Text stays text, as weald types it better than QGIS: NA does not make numbers words.
        path = self._folder(is_kept=bool(name)) / f"{stem}.{'csv' if is_text else 'gpkg'}"
        self._feedback.pushInfo(f"weald reads {layer.name()!r} from a copy, {path}")
        source = QgsProcessingFeatureSource(layer, self._context) if part is None else part
        write_copy(source, layer, path, layer.isSpatial() and not xy, self._context, self._feedback)
        if xy:
            self.words.append(f"--xy={stem}={xy}")
        if is_text and layer.isSpatial() and layer.crs().isValid():
            self._assign(stem, layer.crs())
        return str(path)

    def protect(self, outputs: list[Path]) -> None:
        """weald cannot tell which files are behind the copies, or open in QGIS.

        Windows cannot replace an open file. Elsewhere QGIS would go on with the old one.
        """
        project = self._context.project()
        for layer in [*self._copied, *(project.mapLayers().values() if project else ())]:
            path = _parts_of(layer).get("path") or ""
            # Unlike pathlib, this never raises for a source that is no path.
            for output in filter(Path.is_file, outputs if os.path.isfile(path) else ()):  # noqa: PTH113
                if output.samefile(path):
                    is_input = layer in self._copied
                    remedy = "" if is_input else ", or remove that layer from the project"
                    raise Refusal(
                        f"The output {output} holds the layer {layer.name()!r}, which is in use. "
                        f"Choose another name{remedy}."
                    )

    def _assign(self, name: str, crs: Any) -> None:
        text = crs.toWkt(QgsCoordinateReferenceSystem.WktVariant.WKT_PREFERRED)
        self.words.append(f"--crs={name}={crs.authid() if 'EPSG' in crs.authid() else text}")

    def _folder(self, is_kept: bool) -> Path:
        if not (is_kept and self._keep_in):
            return self._scratch
        if self.kept is None:
            self.kept = self._keep_in / f"layers-{secrets.token_hex(4)}"
            self.kept.mkdir(parents=True)
        return self.kept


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
