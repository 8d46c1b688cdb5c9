"""Write the features that QGIS shows to a file, where no file holds them as they are."""

from __future__ import annotations

from itertools import count
from pathlib import Path
from typing import Any, Iterator

from qgis.core import (
    NULL,
    QgsFeature,
    QgsFeatureRequest,
    QgsField,
    QgsFields,
    QgsProcessingFeatureSource,
    QgsVectorFileWriter,
    QgsWkbTypes,
)
from qgis.PyQt.QtCore import QVariant

from .description import Refusal

# weald measures invalid geometries itself.
_UNCHECKED = QgsProcessingFeatureSource.Flag.FlagSkipGeometryValidityChecks


class Copy:
    """A source, which may be a part of `layer`, to be written as a GeoPackage or as CSV.

    It is planned on the main thread. Writing it needs only the source, so any thread may do that.
    """

    def __init__(
        self, source: Any, layer: Any, path: Path, with_geometry: bool, context: Any
    ) -> None:
        self.name, self.path, self._source = layer.name(), path, source
        self._is_text, self._with_geometry = path.suffix == ".csv", with_geometry
        self._shape = source.wkbType() if with_geometry else QgsWkbTypes.Type.NoGeometry
        self._crs, self._transforms = source.sourceCrs(), context.transformContext()
        self._key = None if self._is_text else _key(layer)
        # weald takes whole numbers in text for codes, as it would have taken a coded domain's.
        coded = [
            each.name()
            for each in layer.dataProvider().fields()
            if each.editorWidgetSetup().type() == "ValueMap"
        ]
        self._fields = QgsFields()
        for each in source.fields():
            if not (self._is_text and with_geometry and each.name().upper() == "WKT"):
                is_coded = each.name() in coded
                self._fields.append(QgsField(each.name(), QVariant.String) if is_coded else each)

    def write(self, feedback: Any) -> None:
        fields, options = self._fields, QgsVectorFileWriter.SaveVectorOptions()
        options.fileEncoding, options.driverName = "UTF-8", self.path.suffix[1:].upper()
        key = self._key[0] if self._key and _is_unique(self._source, *self._key) else None
        if self._is_text:
            geometry = ["GEOMETRY=AS_WKT"] * self._with_geometry
            options.layerOptions = ["STRING_QUOTING=IF_NEEDED", *geometry]
        else:
            number, shape = key or _unused("fid", fields), _unused("geom", fields)
            options.layerOptions = [f"FID={number}", f"GEOMETRY_NAME={shape}"]
        self.path.parent.mkdir(parents=True, exist_ok=True)
        writer = QgsVectorFileWriter.create(
            str(self.path), fields, self._shape, self._crs, self._transforms, options
        )
        try:
            for feature in _keyed_first(self._source, key):
                if feedback.isCanceled() or writer.hasError():
                    break
                copy = QgsFeature(fields)
                copy.setGeometry(feature.geometry())
                copy.setAttributes([feature[name] for name in fields.names()])
                writer.addFeature(copy)
            if writer.hasError():
                raise Refusal(f"Cannot copy the layer {self.name!r}: {writer.errorMessage()}")
        finally:
            del writer  # Only that closes the file.


def _key(layer: Any) -> tuple[str, int] | None:
    """The name and place of the field that numbers the features. weald never learns from a key."""
    places = layer.primaryKeyAttributes() or [layer.fields().lookupField("fid")]
    if len(places) != 1 or places[0] < 0:
        return None
    field = layer.fields().at(places[0])
    return (field.name(), places[0]) if field.type() in (QVariant.Int, QVariant.LongLong) else None


def _is_unique(source: Any, name: str, place: int) -> bool:
    request = QgsFeatureRequest().setSubsetOfAttributes([place])
    keys = [each[name] for each in source.getFeatures(request, _UNCHECKED)]
    keys = [each for each in keys if isinstance(each, int)]
    return len(set(keys)) == len(keys)


def _keyed_first(source: Any, key: str | None) -> Iterator[Any]:
    """The features, with the unsaved last: they have no key, and must not take a later one's."""
    unsaved = []
    for feature in source.getFeatures(QgsFeatureRequest(), _UNCHECKED):
        if key is None or isinstance(feature[key], int):
            yield feature
        else:
            feature[key] = NULL
            unsaved.append(feature)
    yield from unsaved


def _unused(name: str, fields: Any) -> str:
    taken = {each.name().lower() for each in fields}
    names = (f"{name}_{number}" if number else name for number in count())
    return next(each for each in names if each not in taken)
