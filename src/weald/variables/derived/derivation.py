"""The plan for computing a model's expressions: what feeds each step, and what its gaps mean."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Flag, auto
from functools import cached_property, reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from weald.data.crs import check_declared, full_turn
from weald.expressions.functions import COORDINATES, WINDOWS
from weald.expressions.program import Program
from weald.expressions.steps import Step, evaluate, inputs_of, needed
from weald.variables.geometry.locations import Points
from weald.variables.layers import Layer

VALID = "--valid"
"""The key, among the variables' gaps, of the places that fail a `--valid` condition."""


class Basis(Flag):
    """The kinds of input that a step depends on."""

    NUMBERS = 0
    RASTERS = auto()
    OTHERS = auto()  # Fields, distances, overlays and coordinates.
    BOTH = RASTERS | OTHERS


class Derived(NamedTuple):
    columns: dict[str, np.ndarray]
    gaps: dict[str, np.ndarray]
    """Flags for the places where rasters leave a variable without a value, and for `VALID`."""


def leaves(steps: Sequence[Step], wanted: Iterable[int]) -> list[int]:
    """The steps from which a place's own arithmetic starts: inputs, windows and coordinates."""

    def is_leaf(index: int) -> bool:
        return steps[index].operation in ("input", *WINDOWS, *COORDINATES)

    return list(filter(is_leaf, needed(steps, wanted, is_leaf)))


@dataclass(frozen=True, eq=False)
class Derivation:
    """The steps that compute a run's derived variables. With no layers, it pickles cheaply."""

    steps: tuple[Step, ...] = ()
    bases: tuple[Basis, ...] = ()
    variables: Mapping[str, int] = field(default_factory=dict)
    """The index of the step that gives each of the forest's derived variables."""
    conditions: tuple[int, ...] = ()
    hidden: frozenset[str] = frozenset()
    """The inputs that only feed expressions, and are not variables of the forest."""
    categorical: frozenset[str] = frozenset()
    crs: str | None = None  # Of the training data, and so of x() and y().
    west: float | None = None

    @classmethod
    def of(
        cls,
        program: Program,
        shown: Collection[str],
        layers: Iterable[Layer],
        constants: Mapping[str, float],
    ) -> "Derivation":
        """Plan the conditions, and those derived variables that the forest is `shown`."""
        rasters = {name for layer in layers if layer.grid for name in layer.variables}
        steps, bases = list(program.steps), [Basis.NUMBERS] * len(program.steps)
        for index in needed(steps, wanted := program.wanted(shown)):
            operation, operands, name = steps[index]
            basis = reduce(or_, (bases[each] for each in operands), Basis.NUMBERS)
            if operation == "input" and name in constants:
                steps[index] = Step("number", (), constants[name])
            elif operation == "input" or operation in COORDINATES:
                basis = Basis.RASTERS if name in rasters else Basis.OTHERS
            elif operation in WINDOWS and basis is Basis.NUMBERS:  # A raster is set to one value.
                steps[index] = Step("definition", operands)
                if operation != "focal_mean":
                    steps[index] = Step("-", operands * 2)
            elif operation in WINDOWS and basis is not Basis.RASTERS:
                expression, start = program.calls[index]
                others = [name for name in inputs_of(steps, operands) if name not in rasters]
                raise expression.mistake(
                    start,
                    f"{operation} needs the cells of rasters, and "
                    f"{repr(others[0]) if others else 'a coordinate'} is no raster.",
                )
            bases[index] = basis
        variables = {name: step for name, step in program.variables.items() if name in shown}
        hidden = frozenset(name for name in inputs_of(program.steps, wanted) if name not in shown)
        return cls(tuple(steps), tuple(bases), variables, program.conditions, hidden)

    def __bool__(self) -> bool:
        return bool(self.variables or self.conditions)

    @cached_property
    def wanted(self) -> list[int]:
        return [*self.variables.values(), *self.conditions]

    @cached_property
    def inputs(self) -> frozenset[str]:
        return frozenset(inputs_of(self.steps, self.wanted))

    @cached_property
    def tested(self) -> frozenset[str]:
        """The inputs of the `--valid` conditions."""
        return frozenset(inputs_of(self.steps, self.conditions))

    @cached_property
    def valid_at_zero(self) -> frozenset[str]:
        """The `flags` that alone make a condition true where they are 0, but not where missing."""
        found = set()
        for condition in self.conditions:
            first, *others = leaves(self.steps, [condition]) or [condition]
            operation, _, name = self.steps[first]
            if not others and operation == "input" and name in self.flags:
                (truth,) = evaluate(self.steps, [condition], {first: np.array([0, np.nan])}, 2)
                found |= {name} if (np.nan_to_num(truth) != 0).tolist() == [True, False] else set()
        return frozenset(found)

    @cached_property
    def leaves(self) -> list[int]:
        return leaves(self.steps, self.wanted)

    @cached_property
    def under_windows(self) -> frozenset[str]:
        """The raster variables that a window function reads around each place."""
        return frozenset(inputs_of(self.steps, self.leaves_of(WINDOWS)))

    @cached_property
    def flags(self) -> frozenset[str]:
        """The inputs whose bits or exact values are tested, and so must not be interpolated."""
        used = (self.steps[index] for index in needed(self.steps, self.wanted))
        tests = (step for step in used if step.operation in ("bit", "==", "!="))
        return frozenset(inputs_of(self.steps, (each for step in tests for each in step.operands)))

    @property
    def needs_coordinates(self) -> bool:
        return bool(self.leaves_of(COORDINATES))

    def leaves_of(self, operations: Sequence[str]) -> list[int]:
        return [index for index in self.leaves if self.steps[index].operation in operations]

    def from_coordinates(self, fields: Collection[str]) -> set[str]:
        """The derived variables that rest on x() or y(), or on `fields` that hold coordinates."""
        places = {*self.leaves_of(COORDINATES)}
        return {
            name
            for name, step in self.variables.items()
            if places.intersection(needed(self.steps, [step]))
            or any(each in fields for each in inputs_of(self.steps, [step]))
        }

    def on_rasters_alone(self) -> "Derivation":
        """A copy with only the variables and conditions that need nothing but rasters."""
        kept = {index for index in self.wanted if Basis.OTHERS not in self.bases[index]}
        variables = {name: step for name, step in self.variables.items() if step in kept}
        conditions = tuple(each for each in self.conditions if each in kept)
        return replace(self, variables=variables, conditions=conditions)

    def with_roles(self, layers: Iterable[Layer]) -> list[Layer]:
        """Mark as masks the layers that feed nothing but conditions, so that they set no grid."""
        idle = self.hidden.difference(inputs_of(self.steps, self.variables.values()))
        return [each.as_mask() if idle.issuperset(each.variables) else each for each in layers]

    def categorical_with(self, layers: Iterable[Layer]) -> frozenset[str]:
        """The variables that hold codes, whether they are derived or the layers' own."""
        return self.categorical.union(*(layer.categorical for layer in layers))

    def check_crs(self, label: str, crs: str | None) -> None:
        if self.needs_coordinates and self.crs is not None:
            check_declared([(label, crs), ("the training data, for x() and y(),", self.crs)])

    def coordinates(self, points: Points) -> dict[int, np.ndarray]:
        x, y = points.coordinates(self.crs)
        if self.west is not None and (turn := full_turn(self.crs)):
            x = np.where(
                (x < self.west) | (x > self.west + turn), (x - self.west) % turn + self.west, x
            )
        axes = {"x": x, "y": y}
        return {index: axes[self.steps[index].operation] for index in self.leaves_of(COORDINATES)}

    def parts(self, wanted: Iterable[int], basis: Basis) -> list[int]:
        """The largest subexpressions of the `wanted` steps that depend on `basis` alone."""
        found = needed(self.steps, wanted, lambda index: self.bases[index] is not Basis.BOTH)
        return [index for index in found if self.bases[index] is basis]

    @cached_property
    def _mixed_parts(self) -> dict[int, tuple[list[int], list[int]]]:
        return {
            step: (self.parts([step], Basis.RASTERS), self.parts([step], Basis.OTHERS))
            for step in self.variables.values()
            if self.bases[step] is Basis.BOTH
        }

    def results(self, given: Mapping[int, np.ndarray], size: int) -> Derived:
        parts = (each for pair in self._mixed_parts.values() for half in pair for each in half)
        wanted = list(dict.fromkeys([*self.wanted, *parts]))
        values = dict(zip(wanted, evaluate(self.steps, wanted, given, size), strict=True))

        def any_missing(steps: Iterable[int]) -> np.ndarray:
            return reduce(or_, (np.isnan(values[each]) for each in steps))

        gaps = {}
        for name, step in self.variables.items():
            if Basis.RASTERS in self.bases[step]:
                gaps[name] = np.isnan(values[step])
            if step in self._mixed_parts:  # Where only a field is to blame, it is a blank.
                rasters, others = self._mixed_parts[step]
                gaps[name] &= any_missing(rasters) | ~any_missing(others)
        if self.conditions:
            gaps[VALID] = reduce(or_, (~(np.abs(values[each]) > 0) for each in self.conditions))
        return Derived({name: values[step] for name, step in self.variables.items()}, gaps)

    def placed(self, crs: str | None, west: float | None, codes: Iterable[str]) -> "Derivation":
        """A copy that knows the CRS and least longitude of x() and y(), and which are `codes`."""
        categorical = frozenset(self.variables.keys() & codes)
        return replace(self, crs=crs, west=west, categorical=categorical)


NOTHING_DERIVED = Derivation()
