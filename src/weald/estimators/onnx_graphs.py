"""The base of both ONNX graphs, which encodes a forest's inputs as its schema does."""

import unicodedata
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from onnx import TensorProto

from weald.forest.forest import Forest
from weald.schema.labels import category_label, label_order

ML = "ai.onnx.ml"
Codes = dict[Any, int]


class Graph(ABC):
    @abstractmethod
    def add(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """Apply an operator to named values and constants, and return its result's name."""

    @abstractmethod
    def looked_up(self, values: str, codes: Codes, is_text: bool) -> str:
        """Each category's number, and NaN for a blank or a new one."""

    def encoded(self, forest: Forest, inputs: str | list[str], codes: list[Codes | None]) -> str:
        """The trees' matrix, from one input or one for each column. Categories have `codes`."""
        if isinstance(inputs, str) and not any(codes):
            return self._as_numbers(forest, inputs)
        parts = []
        for place, span in enumerate(forest.schema.columns.values()):
            if isinstance(inputs, str):
                values = self.add("Slice", inputs, [span.start], [span.stop], [1])
            else:
                values = inputs[place]
            if own := codes[place]:
                parts.append(self.looked_up(values, own, isinstance(next(iter(own)), str)))
            else:
                parts.append(self._as_numbers(forest, values))
        return self.add("Concat", *parts, axis=1)

    def _as_numbers(self, forest: Forest, values: str) -> str:
        if not forest.needs_float64:
            values = self.add("Cast", values, to=TensorProto.FLOAT)
            # This leaves every value as it is. Without it, a runtime may cancel the two casts.
            values = self.add("Max", values, values)
        return self.add("Cast", values, to=TensorProto.DOUBLE)


def is_number(label: str) -> bool:
    """Whether a number stands for this category, which is not so for "007" or "1.50"."""
    return not label_order(label)[0] and category_label(float(label)) == label


def needs_float64(kinds: tuple[str, ...]) -> bool:
    with np.errstate(over="ignore"):
        return any(category_label(np.float32(label)) != label for label in kinds)


def category_codes(kinds: tuple[str, ...], is_text: bool, is_double: bool = False) -> Codes:
    """Each category's number, by the value that an input has for it. There is always one."""
    if not is_text:
        keys = np.array(kinds, np.float64 if is_double else np.float32).tolist()
        return {key: code for code, key in enumerate(keys)} or {0.0: 0}
    # ONNX cannot trim or normalise text, so the usual variants of each label are listed.
    return {
        spelling: code
        for code, label in enumerate(kinds)
        for spelling in (label, f" {label}", f"{label} ", unicodedata.normalize("NFD", label))
    } or {"": 0}
