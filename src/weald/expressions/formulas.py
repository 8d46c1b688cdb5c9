"""A model's expressions and what their names stood for in training, as its file keeps them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from weald.errors import WealdError
from weald.expressions.program import Program, build
from weald.expressions.syntax import parse_all
from weald.schema.columns import TIME_OF_DAY
from weald.schema.encoding import Schema


@dataclass(frozen=True)
class Formulas:
    derive: tuple[tuple[str, str], ...] = ()
    """Each definition's name and expression, in order."""
    valid: tuple[str, ...] = ()
    names: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The fields or layers' variables behind each name, as the expressions spell it."""
    dates: tuple[str, ...] = ()
    notations: Mapping[str, str] = field(default_factory=dict)
    """How those fields that were text wrote their numbers or dates."""
    west: float | None = None
    """Where x is a longitude, the least that it can be: -180 degrees, or 0."""
    descriptions: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The descriptions by which each layer's bands were named and paired. Others go by position."""

    @cached_property
    def program(self) -> Program:
        dates = frozenset(self.dates)

        def resolve(name: str) -> dict[str, bool]:
            if not self.names.get(name):
                raise WealdError(f"{name!r} names nothing in the model.")
            return {each: each in dates for each in self.names[name]}

        times = [name for name, notation in self.notations.items() if notation == TIME_OF_DAY]
        return build(parse_all(dict(self.derive), self.valid), resolve, self.descriptions, times)

    @cached_property
    def schema(self) -> Schema:
        """The schema of the inputs and derived variables, any of which a prediction may supply."""
        steps = self.program.steps
        names = tuple(step.value for step in steps if step.operation in ("input", "definition"))
        notations = tuple(self.notations.items())
        return Schema(names, (None,) * len(names), dates=self.dates, notations=notations)

    def origins(self) -> dict[str, str]:
        """Where each derived variable comes from, in words."""
        return {
            variable: f"derived as {text}" + f", band {band}" * (variable != name)
            for name, text in self.derive
            for band, variable in enumerate(self.program.definitions[name], 1)
        }
