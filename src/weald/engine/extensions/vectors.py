"""Vectors of sixteen lanes, as LLVM's portable vector types.

LLVM maps them to AVX-512, AVX2 or NEON. Operators work lane by lane, and a scalar beside a vector
is spread over the lanes. A comparison gives a mask. Sums are taken in one fixed order, so every
processor gets the same bits. Spans that are loaded as vectors need `LANES` spare elements.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from weald.engine.extensions.emitter import (
    FLOATS,
    HAS_AVX512,
    INT32,
    INT64,
    INTS,
    LANES,
    MASK,
    Emitter,
    VectorType,
    is_float,
    pair_signature,
    primitive,
)
from weald.engine.extensions.spans import element_pointer

Vector = Any


def _folded(vector: VectorType) -> Any:
    return (types.int64 if vector == INTS else vector.dtype)(vector)


def _define_operators() -> None:
    names = {"add": "add", "sub": "sub", "mul": "mul", "truediv": "div"}
    names |= {"and_": "and_", "or_": "or_", "xor": "xor", "lshift": "shl", "rshift": "ashr"}
    for python, llvm in names.items():
        for spelling in (python, "i" + python.rstrip("_")):
            primitive(pair_signature, getattr(operator, spelling))(
                lambda emit, a, b, llvm=llvm: emit.arithmetic(llvm, a, b)
            )
    signs = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
    for python, sign in signs.items():
        primitive(lambda a, b: pair_signature(a, b, MASK), getattr(operator, python))(
            lambda emit, a, b, sign=sign: emit.mask(emit.compare(sign, a, b))
        )


_define_operators()


@primitive(lambda span, index: VectorType(span.dtype)(span, types.int64))
def load(emit: Emitter, span: Any, index: Any) -> Any:
    return emit.builder.load(emit.pointer(span, index), align=1)


@primitive(lambda span, index, vector: types.none(span, types.int64, VectorType(span.dtype)))
def store(emit: Emitter, span: Any, index: Any, vector: Any) -> Any:
    emit.builder.store(vector, emit.pointer(span, index), align=1)
    return emit.context.get_dummy_value()


@primitive(lambda x: FLOATS(x) if x == types.float64 else INTS(types.int32))
def spread(emit: Emitter, value: Any) -> Any:
    """The value in every lane, as float64 or int32."""
    return emit.spread(value)


@primitive(lambda mask, a, b: pair_signature(a, b).return_type(mask, *pair_signature(a, b).args))
def select(emit: Emitter, mask: Any, chosen: Any, otherwise: Any) -> Any:
    return emit.builder.select(emit.flags(mask), emit.spread(chosen), emit.spread(otherwise))


@primitive(pair_signature)
def greater(emit: Emitter, left: Any, right: Any) -> Any:
    """The greater value in each lane; `right` where either is NaN."""
    return emit.pick(">", left, right)


@primitive(pair_signature)
def lesser(emit: Emitter, left: Any, right: Any) -> Any:
    """The lesser value in each lane; `right` where either is NaN."""
    return emit.pick("<", left, right)


@primitive(lambda size: types.int64(types.int64))
def padded(emit: Emitter, size: Any) -> Any:
    """The size, rounded up to whole vectors."""
    return emit.builder.and_(emit.builder.add(size, INT64(LANES - 1)), INT64(-LANES))


@primitive(lambda: INTS())
def lane_numbers(emit: Emitter) -> Any:
    return ir.VectorType(INT32, LANES)(list(range(LANES)))


@primitive(lambda count: MASK(types.int32))
def first_lanes(emit: Emitter, count: Any) -> Any:
    return emit.mask(emit.compare("<", lane_numbers(emit), count))


@primitive(lambda vector: vector.dtype(vector))
def first_lane(emit: Emitter, vector: Any) -> Any:
    return emit.builder.extract_element(vector, INT32(0))


@primitive(_folded)
def lane_sum(emit: Emitter, vector: Any) -> Any:
    return emit.fold(vector, lambda a, b: emit.arithmetic("add", a, b))


@primitive(_folded)
def lane_max(emit: Emitter, vector: Any) -> Any:
    return emit.fold(vector, lambda a, b: emit.pick(">", a, b))


@primitive(_folded)
def lane_min(emit: Emitter, vector: Any) -> Any:
    return emit.fold(vector, lambda a, b: emit.pick("<", a, b))


@primitive(lambda mask: types.int64(mask))
def lane_bits(emit: Emitter, mask: Any) -> Any:
    """The mask as an integer, with lane 0 in the lowest bit."""
    return emit.bits(mask)


@primitive(lambda mask: types.int64(mask))
def count_lanes(emit: Emitter, mask: Any) -> Any:
    return emit.builder.ctpop(emit.bits(mask))


@primitive(lambda bits: types.int64(types.int64))
def lowest_bit(emit: Emitter, bits: Any) -> Any:
    return emit.builder.cttz(bits, cgutils.true_bit)


@primitive(lambda bits: types.int64(types.int64))
def bit_length(emit: Emitter, bits: Any) -> Any:
    return emit.builder.sub(INT64(64), emit.builder.ctlz(bits, cgutils.false_bit))


@primitive(lambda: types.boolean())
def has_compress(emit: Emitter) -> Any:
    """Whether `store_chosen` is one instruction, as a constant of compilation."""
    return cgutils.true_bit if HAS_AVX512 else cgutils.false_bit


@primitive(lambda span, *_: types.none(span, types.int64, MASK, VectorType(span.dtype)))
def store_chosen(emit: Emitter, span: Any, place: Any, mask: Any, vector: Any) -> Any:
    """Write the chosen lanes one after another. The rest of sixteen places may be overwritten."""
    builder, width = emit.builder, emit.compress_width(vector)
    for first, chosen in zip(range(0, LANES, width), emit.parts(mask, width), strict=True):
        part = emit.shuffle(vector, range(first, first + width))
        pointer = element_pointer(emit.context, builder, span, place, width)
        pointer = builder.bitcast(pointer, part.type.as_pointer())
        builder.store(emit.compress(part, chosen), pointer, align=1)
        place = builder.add(place, builder.ctpop(emit.bits(chosen)))
    return emit.context.get_dummy_value()


@primitive(lambda span, index: types.none(span, types.int64))
def prefetch(emit: Emitter, span: Any, index: Any) -> Any:
    place = emit.builder.gep(emit.builder.extract_value(span, 0), [index])
    place = emit.builder.bitcast(place, cgutils.voidptr_t)
    emit.call("llvm.prefetch.p0", ir.VoidType(), [place, INT32(0), INT32(3), INT32(1)])
    return emit.context.get_dummy_value()


@primitive(lambda span, index: types.none(span, types.int64))
def touch(emit: Emitter, span: Any, index: Any) -> Any:
    """Read an element only to have it cached. An atomic read is one that LLVM does not drop."""
    place = element_pointer(emit.context, emit.builder, span, index)
    emit.builder.load_atomic(emit.builder.bitcast(place, cgutils.voidptr_t), "monotonic", 1)
    return emit.context.get_dummy_value()


@primitive(lambda value: types.int64(types.int64))
def unvectorised(emit: Emitter, value: Any) -> Any:
    """The value itself, hidden so that LLVM does not turn its loop into slow vector gathers."""
    return emit.builder.asm(ir.FunctionType(INT64, [INT64]), "", "=r,0", [value], False)


@primitive(lambda vector: INTS(vector))
def to_ints(emit: Emitter, vector: Any) -> Any:
    """Rounded towards zero."""
    return emit.builder.fptosi(vector, ir.VectorType(INT32, LANES))


@primitive(lambda vector: VectorType(types.float32)(INTS))
def to_singles(emit: Emitter, vector: Any) -> Any:
    return emit.builder.sitofp(vector, ir.VectorType(ir.FloatType(), LANES))


@primitive(lambda vector: FLOATS(vector))
def to_floats(emit: Emitter, vector: Any) -> Any:
    widen = emit.builder.fpext if is_float(vector) else emit.builder.sitofp
    return widen(vector, ir.VectorType(ir.DoubleType(), LANES))


@primitive(lambda span, vector: VectorType(span.dtype)(span, FLOATS))
def to_elements(emit: Emitter, span: Any, vector: Any) -> Any:
    """As the elements of the span, which are float64 or int32."""
    return to_ints(emit, vector) if emit.signature.return_type == INTS else vector


@primitive(lambda vector: vector(vector))
def running_sum(emit: Emitter, vector: Any) -> Any:
    """Floats fill two registers, which are summed apart and then joined."""
    width = LANES // 2 if is_float(vector) else LANES
    for step in (1, 2, 4, 8)[: width.bit_length() - 1]:
        earlier = [lane - step if lane % width >= step else LANES for lane in range(LANES)]
        vector = emit.arithmetic("add", vector, emit.shuffle(vector, earlier))
    if width == LANES:
        return vector
    return emit.arithmetic("add", vector, emit.shuffle(vector, [LANES] * 8 + [7] * 8))


@primitive(lambda vector: vector(vector))
def spread_last(emit: Emitter, vector: Any) -> Any:
    return emit.shuffle(vector, [LANES - 1] * LANES)


@primitive(lambda vector: types.UniTuple(FLOATS, 2)(FLOATS))
def split_exponent(emit: Emitter, vector: Any) -> Any:
    """Positive numbers as `fraction * 2**exponent`, with fractions between 0.707 and 1.414."""
    builder, longs = emit.builder, ir.VectorType(INT64, LANES)
    bits = builder.bitcast(vector, longs)
    exponent = builder.ashr(builder.sub(bits, longs(0x3FE6A09E667F3BCD)), longs(52))
    fraction = builder.bitcast(builder.sub(bits, builder.shl(exponent, longs(52))), vector.type)
    exponent = builder.sitofp(builder.trunc(exponent, ir.VectorType(INT32, LANES)), vector.type)
    return cgutils.pack_array(builder, [fraction, exponent])
