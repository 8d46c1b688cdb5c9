"""A forest as an ONNX graph: encode the inputs, add up the trees, and name the winners.

The graph computes in float64, as the forest does, so that close votes fall the same way.
"""

import os
import unicodedata
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from weald import limits
from weald.estimators.onnx_trees import ensemble_attributes
from weald.files import replacing
from weald.forest.forest import Forest
from weald.schema.labels import category_label, label_order
from weald.tasks import Task
from weald.tasks.classes import Classes
from weald.tasks.links import Link
from weald.version import __version__

_ML = "ai.onnx.ml"
_OPSETS = {"": 21, _ML: 5}
_IR_VERSION = 10
_MOST_BYTES = 2**31 - 2**24  # A protocol buffer holds 2 GiB.


def write_onnx(forest: Forest, path: str | os.PathLike[str], task: Task | None = None) -> None:
    """Write the model that docs/estimators.md describes. A `task` may have a threshold."""
    graph = _Graph(reserved=set(forest.schema.columns))
    matrix = _encoded_inputs(graph, forest)
    sources = forest.score_forests or (forest,)
    attributes = [ensemble_attributes(source.ensemble) for source in sources]
    size = sum(values.nbytes for each in attributes for values in each.values())
    limits.refuse_above(
        _MOST_BYTES, size, "bytes in the ONNX model", "Train fewer trees, or larger leaves."
    )
    sums = [
        graph.add(
            "TreeEnsemble",
            matrix,
            domain=_ML,
            n_targets=forest.ensemble.layout.width,
            **{name: _attribute(name, values) for name, values in each.items()},
        )
        for each in attributes
    ]
    scores = graph.add("Div", graph.add("Concat", *sums, axis=1), np.float64(forest.n_rounds))
    means = _linked(graph, forest.link, scores)
    if isinstance(task := task or forest.task, Classes):
        _class_outputs(graph, forest, means, task)
    else:
        _number_output(graph, forest, means)
    with replacing(path) as draft:
        draft.write_bytes(graph.model().SerializeToString())


class _Graph:
    def __init__(self, reserved: set[str]) -> None:
        self._proto = helper.make_graph([], "forest", [], [])
        self._names = reserved

    def input(self, name: str, kind: int, width: int) -> str:
        self._proto.input.append(helper.make_tensor_value_info(name, kind, ["rows", width]))
        return name

    def output(self, name: str, value: str, kind: int, *widths: int) -> None:
        name = self._unused(name)
        self._proto.node.append(helper.make_node("Identity", [value], [name]))
        self._proto.output.append(helper.make_tensor_value_info(name, kind, ["rows", *widths]))

    def add(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """Apply an operator to named values and constants, and return its result's name."""
        names = [item if isinstance(item, str) else self._constant(item) for item in operands]
        result = self._unused(f"{operator}_{len(self._proto.node)}")
        self._proto.node.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def model(self) -> Any:
        return helper.make_model(
            self._proto,
            opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name="weald",
            producer_version=__version__,
        )

    def _constant(self, values: Any) -> str:
        name = self._unused(f"constant_{len(self._proto.initializer)}")
        self._proto.initializer.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def _unused(self, name: str) -> str:
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name


def _attribute(name: str, values: np.ndarray) -> Any:
    is_tensor = values.dtype.kind == "f" or name == "nodes_modes"
    return numpy_helper.from_array(values) if is_tensor else values.astype(np.int64).tolist()


def _encoded_inputs(graph: _Graph, forest: Forest) -> str:
    """One matrix if every column holds numbers, else an input for each column."""
    schema = forest.schema
    is_text = [not all(map(is_number, kinds or ())) for kinds in schema.categories]
    is_double = forest.needs_float64 or any(
        needs_float64(kinds or ())
        for kinds, text in zip(schema.categories, is_text, strict=True)
        if not text
    )
    number = TensorProto.DOUBLE if is_double else TensorProto.FLOAT
    matrix = None if any(is_text) else graph.input("X", number, len(schema.names))
    if matrix and all(kinds is None for kinds in schema.categories):
        return as_numbers(graph, forest, matrix)
    parts = []
    for name, span in schema.columns.items():
        kinds, text = schema.categories[span.start], is_text[span.start]
        if matrix:
            values = graph.add("Slice", matrix, [span.start], [span.stop], [1])
        else:
            kind = TensorProto.STRING if text else number
            values = graph.input(name, kind, span.stop - span.start)
        if kinds is None:
            parts.append(as_numbers(graph, forest, values))
        else:
            codes = spellings(kinds) if text else numeric_codes(kinds, is_double)
            parts.append(_looked_up(graph, values, codes, text))
    return graph.add("Concat", *parts, axis=1)


def is_number(label: str) -> bool:
    """Whether a number stands for this category, which is not so for "007" or "1.50"."""
    return not label_order(label)[0] and category_label(float(label)) == label


def needs_float64(kinds: tuple[str, ...]) -> bool:
    with np.errstate(over="ignore"):
        return any(category_label(np.float32(label)) != label for label in kinds)


def numeric_codes(kinds: tuple[str, ...], is_double: bool) -> dict[Any, int]:
    keys = np.array(kinds, np.float64 if is_double else np.float32).tolist()
    return {key: code for code, key in enumerate(keys)} or {0.0: 0}


def spellings(kinds: tuple[str, ...]) -> dict[Any, int]:
    """ONNX cannot trim or normalise text, so the usual variants of each label are listed."""
    return {
        spelling: code
        for code, label in enumerate(kinds)
        for spelling in (label, f" {label}", f"{label} ", unicodedata.normalize("NFD", label))
    }


def as_numbers(graph: Any, forest: Forest, values: str) -> str:
    if not forest.needs_float64:
        values = graph.add("Cast", values, to=TensorProto.FLOAT)
        # This leaves every value as it is. Without it, a runtime may cancel the two casts.
        values = graph.add("Max", values, values)
    return graph.add("Cast", values, to=TensorProto.DOUBLE)


def _looked_up(graph: _Graph, values: str, codes: dict[Any, int], is_text: bool) -> str:
    """Each category's number, and NaN for a blank or a new one."""
    return graph.add(
        "LabelEncoder",
        values if is_text else graph.add("Cast", values, to=TensorProto.DOUBLE),
        domain=_ML,
        keys_tensor=numpy_helper.from_array(np.array(list(codes), object if is_text else float)),
        values_tensor=numpy_helper.from_array(np.array(list(codes.values()), float)),
        default_tensor=numpy_helper.from_array(np.array([np.nan])),
    )


def _linked(graph: _Graph, link: Link, scores: str) -> str:
    """As `Link.predictions`."""
    if link is Link.IDENTITY:
        return scores
    if link is Link.LOG:
        return graph.add("Exp", scores)
    if link is Link.LOGIT:
        scores = graph.add("Mul", scores, np.array([0.0, 1.0]))
    return graph.add("Softmax", scores, axis=1)


def _number_output(graph: _Graph, forest: Forest, means: str) -> None:
    if forest.n_outputs == 1:
        graph.output("prediction", graph.add("Squeeze", means, [1]), TensorProto.DOUBLE)
    else:
        graph.output("prediction", means, TensorProto.DOUBLE, forest.n_outputs)


def _class_outputs(graph: _Graph, forest: Forest, means: str, task: Classes) -> None:
    counts = list(map(len, forest.output_classes))
    bounds, is_single = np.cumsum([0, *counts]), forest.n_outputs == 1
    labels = portable(np.concatenate(forest.output_classes))
    shares = [
        graph.add("Slice", means, bounds[output : output + 1], bounds[output + 1 : output + 2], [1])
        for output in range(forest.n_outputs)
    ]
    winners = [graph.add("ArgMax", part, axis=1, keepdims=int(not is_single)) for part in shares]
    places = winners[0] if is_single else graph.add("Concat", *winners, axis=1)
    if (positive := task.positive) is not None and (least := task.threshold) is not None:
        share = graph.add("Gather", means, np.int64(positive), axis=1)
        is_positive = graph.add("GreaterOrEqual", share, np.float64(least))
        places = graph.add("Where", is_positive, np.int64(positive), np.int64(1 - positive))
    graph.output(
        "label",
        graph.add("Gather", labels, graph.add("Add", places, bounds[:-1])),
        helper.np_dtype_to_tensor_dtype(labels.dtype),
        *([] if is_single else [forest.n_outputs]),
    )
    for output, (part, count) in enumerate(zip(shares, counts, strict=True)):
        name = "probabilities" if is_single else f"probabilities_{output}"
        graph.output(name, part, TensorProto.DOUBLE, count)


def portable(labels: np.ndarray) -> np.ndarray:
    """Classes as numbers, truth values or text."""
    labels = np.array(labels.tolist()) if labels.dtype == object else labels
    return labels if labels.dtype.kind in "biuf" else labels.astype(str).astype(object)
