"""A forest as one step of a model that skl2onnx converts.

The outputs have the names, shapes and types that skl2onnx gives to scikit-learn's forests.
"""

from typing import Any

import numpy as np
from onnx import TensorProto, helper
from skl2onnx import update_registered_converter
from skl2onnx.common import data_types as types

from weald.errors import WealdError, listed
from weald.estimators import onnx_export
from weald.estimators.onnx_regressor import regressor_attributes
from weald.forest.forest import Forest

_ML = "ai.onnx.ml"


def register(kind: type) -> None:
    """skl2onnx takes options, and finds a search's best estimator, only for a registered class."""
    options = {"zipmap": [True, False]}
    update_registered_converter(
        kind, _alias(kind), set_shapes, convert, parser=_parse, options=options
    )


def declare_outputs(estimator: Any, scope: Any, inputs: list[Any]) -> list[Any]:
    forest = estimator.forest_
    if not forest.output_classes:
        is_double = isinstance(inputs[0].type, types.DoubleTensorType)
        number = types.DoubleTensorType() if is_double else types.FloatTensorType()
        return [scope.declare_local_variable("variable", number)]
    if forest.n_outputs > 1:
        raise WealdError("skl2onnx takes a classifier of one output. Use the forest's to_onnx.")
    is_text = _labels(forest).dtype == object
    label = (types.StringTensorType if is_text else types.Int64TensorType)([None])
    outputs = {"label": label, "probabilities": types.FloatTensorType()}
    if scope.get_options(estimator, {"zipmap": True})["zipmap"]:
        by_class = types.SequenceType(types.DictionaryType(label, types.FloatTensorType()))
        outputs = {"output_label": label, "output_probability": by_class}
    return [scope.declare_local_variable(name, kind) for name, kind in outputs.items()]


def set_shapes(operator: Any) -> None:
    rows, last = operator.inputs[0].get_first_dimension(), operator.outputs[-1].type
    operator.outputs[0].type.shape = [rows]
    if isinstance(last, types.TensorType):
        last.shape = [rows, operator.raw_operator.forest_.width]


def convert(scope: Any, operator: Any, container: Any) -> None:
    forest, graph = operator.raw_operator.forest_, _Graph(scope, container)
    attributes = regressor_attributes(forest.ensemble)
    matrix = _encoded_inputs(graph, forest, operator.inputs)
    sums = graph.add("TreeEnsembleRegressor", matrix, domain=_ML, version=3, **attributes)
    means, last = graph.add("Div", sums, np.float32(forest.n_trees)), operator.outputs[-1]
    if forest.output_classes:
        labels, winners = _labels(forest), graph.add("ArgMax", sums, axis=1, keepdims=0)
        graph.add("Gather", labels, winners, result=operator.outputs[0].full_name)
    if isinstance(last.type, types.SequenceType):
        keys = {f"classlabels_{'strings' if labels.dtype == object else 'int64s'}": labels.tolist()}
        graph.add("ZipMap", means, domain=_ML, result=last.full_name, **keys)
    else:
        graph.add("Cast", means, to=types.guess_proto_type(last.type), result=last.full_name)


def _alias(kind: type) -> str:
    return f"Weald{kind.__name__}"


def _parse(scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None) -> list[Any]:
    operator = scope.declare_local_operator(_alias(type(model)), model)
    operator.inputs = inputs
    operator.outputs.extend(declare_outputs(model, scope, inputs))
    return operator.outputs


class _Graph:
    """Adds to skl2onnx's graph as `onnx_export` adds to its own."""

    def __init__(self, scope: Any, container: Any) -> None:
        self._unused, self._container = scope.get_unique_variable_name, container

    def add(
        self,
        operator: str,
        *operands: Any,
        result: str | None = None,
        domain: str = "",
        version: int | None = None,
        **attributes: Any,
    ) -> str:
        names = [item if isinstance(item, str) else self._constant(item) for item in operands]
        result = result or self._unused(operator)
        self._container.add_node(operator, names, [result], domain, version, **attributes)
        return result

    def _constant(self, values: Any) -> str:
        name, values = self._unused("constant"), np.asarray(values)
        kind = helper.np_dtype_to_tensor_dtype(values.dtype)
        items = [item.encode() if isinstance(item, str) else item for item in values.flat]
        self._container.add_initializer(name, kind, values.shape, items)
        return name


def _labels(forest: Forest) -> np.ndarray:
    labels = onnx_export.portable(forest.output_classes[0])
    return labels if labels.dtype == object else labels.astype(np.int64)


def _encoded_inputs(graph: _Graph, forest: Forest, inputs: list[Any]) -> str:
    """From the matrix that an earlier step gives, or from an input for each column."""
    schema, by_name = forest.schema, {given.raw_name: given for given in inputs}
    if len(inputs) > 1:
        if absent := [name for name in schema.columns if name not in by_name]:
            raise WealdError(f"Give skl2onnx one matrix, or also inputs named {listed(absent)}.")
    elif (width := inputs[0].get_second_dimension()) not in (None, len(schema.names)):
        raise WealdError(f"The forest has {len(schema.names)} variables, but its input {width}.")
    elif not _is_text(inputs[0]) and all(kinds is None for kinds in schema.categories):
        return onnx_export.as_numbers(graph, forest, inputs[0].full_name)
    parts = []
    for name, span in schema.columns.items():
        given, kinds = (
            by_name[name] if len(inputs) > 1 else inputs[0],
            schema.categories[span.start],
        )
        values = given.full_name
        if len(inputs) == 1:
            values = graph.add("Slice", values, [span.start], [span.stop], [1])
        if kinds is None and not _is_text(given):
            parts.append(onnx_export.as_numbers(graph, forest, values))
        else:
            parts.append(_looked_up(graph, values, _codes(name, kinds, _is_text(given))))
    return graph.add("Concat", *parts, axis=1)


def _is_text(given: Any) -> bool:
    return isinstance(given.type, types.StringTensorType)


def _codes(name: str, kinds: tuple[str, ...] | None, is_text: bool) -> dict[Any, int]:
    if kinds is None:
        raise WealdError(f"{name!r} holds numbers, but its input is text. Give it a numeric type.")
    if is_text:
        return onnx_export.spellings(kinds) or {"": 0}
    if not all(map(onnx_export.is_number, kinds)):
        raise WealdError(f"{name!r} holds text, but its input is numbers. Give it a string type.")
    if onnx_export.needs_float64(kinds):
        raise WealdError(
            f"skl2onnx would round the codes of {name!r} to float32. Give them as text, or use "
            "the forest's to_onnx."
        )
    return onnx_export.numeric_codes(kinds, is_double=False)


def _looked_up(graph: _Graph, values: str, codes: dict[Any, int]) -> str:
    """Each category's number, and NaN for a blank or a new one."""
    is_text = isinstance(next(iter(codes)), str)
    keys: dict[str, Any] = {"keys_strings" if is_text else "keys_floats": list(codes)}
    places = graph.add(
        "LabelEncoder",
        values if is_text else graph.add("Cast", values, to=TensorProto.FLOAT),
        domain=_ML,
        version=2,
        values_floats=list(map(float, codes.values())),
        default_float=np.nan,
        **keys,
    )
    return graph.add("Cast", places, to=TensorProto.DOUBLE)
