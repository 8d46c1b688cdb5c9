"""Vectors of sixteen lanes, as LLVM's portable vector types.

LLVM maps them to AVX-512, AVX2 or NEON. Operators work lane by lane, and a scalar beside a vector
is spread over the lanes. A comparison gives a mask. Sums are taken in one fixed order, so every
processor gets the same bits. Spans that are loaded as vectors need `LANES` spare elements.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing import templates
from numba.extending import lower_builtin, models, register_model

from weald.engine.machine.spans import element_pointer

LANES = 16
Vector = Any


class VectorType(types.Type):
    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, LANES))


_MASK, _INTS, _FLOATS = map(VectorType, (types.boolean, types.int32, types.float64))
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


def _primitive(typer: Callable[..., Any], name: Any = None) -> Callable[[Any], Any]:
    """Make a code generator callable in kernels. `typer` maps argument types to a signature."""

    def register(generate: Any) -> Any:
        key = name or generate

        class Template(templates.AbstractTemplate):
            def generic(self, arguments: Any, keywords: Any) -> Any:
                return typer(*map(types.unliteral, arguments))

        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return generate(_Emitter(context, builder, signature), *arguments)

        Template.key = key
        templates.infer_global(key, types.Function(Template))
        patterns = [(VectorType, types.Any), (types.Number, VectorType)]
        for pattern in patterns if name else [(types.VarArg(types.Any),)]:
            lower_builtin(key, *pattern)(lower)
        return generate

    return register


class _Emitter:
    """LLVM's instruction builder, with the few vector idioms that the primitives share."""

    def __init__(self, context: Any, builder: Any, signature: Any) -> None:
        self.context, self.builder, self.signature = context, builder, signature

    def pointer(self, span: Any, index: Any) -> Any:
        first = element_pointer(self.context, self.builder, span, index, LANES)
        return self.builder.bitcast(first, ir.VectorType(first.type.pointee, LANES).as_pointer())

    def shuffle(self, first: Any, lanes: Any, second: Any = None) -> Any:
        order = ir.VectorType(_INT32, len(lanes))(list(lanes))
        return self.builder.shuffle_vector(first, second or first.type(None), order)

    def spread(self, value: Any) -> Any:
        if isinstance(value.type, ir.VectorType):
            return value
        empty = ir.VectorType(value.type, LANES)(None)
        return self.shuffle(self.builder.insert_element(empty, value, _INT32(0)), [0] * LANES)

    def arithmetic(self, name: str, left: Any, right: Any) -> Any:
        left, right = self.spread(left), self.spread(right)
        return getattr(self.builder, "f" * _is_float(left) + name)(left, right)

    def compare(self, sign: str, left: Any, right: Any) -> Any:
        left, right = self.spread(left), self.spread(right)
        compare = self.builder.fcmp_ordered if _is_float(left) else self.builder.icmp_signed
        return compare(sign, left, right)

    def pick(self, sign: str, left: Any, right: Any) -> Any:
        left, right = self.spread(left), self.spread(right)
        return self.builder.select(self.compare(sign, left, right), left, right)

    def fold(self, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
        while (half := vector.type.count // 2) > 0:
            lower, upper = range(half), range(half, 2 * half)
            vector = combine(self.shuffle(vector, lower), self.shuffle(vector, upper))
        result = self.builder.extract_element(vector, _INT32(0))
        lane = self.signature.args[0].dtype
        return self.context.cast(self.builder, result, lane, self.signature.return_type)

    def call(self, name: str, result: Any, arguments: list[Any]) -> Any:
        form = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, form, name)
        return self.builder.call(function, arguments)

    def has_compress(self) -> bool:
        return "+avx512f" in self.context.codegen().magic_tuple()[2]

    def bits(self, mask: Any) -> Any:
        return self.builder.zext(self.builder.bitcast(mask, ir.IntType(mask.type.count)), _INT64)


def _is_float(vector: Any) -> bool:
    return not isinstance(vector.type.element, ir.IntType)


def _pair(left: Any, right: Any, result: Any = None) -> Any:
    vectors = [kind for kind in (left, right) if isinstance(kind, VectorType)]
    if not vectors or vectors[0] != vectors[-1]:
        return None
    operands = (kind if kind in vectors else vectors[0].dtype for kind in (left, right))
    return (result or vectors[0])(*operands)


def _folded(vector: VectorType) -> Any:
    return (types.int64 if vector == _INTS else vector.dtype)(vector)


def _define_operators() -> None:
    names = {"add": "add", "sub": "sub", "mul": "mul", "truediv": "div"}
    for python, llvm in (names | {"and_": "and_", "or_": "or_", "rshift": "ashr"}).items():
        for spelling in (python, "i" + python.rstrip("_")):
            _primitive(_pair, getattr(operator, spelling))(
                lambda emit, a, b, llvm=llvm: emit.arithmetic(llvm, a, b)
            )
    signs = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
    for python, sign in signs.items():
        _primitive(lambda a, b: _pair(a, b, _MASK), getattr(operator, python))(
            lambda emit, a, b, sign=sign: emit.compare(sign, a, b)
        )


_define_operators()


@_primitive(lambda span, index: VectorType(span.dtype)(span, types.int64))
def load(emit: _Emitter, span: Any, index: Any) -> Any:
    return emit.builder.load(emit.pointer(span, index), align=1)


@_primitive(lambda span, index, vector: types.none(span, types.int64, VectorType(span.dtype)))
def store(emit: _Emitter, span: Any, index: Any, vector: Any) -> Any:
    emit.builder.store(vector, emit.pointer(span, index), align=1)
    return emit.context.get_dummy_value()


@_primitive(lambda x: _FLOATS(x) if x == types.float64 else _INTS(types.int32))
def spread(emit: _Emitter, value: Any) -> Any:
    """The value in every lane, as float64 or int32."""
    return emit.spread(value)


@_primitive(lambda mask, a, b: _pair(a, b).return_type(mask, *_pair(a, b).args))
def select(emit: _Emitter, mask: Any, chosen: Any, otherwise: Any) -> Any:
    return emit.builder.select(mask, emit.spread(chosen), emit.spread(otherwise))


@_primitive(_pair)
def greater(emit: _Emitter, left: Any, right: Any) -> Any:
    """The greater value in each lane; `right` where either is NaN."""
    return emit.pick(">", left, right)


@_primitive(_pair)
def lesser(emit: _Emitter, left: Any, right: Any) -> Any:
    """The lesser value in each lane; `right` where either is NaN."""
    return emit.pick("<", left, right)


@_primitive(lambda: _INTS())
def lane_numbers(emit: _Emitter) -> Any:
    return ir.VectorType(_INT32, LANES)(list(range(LANES)))


@_primitive(lambda count: _MASK(types.int32))
def first_lanes(emit: _Emitter, count: Any) -> Any:
    return emit.compare("<", lane_numbers(emit), count)


@_primitive(_folded)
def lane_sum(emit: _Emitter, vector: Any) -> Any:
    return emit.fold(vector, lambda a, b: emit.arithmetic("add", a, b))


@_primitive(_folded)
def lane_max(emit: _Emitter, vector: Any) -> Any:
    return emit.fold(vector, lambda a, b: emit.pick(">", a, b))


@_primitive(_folded)
def lane_min(emit: _Emitter, vector: Any) -> Any:
    return emit.fold(vector, lambda a, b: emit.pick("<", a, b))


@_primitive(lambda mask: types.int64(mask))
def lane_bits(emit: _Emitter, mask: Any) -> Any:
    """The mask as an integer, with lane 0 in the lowest bit."""
    return emit.bits(mask)


@_primitive(lambda mask: types.int64(mask))
def count_lanes(emit: _Emitter, mask: Any) -> Any:
    return emit.builder.ctpop(emit.bits(mask))


@_primitive(lambda bits: types.int64(types.int64))
def lowest_bit(emit: _Emitter, bits: Any) -> Any:
    return emit.builder.cttz(bits, cgutils.true_bit)


@_primitive(lambda bits: types.int64(types.int64))
def bit_length(emit: _Emitter, bits: Any) -> Any:
    return emit.builder.sub(_INT64(64), emit.builder.ctlz(bits, cgutils.false_bit))


@_primitive(lambda span, *_: types.none(span, types.int64, _MASK, VectorType(span.dtype)))
def store_chosen(emit: _Emitter, span: Any, place: Any, mask: Any, vector: Any) -> Any:
    """Write the chosen lanes one after another. The span's last element is scratch."""
    builder, element = emit.builder, vector.type.element
    if emit.has_compress():
        # One register at a time, as LLVM's own splitting of this operation crashes.
        width = LANES // 2 if _is_float(vector) else LANES
        name = f"v{width}{element.intrinsic_name}"
        for first in range(0, LANES, width):
            part, chosen = (emit.shuffle(v, range(first, first + width)) for v in (vector, mask))
            arguments = [part, chosen, part.type(ir.Undefined)]
            part = emit.call(f"llvm.experimental.vector.compress.{name}", part.type, arguments)
            count = builder.ctpop(emit.bits(chosen))
            filled = emit.shuffle(first_lanes(emit, builder.trunc(count, _INT32)), range(width))
            pointer = element_pointer(emit.context, builder, span, place, width)
            arguments = [part, builder.bitcast(pointer, part.type.as_pointer()), _INT32(1), filled]
            emit.call(f"llvm.masked.store.{name}.p0", ir.VoidType(), arguments)
            place = builder.add(place, count)
    else:
        scratch, bits = builder.sub(builder.extract_value(span, 1), _INT64(1)), emit.bits(mask)
        for lane in range(LANES):
            is_chosen = builder.and_(builder.lshr(bits, _INT64(lane)), _INT64(1))
            to = builder.add(scratch, builder.mul(builder.sub(place, scratch), is_chosen))
            value = builder.extract_element(vector, _INT32(lane))
            builder.store(value, element_pointer(emit.context, builder, span, to))
            place = builder.add(place, is_chosen)
    return emit.context.get_dummy_value()


@_primitive(lambda span, index: types.none(span, types.int64))
def prefetch(emit: _Emitter, span: Any, index: Any) -> Any:
    place = emit.builder.gep(emit.builder.extract_value(span, 0), [index])
    place = emit.builder.bitcast(place, cgutils.voidptr_t)
    emit.call("llvm.prefetch.p0", ir.VoidType(), [place, _INT32(0), _INT32(2), _INT32(1)])
    return emit.context.get_dummy_value()


@_primitive(lambda value: types.int64(types.int64))
def unvectorised(emit: _Emitter, value: Any) -> Any:
    """The value itself, hidden so that LLVM does not turn its loop into slow vector gathers."""
    return emit.builder.asm(ir.FunctionType(_INT64, [_INT64]), "", "=r,0", [value], False)


@_primitive(lambda vector: _INTS(_FLOATS))
def to_ints(emit: _Emitter, vector: Any) -> Any:
    """Rounded towards zero."""
    return emit.builder.fptosi(vector, ir.VectorType(_INT32, LANES))


@_primitive(lambda vector: VectorType(types.float32)(_INTS))
def to_singles(emit: _Emitter, vector: Any) -> Any:
    return emit.builder.sitofp(vector, ir.VectorType(ir.FloatType(), LANES))


@_primitive(lambda vector: vector(vector))
def running_sum(emit: _Emitter, vector: Any) -> Any:
    for step in (1, 2, 4):
        earlier = [lane - step if lane % 8 >= step else LANES for lane in range(LANES)]
        vector = emit.arithmetic("add", vector, emit.shuffle(vector, earlier))
    return emit.arithmetic("add", vector, emit.shuffle(vector, [LANES] * 8 + [7] * 8))


@_primitive(lambda vector: vector(vector))
def spread_last(emit: _Emitter, vector: Any) -> Any:
    return emit.shuffle(vector, [LANES - 1] * LANES)


@_primitive(lambda vector: types.UniTuple(_FLOATS, 2)(_FLOATS))
def split_exponent(emit: _Emitter, vector: Any) -> Any:
    """Positive numbers as `fraction * 2**exponent`, with fractions between 0.707 and 1.414."""
    builder, longs = emit.builder, ir.VectorType(_INT64, LANES)
    bits = builder.bitcast(vector, longs)
    exponent = builder.ashr(builder.sub(bits, longs(0x3FE6A09E667F3BCD)), longs(52))
    fraction = builder.bitcast(builder.sub(bits, builder.shl(exponent, longs(52))), vector.type)
    exponent = builder.sitofp(builder.trunc(exponent, ir.VectorType(_INT32, LANES)), vector.type)
    return cgutils.pack_array(builder, [fraction, exponent])
