"""Compute derived variables at points, on tiles and over shapes, from what was measured there."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from weald.expressions.functions import LOGIC, WINDOWS
from weald.expressions.steps import Step, needed
from weald.schema.numbers import as_floats
from weald.variables.derived.derivation import Basis, Derivation, Derived
from weald.variables.geometry.grids import Tile
from weald.variables.geometry.locations import Points
from weald.variables.layers import Layer

if TYPE_CHECKING:
    from weald.variables.geometry.shapes import Shapes

Known = Mapping[str, np.ndarray]
"""The values of fields and of layers' variables, with NaN for those that are missing."""


def as_operand(values: Any) -> np.ndarray:
    """Convert a field's or a layer's numbers or dates to the plain numbers that `Known` holds."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return values  # A map of plain numbers starts sooner without pandas.
    import pandas as pd

    return as_floats(pd.Series(values, copy=False))


def derive_in_table(derivation: Derivation, known: Known, size: int) -> Derived:
    return derivation.results(_inputs(derivation, known), size)


def derive_at(
    derivation: Derivation,
    layers: Sequence[Layer],
    known: Known,
    places: Points | Tile,
    threads: int = 1,
) -> Derived:
    """Derive variables at points, or at the centres of a tile's cells."""

    def ask(layer: Layer) -> list[np.ndarray]:
        if isinstance(places, Points):
            return layer.at_points(places, threads)
        return [band.filled() for band in layer.on_tile(places)]

    given, steps = _inputs(derivation, known), derivation.steps
    smooth = {
        name for each in layers if each.recipe.sampling != "nearest" for name in each.variables
    }
    again = [each for each in given if steps[each].value in smooth & derivation.flags]
    given |= _computed(derivation, layers, steps, derivation.leaves_of(WINDOWS) + again, ask)
    if derivation.needs_coordinates:
        given |= derivation.coordinates(places if isinstance(places, Points) else places.centres)
    return derivation.results(given, len(places) if isinstance(places, Points) else places.size)


def derive_over_shapes(
    derivation: Derivation, layers: Sequence[Layer], known: Known, shapes: "Shapes", threads: int
) -> Derived:
    """Derive variables over shapes. What needs only rasters is computed by cell, then summarised.

    Cells that fail a condition are left out, also of the rasters' own variables, which are
    therefore among the results. A shape passes such a condition if any of its cells does.
    """
    steps = list(derivation.steps)

    def add(*step: object) -> int:
        steps.append(Step(*step))  # type: ignore[arg-type]
        return len(steps) - 1

    tests = [each for each in derivation.conditions if derivation.bases[each] is Basis.RASTERS]
    parts = derivation.parts(derivation.wanted, Basis.RASTERS)
    rasters = [name for layer in layers if layer.grid and tests for name in layer.variables]
    own = {name: add("input", (), name) for name in rasters if name not in derivation.hidden}
    cells = {each: each for each in [*parts, *own.values()]}
    if tests:
        mask, blank = add("&", tuple(tests)), add("number", (), np.nan)
        cells = {each: add("where", (mask, each, blank)) for each in cells}
    codes = [cells[each] for each in _codes(derivation, steps, layers) if each in cells]
    found = _computed(
        derivation,
        layers,
        steps,
        [*cells.values()],
        lambda r: r.over_shapes(shapes, threads),
        codes,
    )
    given = _inputs(derivation, known) | {each: found[cells[each]] for each in parts}
    given |= derivation.coordinates(_centroids(shapes)) if derivation.needs_coordinates else {}
    derived = derivation.results(given, len(shapes))
    for name, step in own.items():
        derived.columns[name] = found[cells[step]].astype(known[name].dtype)
    return derived


def _inputs(derivation: Derivation, known: Known) -> dict[int, np.ndarray]:
    return {each: known[derivation.steps[each].value] for each in derivation.leaves_of(["input"])}


def _computed(
    derivation: Derivation,
    layers: Sequence[Layer],
    steps: Sequence[Step],
    wanted: Sequence[int],
    ask: Callable[[Layer], Sequence[np.ndarray]],
    codes: Sequence[int] = (),
) -> dict[int, np.ndarray]:
    """Compute steps that depend on rasters alone, at the places where `ask` measures a layer."""
    if not wanted:
        return {}
    from weald.variables.derived.rasters import RasterSteps

    exact = [
        layer.with_recipe(replace(layer.recipe, sampling="nearest"))
        if layer.recipe.sampling != "nearest" and derivation.flags.intersection(layer.variables)
        else layer
        for layer in layers
    ]
    found: dict[int, np.ndarray] = {}
    for group, layer in RasterSteps(steps, exact).as_layers(wanted, frozenset(codes)):
        found.update(zip(group, ask(layer), strict=True))
    return found


def _codes(derivation: Derivation, steps: Sequence[Step], layers: Sequence[Layer]) -> set[int]:
    """The steps that a shape summarises by majority: codes, and tests that choose among fields."""
    names = derivation.categorical_with(layers)
    codes = {index for index, step in enumerate(steps) if step.value in names}
    for index in needed(steps, derivation.wanted):
        operation, operands, _ = steps[index]
        if derivation.bases[index] is Basis.BOTH:
            tests = operands if operation in LOGIC else operands[: operation in ("where", "bit")]
            codes.update(each for each in tests if each not in derivation.variables.values())
    return codes


def _centroids(shapes: "Shapes") -> Points:
    import shapely

    middles = shapely.centroid(shapes.geometries)
    return Points(shapely.get_x(middles), shapely.get_y(middles), shapes.crs)
