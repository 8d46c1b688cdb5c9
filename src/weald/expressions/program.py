"""Check what parsed expressions mean, and turn them into one list of steps."""

import difflib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import TypeVar

from weald import limits
from weald.errors import WealdError
from weald.expressions import functions
from weald.expressions.bands import Inputs, Meeting, band_called, misleading
from weald.expressions.steps import Step, inputs_of, needed
from weald.expressions.syntax import Expression, Node

T = TypeVar("T")
Bands = tuple[int, ...]
Resolve = Callable[[str], Mapping[str, bool]]
"""A function that gives a name's inputs, and whether each holds dates. It may refuse."""

_LAST_BIT = 52  # Larger whole numbers are not exact in floating point.
_KEEP_DATES = ("definition", "where", "band_min", "band_max", "band_mean", "band_median")


@dataclass(frozen=True)
class Program:
    """A run's checked expressions, as steps."""

    steps: tuple[Step, ...] = ()
    variables: Mapping[str, int] = field(default_factory=dict)
    """The step of each derived variable."""
    definitions: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The variables of each definition: one, or one for each band."""
    conditions: tuple[int, ...] = ()
    """The steps that must all be true for a place to be valid."""
    calls: Mapping[int, tuple[Expression, int]] = field(default_factory=dict)
    """Where each window or coordinate is first asked for."""
    meetings: Mapping[int, Meeting] = field(default_factory=dict)
    """The operations that pair bands, under the step of each of their results."""

    def with_inputs(self, names: Collection[str]) -> "Program":
        """A copy in which these derived variables are supplied, and not computed."""
        steps = list(self.steps)
        for name in self.variables.keys() & names:
            steps[self.variables[name]] = Step("input", (), name)
        variables = {name: step for name, step in self.variables.items() if name not in names}
        return replace(self, steps=tuple(steps), variables=variables)

    def wanted(self, names: Collection[str]) -> list[int]:
        """The steps of those `names` that are derived, and the conditions."""
        return [*(step for name, step in self.variables.items() if name in names), *self.conditions]

    def check_dates(self, wanted: Iterable[int], described: Mapping[str, str]) -> None:
        """Refuse bands, `described` as in a prediction, whose dates no longer pair as planned."""
        used = (self.meetings.get(step) for step in needed(self.steps, wanted))
        for meeting in {id(each): each for each in used if each}.values():
            if len({tuple(each) for each in meeting.orders(described) if len(each) > 1}) > 1:
                problem = "bands whose dates are in different orders meet. Give them in one order."
                raise meeting.expression.mistake(meeting.start, problem)

    def pooled(self, wanted: Iterable[int]) -> set[str]:
        """The inputs of the statistics over bands, such as `band_max`, that `wanted` rests on."""
        used = needed(self.steps, wanted)
        pools = (each for each in used if self.steps[each].operation in functions.BAND_STATISTICS)
        return {*inputs_of(self.steps, pools)}


def build(
    parsed: Iterable[tuple[Expression, Node]],
    resolve: Resolve,
    descriptions: Mapping[str, Sequence[str]],
    times: Collection[str] = (),
) -> Program:
    """Check the expressions and plan them.

    `descriptions` has those of each layer's bands, and `times` the inputs that hold times of day.
    """
    builder = _Builder(resolve, descriptions, times)
    for expression, tree in parsed:
        builder.add(expression, tree)
    return builder.program()


def _taken(items: Sequence[T], order: Iterable[int]) -> tuple[T, ...]:
    return tuple(items[place] for place in order)


class _Builder:
    """Collects the steps. Equal ones are made once, so a definition is used again for free."""

    def __init__(
        self, resolve: Resolve, descriptions: Mapping[str, Sequence[str]], times: Collection[str]
    ) -> None:
        self._resolve, self._time_inputs, self._times = resolve, times, set[int]()
        self._descriptions = dict(descriptions)  # Definitions with several bands join the layers.
        self._described = {
            f"{layer}_{band}": text
            for layer, texts in descriptions.items()
            for band, text in enumerate(texts, 1)
        }
        self._inputs: dict[Bands, Inputs] = {}
        self._meetings: dict[int, Meeting] = {}
        self._steps: list[Step] = []
        self._places: dict[Step, int] = {}
        self._known: dict[str, Bands] = {}
        self._variables: dict[str, int] = {}
        self._definitions: dict[str, tuple[str, ...]] = {}
        self._conditions: list[int] = []
        self._calls: dict[int, tuple[Expression, int]] = {}
        self._dates: set[int] = set()
        self._nesting: list[int] = []
        self._window_costs: dict[int, int] = {}
        self._cost = 0

    def program(self) -> Program:
        steps, conditions = tuple(self._steps), tuple(self._conditions)
        return Program(
            steps, self._variables, self._definitions, conditions, self._calls, self._meetings
        )

    def add(self, expression: Expression, tree: Node) -> None:
        self._expression, name = expression, expression.name
        bands = self._bands(tree)
        if name is None:
            if len(bands) > 1:
                remedy = "Use band_min(...) to ask it of all, or band_max(...) of any."
                raise self._mistake(tree, f"it has a result for {len(bands):,} bands. {remedy}")
            step = self._steps[bands[0]]
            self._conditions += step.operands if step.operation == "&" else bands
            return
        names = [f"{name}_{band + 1}" for band in range(len(bands))] if len(bands) > 1 else [name]
        for taken in (each for each in (name, *names) if each in self._known):
            raise WealdError(
                f"{expression.label} defines {taken!r}, which already stands for something else. "
                "Give it another name."
            )
        for each, band in zip(names, bands, strict=True):
            self._variables[each] = self._step(tree, "definition", (band,), each)
            self._known[each] = (self._variables[each],)
        self._known[name] = tuple(self._variables[each] for each in names)
        self._definitions[name] = tuple(names)
        if len(bands) > 1:
            inputs = self._inputs[self._known[name]] = self._inputs[bands]
            texts = ((self._described.get(each, "") for each in band) for band in inputs)
            self._descriptions[name] = [" ".join(dict.fromkeys(each)) for each in texts]

    def _bands(self, node: Node) -> Bands:
        if node.form == "number":
            return (self._step(node, "number", (), float(node.word)),)
        if node.form == "name":
            return self._named(node)
        if node.form == "call":
            return self._call(node)
        for number in (each for each in node.operands if each.form == "number"):
            if node.form in functions.LOGIC:
                problem = f"{node.form} is for tests, not numbers. Use bit(value, n) for a flag."
                raise self._mistake(number, problem)
        return self._band_by_band(node, node.form, node.operands)

    def _named(self, node: Node) -> Bands:
        word = node.word
        if word not in self._known:
            try:
                inputs = self._resolve(word)
            except WealdError as error:
                word = self._band_called(node, error)
                inputs = {} if word in self._known else self._resolve(word)
            if inputs:
                self._add_inputs(node, word, inputs)
        layer, _, position = node.word.rpartition("_")
        if position in map(str, range(1, len(self._descriptions.get(layer, ())) + 1)):
            self._check_position(node)
        self._charge(node, len(self._known[word]))
        return self._known[word]

    def _band_called(self, node: Node, unknown: WealdError) -> str:
        """The variable behind a name such as b_B08, which is nothing else's."""
        if found := band_called(self._descriptions, node.word):
            return found
        self._check_position(node)
        near = difflib.get_close_matches(node.word, self._definitions, 1)
        hint = f" {near[0]!r} is derived before it." if near else ""
        raise self._mistake(node, unknown.text + hint) from None

    def _check_position(self, node: Node) -> None:
        layer, _, position = node.word.rpartition("_")
        if problem := misleading(layer, self._descriptions.get(layer, ()), position):
            raise self._mistake(node, problem) from None

    def _add_inputs(self, node: Node, word: str, inputs: Mapping[str, bool]) -> None:
        if taken := self._variables.keys() & inputs.keys():
            raise self._mistake(node, f"{min(taken)!r} is derived too. Rename one of them.")
        for name, is_date in inputs.items():
            self._known[name] = (self._step(node, "input", (), name),)
            self._dates.update(self._known[name] if is_date else ())
        self._known[word] = tuple(self._known[name][0] for name in inputs)
        if len(inputs) > 1:
            self._inputs[self._known[word]] = tuple((name,) for name in inputs)

    def _call(self, node: Node) -> Bands:
        name, arguments = node.word, node.operands
        if (parameters := functions.PARAMETERS.get(name)) is None:
            near = difflib.get_close_matches(name.lower(), functions.PARAMETERS, 1)
            hint = f"Did you mean {near[0]}? " if near else ""
            known = ", ".join(functions.PARAMETERS)
            raise self._mistake(node, f"{name!r} is no function. {hint}Choose from {known}.")
        if name in functions.BAND_STATISTICS and arguments:
            bands = tuple(band for each in arguments for band in self._bands(each))
            return (self._step(node, name, bands),)
        if len(arguments) != len(parameters):
            raise self._mistake(node, f"write it as {name}({', '.join(parameters)}).")
        if name == "bit":
            self._whole(arguments[1], range(_LAST_BIT + 1), "a whole number")
        if name in functions.FOCAL:
            sides = range(1, limits.MAX_WINDOW_SIDE + 1, 2)
            side = self._whole(arguments[1], sides, "an odd number")
            return self._band_by_band(node, name, arguments[:1], side)
        return self._band_by_band(node, name, arguments, 3 if name in functions.TERRAIN else None)

    def _whole(self, node: Node, allowed: range, kind: str) -> int:
        if node.form != "number" or float(node.word) not in allowed:
            raise self._mistake(
                node, f"n must be {kind} from {allowed[0]}, and the limit is {allowed[-1]}."
            )
        return int(float(node.word))

    def _band_by_band(
        self, node: Node, operation: str, arguments: Sequence[Node], side: int | None = None
    ) -> Bands:
        operands = [self._bands(each) for each in arguments]
        inputs = tuple(self._inputs.get(bands, ((),)) for bands in operands)
        meeting = Meeting(self._expression, node.start, operation, inputs)
        if is_meeting := sum(len(bands) > 1 for bands in operands) > 1:
            orders = meeting.orders(self._described)
            operands, inputs = list(map(_taken, operands, orders)), (*map(_taken, inputs, orders),)
        counts = sorted({len(bands) for bands in operands} - {1}) or [1]
        if len(counts) > 1:
            problem = f"{counts[0]:,} bands meet {counts[1]:,}. Give as many of each, or one."
            raise self._mistake(node, problem)
        result = tuple(
            self._step(node, operation, tuple(each[band % len(each)] for each in operands), side)
            for band in range(counts[0])
        )
        if len(result) > 1:
            by_band = zip(*(each for each in inputs if len(each) > 1), strict=True)
            self._inputs[result] = tuple(tuple(dict.fromkeys(chain(*each))) for each in by_band)
        if is_meeting:
            self._meetings |= dict.fromkeys(result, meeting._replace(operands=inputs))
        return result

    def _step(self, node: Node, operation: str, operands: Bands, value: object = None) -> int:
        self._charge(node, max(1, len(operands) - 1))
        step = Step(operation, operands, value)
        if step not in self._places:
            index = self._places[step] = len(self._steps)
            self._steps.append(step)
            self._nesting.append(max((self._nesting[each] for each in operands), default=0))
            self._follow_dates(node, index)
            if operation in functions.WINDOWS:
                self._add_window(node, index)
            if operation in functions.WINDOWS + functions.COORDINATES:
                self._calls[index] = self._expression, node.start
        return self._places[step]

    def _follow_dates(self, node: Node, index: int) -> None:
        operation, operands, value = self._steps[index]
        dates = sum(each in self._dates for each in operands)
        has_time = not self._times.isdisjoint(operands)
        if operation in functions.DATE_PARTS and not (dates or (has_time and operation == "hour")):
            given = "a time of day" if has_time else "a number"
            raise self._mistake(node, f"{operation} needs a date, and is given {given}.")
        keeps_time = has_time and operation in (*_KEEP_DATES, "+", "-")
        if keeps_time or (operation == "input" and value in self._time_inputs):
            self._times.add(index)
        if operation in functions.COMPARISONS and dates == 1:
            problem = "a date is compared with a number. Compare two dates, or a part of one."
            raise self._mistake(node, problem)
        if (dates and operation in _KEEP_DATES) or (dates == 1 and operation in ("+", "-")):
            self._dates.add(index)

    def _add_window(self, node: Node, index: int) -> None:
        """Charge for a window, which needs its operand at other cells and so computes it again."""
        self._nesting[index] += 1
        if self._nesting[index] > (most := limits.MAX_NESTED_WINDOWS):
            raise self._mistake(node, f"too many windows are nested, as the limit is {most}.")
        _, operands, side = self._steps[index]
        again = needed(self._steps, operands, self._window_costs.__contains__)
        self._window_costs[index] = side + sum(
            self._window_costs.get(each) or max(1, len(self._steps[each].operands))
            for each in again
        )
        self._charge(node, self._window_costs[index])

    def _charge(self, node: Node, cost: int) -> None:
        self._cost += cost
        if self._cost > (most := limits.MAX_EXPRESSION_STEPS):
            problem = f"the expressions take too many steps, as the limit is {most:,}. Derive less."
            raise self._mistake(node, problem)

    def _mistake(self, node: Node, problem: str) -> WealdError:
        return self._expression.mistake(node.start, problem)
