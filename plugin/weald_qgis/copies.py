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


def write_copy(
    source: Any, layer: Any, path: Path, with_geometry: bool, context: Any, feedback: Any
) -> None:
    """Write a source, which may be a part of `layer`, as a GeoPackage or as CSV."""
    options = QgsVectorFileWriter.SaveVectorOptions()
    options.fileEncoding, options.driverName = "UTF-8", path.suffix[1:].upper()
    fields, key = list(source.fields()), None
    if options.driverName == "CSV":
        options.layerOptions = ["STRING_QUOTING=IF_NEEDED", *["GEOMETRY=AS_WKT"] * with_geometry]
        fields = [each for each in fields if not (with_geometry and each.name().upper() == "WKT")]
    else:
        key = _key(source, layer)
        geometry = _unused("geom", fields)
        options.layerOptions = [f"FID={key or _unused('fid', fields)}", f"GEOMETRY_NAME={geometry}"]
    # weald takes whole numbers in text for codes, as it would have taken a coded domain's.
    coded = [
        each.name()
        for each in layer.dataProvider().fields()
        if each.editorWidgetSetup().type() == "ValueMap"
    ]
    written = QgsFields()
    for each in fields:
        written.append(QgsField(each.name(), QVariant.String) if each.name() in coded else each)
    shape = source.wkbType() if with_geometry else QgsWkbTypes.Type.NoGeometry
    writer = QgsVectorFileWriter.create(
        str(path), written, shape, source.sourceCrs(), context.transformContext(), options
    )
    try:
        for feature in _keyed_first(source, key):
            if feedback.isCanceled() or writer.hasError():
                break
            copy = QgsFeature(written)
            copy.setGeometry(feature.geometry())
            copy.setAttributes([feature[name] for name in written.names()])
            writer.addFeature(copy)
        if writer.hasError():
            raise Refusal(f"Cannot copy the layer {layer.name()!r}: {writer.errorMessage()}")
    finally:
        del writer  # Only that closes the file.


def _key(source: Any, layer: Any) -> str | None:
    """The field that numbers the features. As the copy's key too, weald never learns from it."""
    places = layer.primaryKeyAttributes() or [layer.fields().lookupField("fid")]
    if len(places) != 1 or places[0] < 0:
        return None
    field = layer.fields().at(places[0])
    if field.type() not in (QVariant.Int, QVariant.LongLong):
        return None
    request = QgsFeatureRequest().setSubsetOfAttributes(places)
    keys = [each[field.name()] for each in source.getFeatures(request, _UNCHECKED)]
    keys = [each for each in keys if isinstance(each, int)]
    return field.name() if len(set(keys)) == len(keys) else None


def _keyed_first(source: Any, key: str | None) -> Iterator[Any]:
    """Features that are not saved yet have no key, and must not be given a later one's."""
    unsaved = []
    for feature in source.getFeatures(QgsFeatureRequest(), _UNCHECKED):
        if key is None or isinstance(feature[key], int):
            yield feature
        else:
            feature[key] = NULL
            unsaved.append(feature)
    yield from unsaved


def _unused(name: str, fields: list[Any]) -> str:
    taken = {each.name().lower() for each in fields}
    names = (f"{name}_{number}" if number else name for number in count())
    return next(each for each in names if each not in taken)
