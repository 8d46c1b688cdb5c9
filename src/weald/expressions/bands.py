"""Tell a layer's bands apart by what they are: name them by description, and pair them by date."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from weald.descriptions import as_series, band_key, band_number, date_in, date_order
from weald.errors import WealdError, listed
from weald.expressions.syntax import Expression

Inputs = tuple[tuple[str, ...], ...]
"""For each band of a value, the layers' bands that it is computed from."""

_POSITION = re.compile(r"[1-9]\d{0,2}")
_MONTH = len("2021-05")


def band_called(layers: Mapping[str, Sequence[str]], word: str) -> str | None:
    """The variable that a name such as b_B08 stands for, given each layer's descriptions."""
    for layer in sorted(layers, key=len, reverse=True):
        name = word.removeprefix(f"{layer}_")
        if name != word and (place := _place_of(layers[layer], name)) is not None:
            return f"{layer}_{place + 1}"
    return None


def _place_of(descriptions: Sequence[str], name: str) -> int | None:
    """The place of the only band whose description has all the words of `name`, such as B08."""
    if name.isdecimal() and len(name) < 4:  # That is a position, and no year.
        return None
    wanted = {*_words(name)}
    found = [place for place, each in enumerate(descriptions) if wanted <= {*_words(each)}]
    return found[0] if wanted and len(found) == 1 else None


def misleading(layer: str, descriptions: Sequence[str], name: str) -> str | None:
    """What to tell a user whose `layer_name` is a position that is not the band's own number."""
    if not _POSITION.fullmatch(name):
        return None
    numbers = [(band_number(each) or ("",))[0] for each in descriptions]
    place, is_numbered = int(name) - 1, name in numbers
    own = numbers[place] if place < len(numbers) else ""
    # Bands that all have one number are a series, and their positions are its steps.
    if len({*numbers} - {""}) < 2 or own == name or not (own or is_numbered):
        return None
    meant = {place: "that band"} if place < len(numbers) else {}
    fact = repr(descriptions[place]) if meant else f"past the last of {len(numbers):,}"
    meant |= {numbers.index(name): f"band {name}"} if is_numbered else {}
    spellings = [
        f"{layer}_{spelling} for {what}"
        for at, what in meant.items()
        if (spelling := _spelling(descriptions, at))
    ]
    problem = f"{layer}_{name} counts the bands of {layer!r} in their order, and so is {fact}."
    return f"{problem} Write {', or '.join(spellings)}." if spellings else None


class Meeting(NamedTuple):
    """An operation in which the bands of several operands meet, in the order given here."""

    expression: Expression
    start: int
    operation: str
    operands: tuple[Inputs, ...]

    def orders(self, described: Mapping[str, str]) -> list[list[int]]:
        """The order that pairs each operand's bands by date. A result has its latest input's."""
        dates = [
            [max((date_in(described.get(name, "")) for name in band), default="") for band in each]
            for each in self.operands
        ]
        try:
            return _paired(self.operation, dates)
        except WealdError as error:
            raise self.expression.mistake(self.start, error.text) from None


def _paired(operation: str, dates: Sequence[Sequence[str]]) -> list[list[int]]:
    """The order in which to take each operand's bands, given their dates, so that the right meet.

    A mask must have the dates of what it masks. Other series may also be two periods that are
    compared step by step, or monthly values that are stamped on other days of the month.
    """
    orders = [list(range(len(each))) for each in dates]
    series = {at: found for at, each in enumerate(dates) if (found := as_series(each))}
    if any(len(each) > 1 and not all(each) for each in dates):
        for each in series.values():
            if each != sorted(each) and len({*each}) == len(each):
                raise WealdError(
                    f"bands of {listed(each, 8)}, in that order, meet bands without dates. Put "
                    "dates in those bands' names too, or name the files so that they sort by date."
                )
    length = min((len(each[0]) for each in series.values()), default=0)
    cut = {at: [date[:length] for date in each] for at, each in series.items()}
    if len({*map(tuple, cut.values())}) < 2:
        return orders
    (lead, first), *others = ((at, sorted(each)) for at, each in cut.items())
    masks = operation == "*" or (operation == "where" and lead == 0)
    may_differ = not masks or any(other == first for _, other in others)
    for _, other in others:
        if other != first and not (may_differ and _are_in_step(first, other)):
            odd = listed(sorted({*first} ^ {*other}), 8)
            raise WealdError(
                f"bands of {listed(first, 8)} meet bands of {listed(other, 8)}"
                + f", and only one side has {odd}" * bool(odd)
                + ". Give both layers the same dates, or name the bands that belong together."
            )
    return [date_order(series[at]) if at in series else order for at, order in enumerate(orders)]


def _are_in_step(first: list[str], second: list[str]) -> bool:
    """Whether two sorted series cover periods apart, or each have one band in the same months."""
    months = [[date[:_MONTH] for date in each] for each in (first, second)]
    is_monthly = months[0] == months[1] and len({*months[0]}) == len(first)
    return is_monthly or first[-1] < second[0] or second[-1] < first[0]


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", band_key(text))


def _spelling(descriptions: Sequence[str], place: int) -> str | None:
    """A short name for one band: its own number, one word, or a word and that number."""
    words = re.findall(r"[^\W_]+", descriptions[place])
    number = [found[1].replace(" ", "_")] if (found := band_number(descriptions[place])) else []
    choices = [*number, *(f"{word}_{each}" for word in words for each in number), *words]
    choices.append("_".join(words))
    return next((each for each in choices if _place_of(descriptions, each) == place), None)
