"""Expressions on layers and tables, without a forest."""

import geopandas
import numpy as np

from tests.variables.landscapes import UTM
from weald.data.crs import to_wkt
from weald.data.rasters.raster import Window
from weald.expressions.formulas import Formulas
from weald.expressions.steps import evaluate
from weald.variables.derived.derivation import Derivation
from weald.variables.extraction import extract_tile
from weald.variables.geometry.grids import Tile
from weald.variables.measuring import measure, with_derived


def derivation_of(layers, derive, valid=(), hidden=()):
    names = {name: (name,) for layer in layers for name in layer.variables}
    shown = {*names} - {*hidden}
    names |= {layer.name: layer.variables for layer in layers}
    program = Formulas(tuple(derive.items()), tuple(valid), names).program
    return Derivation.of(program, {*shown, *program.variables}, layers, {}).placed(
        to_wkt(UTM), None, ()
    )


def measured(layers, derivation, geometries, crs=UTM, nodata="skip"):
    table = geopandas.GeoDataFrame(geometry=geometries, crs=crs)
    raw = measure(layers, table, nodata, 1)
    return with_derived(raw, derivation, layers, table, nodata, 1, [], {})


def on_cells(layer, *expressions):
    """Each expression in every cell of a raster."""
    derivation = derivation_of([layer], {f"v{i}": text for i, text in enumerate(expressions)})
    shape = layer.grid.height, layer.grid.width
    tile = Tile(layer.grid, Window(0, 0, *shape))
    columns = extract_tile([layer], tile, "learn everywhere", derivation)[1]
    return np.array([columns[name].reshape(shape) for name in derivation.variables])


def computed(text, **columns):
    columns = {name: np.asarray(values) for name, values in columns.items()}
    program = Formulas((("v", text),), names={name: (name,) for name in columns}).program
    steps = enumerate(program.steps)
    given = {i: columns[step.value] for i, step in steps if step.operation == "input"}
    size = max(map(len, columns.values()), default=1)
    return evaluate(program.steps, [program.variables["v"]], given, size)[0]
