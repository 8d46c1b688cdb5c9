"""The vector type, and how a primitive on it is typed and written as LLVM instructions."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing import templates
from numba.extending import lower_builtin, models, register_model

from weald.engine.extensions.spans import element_pointer
from weald.engine.jit.target import INSTRUCTION_SET

LANES = 16
HAS_AVX512 = "+avx512f" in INSTRUCTION_SET.features
_HAS_ONLY_AVX2 = "+avx2" in INSTRUCTION_SET.features and not HAS_AVX512


class VectorType(types.Type):
    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        is_wide_mask = _HAS_ONLY_AVX2 and vector == MASK
        lane = INT32 if is_wide_mask else manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, LANES))


MASK, INTS, FLOATS = map(VectorType, (types.boolean, types.int32, types.float64))
INT32, INT64 = ir.IntType(32), ir.IntType(64)


def primitive(typer: Callable[..., Any], name: Any = None) -> Callable[[Any], Any]:
    """Make a code generator callable in kernels. `typer` maps argument types to a signature."""

    def register(generate: Any) -> Any:
        key = name or generate

        class Template(templates.AbstractTemplate):
            def generic(self, arguments: Any, keywords: Any) -> Any:
                return typer(*map(types.unliteral, arguments))

        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return generate(Emitter(context, builder, signature), *arguments)

        Template.key = key
        templates.infer_global(key, types.Function(Template))
        patterns = [(VectorType, types.Any), (types.Number, VectorType)]
        for pattern in patterns if name else [(types.VarArg(types.Any),)]:
            lower_builtin(key, *pattern)(lower)
        return generate

    return register


class Emitter:
    """LLVM's instruction builder, with the few vector idioms that the primitives share."""

    def __init__(self, context: Any, builder: Any, signature: Any) -> None:
        self.context, self.builder, self.signature = context, builder, signature

    def pointer(self, span: Any, index: Any) -> Any:
        first = element_pointer(self.context, self.builder, span, index, LANES)
        return self.builder.bitcast(first, ir.VectorType(first.type.pointee, LANES).as_pointer())

    def shuffle(self, first: Any, lanes: Any, second: Any = None) -> Any:
        order = ir.VectorType(INT32, len(lanes))(list(lanes))
        return self.builder.shuffle_vector(first, second or first.type(None), order)

    def spread(self, value: Any) -> Any:
        if isinstance(value.type, ir.VectorType):
            return value
        empty = ir.VectorType(value.type, LANES)(None)
        return self.shuffle(self.builder.insert_element(empty, value, INT32(0)), [0] * LANES)

    def arithmetic(self, name: str, left: Any, right: Any) -> Any:
        left, right = self.spread(left), self.spread(right)
        if _HAS_ONLY_AVX2 and self.signature.return_type == MASK:
            left, right = self._hidden(self.mask(left)), self._hidden(self.mask(right))
        return getattr(self.builder, "f" * is_float(left) + name)(left, right)

    def compare(self, sign: str, left: Any, right: Any) -> Any:
        left, right = self.spread(left), self.spread(right)
        compare = self.builder.fcmp_ordered if is_float(left) else self.builder.icmp_signed
        return compare(sign, left, right)

    def mask(self, flags: Any) -> Any:
        """AVX2 has no registers for masks, so there a lane is all ones or all zeros."""
        return self.builder.sext(flags, ir.VectorType(INT32, LANES)) if _HAS_ONLY_AVX2 else flags

    def flags(self, mask: Any) -> Any:
        return self.compare("<", mask, mask.type(None)) if _HAS_ONLY_AVX2 else mask

    def _hidden(self, mask: Any) -> Any:
        """Were LLVM to see flags in it, it would pack them into bytes and unpack them for use."""
        halves = self._halves(mask)
        form = ir.FunctionType(halves[0].type, [halves[0].type])
        low, high = (self.builder.asm(form, "", "=x,0", [half], False) for half in halves)
        return self.shuffle(low, range(LANES), high)

    def _halves(self, mask: Any) -> list[Any]:
        return [self.shuffle(mask, range(first, first + 8)) for first in (0, 8)]

    def pick(self, sign: str, left: Any, right: Any) -> Any:
        left, right = self.spread(left), self.spread(right)
        return self.builder.select(self.compare(sign, left, right), left, right)

    def fold(self, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
        while (half := vector.type.count // 2) > 0:
            lower, upper = range(half), range(half, 2 * half)
            vector = combine(self.shuffle(vector, lower), self.shuffle(vector, upper))
        result = self.builder.extract_element(vector, INT32(0))
        lane = self.signature.args[0].dtype
        return self.context.cast(self.builder, result, lane, self.signature.return_type)

    def call(self, name: str, result: Any, arguments: list[Any]) -> Any:
        form = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, form, name)
        return self.builder.call(function, arguments)

    def compress_width(self, vector: Any) -> int:
        """The lanes of one register, as LLVM's own splitting of a compression crashes."""
        words = 16 if HAS_AVX512 else 8 if _HAS_ONLY_AVX2 else 0
        return max(1, words // (1 + is_float(vector)))

    def compress(self, part: Any, chosen: Any) -> Any:
        """One register with its chosen lanes first. AVX2 looks the order up in a table."""
        builder, width = self.builder, part.type.count
        if width == 1:
            return part
        if HAS_AVX512:
            name = f"llvm.experimental.vector.compress.v{width}{part.type.element.intrinsic_name}"
            return self.call(name, part.type, [part, chosen, part.type(None)])
        words = ir.VectorType(INT32, 8)
        table = self.context.insert_const_bytes(builder.module, _orders(width), f"orders{width}")
        table = builder.bitcast(table, ir.VectorType(ir.IntType(8), 8).as_pointer())
        order = builder.zext(builder.load(builder.gep(table, [self.bits(chosen)]), align=1), words)
        moved = self.call("llvm.x86.avx2.permd", words, [builder.bitcast(part, words), order])
        return builder.bitcast(moved, part.type)

    def parts(self, mask: Any, width: int) -> list[Any]:
        """The mask for each register of `width` lanes. With AVX2 it is already in bits."""
        builder, firsts = self.builder, range(0, LANES, width)
        if not _HAS_ONLY_AVX2:
            return [self.shuffle(mask, range(first, first + width)) for first in firsts]
        floats, name = ir.VectorType(ir.FloatType(), 8), "llvm.x86.avx.movmsk.ps.256"
        signs = [self.call(name, INT32, [builder.bitcast(h, floats)]) for h in self._halves(mask)]
        shifted = [builder.lshr(signs[first >> 3], INT32(first & 7)) for first in firsts]
        return [builder.and_(each, INT32(2**width - 1)) for each in shifted]

    def bits(self, part: Any) -> Any:
        """A mask, or one of its `parts`, as an integer."""
        builder = self.builder
        if not _HAS_ONLY_AVX2:
            return builder.zext(builder.bitcast(part, ir.IntType(part.type.count)), INT64)
        if part.type != INT32:
            low, high = self.parts(part, 8)
            part = builder.or_(low, builder.shl(high, INT32(8)))
        return builder.zext(part, INT64)


def _orders(width: int) -> bytes:
    """For each mask of `width` lanes, the eight words of a register with the chosen ones first."""
    return bytes(
        word
        for mask in range(2**width)
        for word in sorted(range(8), key=lambda word: not mask >> (word * width // 8) & 1)
    )


def is_float(vector: Any) -> bool:
    return not isinstance(vector.type.element, ir.IntType)


def pair_signature(left: Any, right: Any, result: Any = None) -> Any:
    vectors = [kind for kind in (left, right) if isinstance(kind, VectorType)]
    if not vectors or vectors[0] != vectors[-1]:
        return None
    operands = (kind if kind in vectors else vectors[0].dtype for kind in (left, right))
    return (result or vectors[0])(*operands)
