"""Open the map that is sampled or assessed: one band of any raster."""

from collections.abc import Iterator, Sequence
from typing import Any

from weald.errors import WealdError
from weald.mapping.census import MappedClass
from weald.options.table import InputOptions
from weald.sources import Address, is_path, is_url, source_name
from weald.variables import inputs
from weald.variables.layers.raster import RasterLayer
from weald.wording import percent

_USUAL_MARKERS = (255, 65535, -9999, -32768)


def open_map(source: Any, options: InputOptions, *other_inputs: str) -> RasterLayer:
    """Open a one-band map. `--crs` and `--nodata-value` call it by its file's stem, or `map`."""
    if "PREDICTED" in getattr(source, "data_vars", ()):  # As `predict_raster` gives with extras.
        source = source["PREDICTED"]
    is_named = is_path(source)
    source = Address.of(source) if is_url(source) else source  # As text it shows no password.
    name = source_name(source) if is_named else "map"
    recipe = inputs.recipe_for(inputs.LayerRequest("raster", name, source), options)
    inputs.check_input_names(options, [name, *other_inputs])
    if not other_inputs:  # Otherwise a name may be the target's, and the reference checks it.
        inputs.check_nodata_names(options.nodata_value, [recipe], ())
    layer = RasterLayer(inputs.with_raster_options(recipe, options), source)
    layer.label = str(source) if is_named else "the map"
    if len(layer.variables) > 1:
        remedy = f"Name its band, as in {source}::1." if is_named else "Select one."
        raise WealdError(
            f"{layer.label} has {len(layer.variables)} bands, and a map has one. {remedy}"
        )
    return layer


def declares_classes(layer: RasterLayer) -> bool:
    return layer.raster.facts[0].classes is not None


def legend_of(layer: RasterLayer) -> dict[int, str]:
    return dict(layer.raster.facts[0].classes or {})


def refuse_empty(layer: RasterLayer, classes: Sequence[MappedClass]) -> None:
    if not classes:
        raise WealdError(f"Every cell of {layer.label} is nodata. Check that it is the right file.")


def map_doubts(layer: RasterLayer, classes: Sequence[MappedClass]) -> Iterator[str]:
    """Warnings of what would make the map's areas wrong, or leaves them unknown."""
    if classes[0].hectares is None:
        cause = "has a CRS that puts it nowhere on Earth" if layer.crs else "has no CRS"
        remedy = f"--crs {layer.name}=CRS" if layer.crs else "--crs"
        yield (
            f"The map {cause}, so there are no hectares, and its cells are taken as equal in "
            f"area. Give its CRS with {remedy}."
        )
    legend = legend_of(layer)
    for each in classes:
        code = each.codes[0]
        if code not in legend and (code in _USUAL_MARKERS or (code == 0 and legend)):
            yield (
                f"The value {code} covers {percent(each.share)} of the map, and counts as a class. "
                f"If it means nodata, give --nodata-value {code}."
            )
