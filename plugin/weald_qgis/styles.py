"""How results are drawn once they are loaded. A class map brings a style of its own."""

from __future__ import annotations

from functools import partial
from typing import Any

from qgis import core
from qgis.PyQt.QtCore import QTimer

_RESULTS = ("PREDICTED", "MAP_CLASS")
_MOST_CLASSES_AS_DECIMALS = 20
_stylers: list[_Styler] = []  # Without a reference, QGIS would call its own empty method.


def load_styled(source: str, name: str, context: Any, is_shown: bool = True) -> None:
    """Have QGIS load a result once the algorithm has ended."""
    details = core.QgsProcessingContext.LayerDetails(name, context.project(), name)
    _stylers.append(_Styler(is_shown))
    details.setPostProcessor(_stylers[-1])
    context.addLayerToLoadOnCompletion(source, details)


class _Styler(core.QgsProcessingLayerPostProcessorInterface):
    def __init__(self, is_shown: bool) -> None:
        super().__init__()
        self._is_shown = is_shown

    def postProcessLayer(self, layer: Any, context: Any, feedback: Any) -> None:
        if isinstance(layer, core.QgsRasterLayer):
            layer.loadDefaultStyle()  # Processing leaves that out.
            _style_numbers(layer)
        elif layer.isSpatial():
            _style_features(layer)
        layer.triggerRepaint()
        if not self._is_shown:  # QGIS may not have put it in the legend yet.
            QTimer.singleShot(0, partial(_hide, layer.id()))


def _hide(layer_id: str) -> None:
    entry = core.QgsProject.instance().layerTreeRoot().findLayer(layer_id)
    if entry is not None:
        entry.setItemVisibilityChecked(False)


def _ramp(name: str) -> Any:
    """A user can delete any ramp from the library."""
    return core.QgsStyle.defaultStyle().colorRamp(name) or core.QgsGradientColorRamp()


def _style_numbers(layer: Any) -> None:
    """The first band in colour. QGIS would take three bands of probabilities for a photograph."""
    if layer.renderer().type() not in ("singlebandgray", "multibandcolor"):
        return
    provider = layer.dataProvider()
    found = provider.bandStatistics(1, sampleSize=250_000)
    renderer = core.QgsSingleBandPseudoColorRenderer(provider, 1)
    renderer.setClassificationMin(found.minimumValue)
    renderer.setClassificationMax(found.maximumValue)
    renderer.createShader(_ramp("Viridis"), classes=9)
    layer.setRenderer(renderer)


def _style_features(layer: Any) -> None:
    name = next(each for each in _RESULTS if each in layer.fields().names())
    place = layer.fields().indexOf(name)
    symbol = core.QgsSymbol.defaultSymbol(layer.geometryType())
    some = layer.uniqueValues(place, _MOST_CLASSES_AS_DECIMALS + 1)
    if layer.fields().at(place).isNumeric() and len(some) > _MOST_CLASSES_AS_DECIMALS:
        renderer = core.QgsGraduatedSymbolRenderer(name)
        renderer.setSourceSymbol(symbol)
        renderer.setClassificationMethod(core.QgsClassificationQuantile())
        renderer.updateClasses(layer, 5)
        renderer.updateColorRamp(_ramp("Viridis"))
    else:
        values = sorted(each for each in layer.uniqueValues(place) if each not in (None, core.NULL))
        categories = [core.QgsRendererCategory(each, symbol.clone(), str(each)) for each in values]
        renderer = core.QgsCategorizedSymbolRenderer(name, categories)
        renderer.updateColorRamp(_ramp("Turbo"))
    layer.setRenderer(renderer)
