"""A SIMD vector type whose arithmetic reads like scalar code.

A `Vector` is an LLVM vector, so it runs on any processor. It has `+ - * /`, comparisons, `abs`,
`max`, `min`, and `sqrt`, `log1p` and `atan` of `math`. A scalar that meets one is broadcast, even in `total = 0.0`, so
a step written for numbers also runs on vectors, a problem per lane. Widths never depend on the processor.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typeconv import Conversion
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model, type_callable

Vector = Any  # what annotations call a value of `VectorType`

REGISTER_BYTES = 32
LANES = 8  # problems side by side: two registers of doubles, so that two chains of operations overlap

I32 = ir.IntType(32)


class VectorType(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}x{lanes})")

    def can_convert_from(self, _: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Float | types.Integer) else None

    def unify(self, context: Any, other: Any) -> Any:
        return self if self.can_convert_from(context, other) else None


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def shuffle(builder: Any, first: Any, second: Any, picks: Any) -> Any:
    """Emit a vector of the given lanes of `first` followed by `second`."""
    picks = list(picks)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(I32, len(picks)), picks))


@lower_cast(types.Float, VectorType)
@lower_cast(types.Integer, VectorType)
def _broadcast(context: Any, builder: Any, scalar: Any, vector: VectorType, value: Any) -> Any:
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, scalar, vector.dtype), I32(0))
    return shuffle(builder, first, empty, [0] * vector.lanes)


def _call_llvm(builder: Any, name: str, *operands: Any) -> Any:
    kind = operands[0].type
    suffix = f"v{kind.count}{kind.element.intrinsic_name}" if isinstance(kind, ir.VectorType) else kind.intrinsic_name
    signature = ir.FunctionType(kind, [kind] * len(operands))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, operands)


def _each_lane(builder: Any, name: str, vector: Any) -> Any:
    """Emit a call of C's function for each lane of doubles."""
    double = vector.type.element
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(double, [double]), name)
    for lane in map(I32, range(vector.type.count)):
        vector = builder.insert_element(vector, builder.call(function, [builder.extract_element(vector, lane)]), lane)
    return vector


def _widest(*operands: Any) -> Any:
    """The one vector type among `operands`, or None."""
    vectors = {operand for operand in operands if isinstance(operand, VectorType)}
    return vectors.pop() if len(vectors) == 1 else None


def _cast_all(context: Any, builder: Any, values: Any, kinds: Any, target: Any) -> list[Any]:
    return [context.cast(builder, value, kind, target) for value, kind in zip(values, kinds, strict=True)]


def _define_unary(function: Any, emit: Callable[..., Any]) -> None:
    type_callable(function)(lambda _: lambda a: _widest(a))
    lower_builtin(function, VectorType)(lambda _, builder, __, values: emit(builder, *values))


def _define_binary(function: Any, emit: Callable[..., Any], gives_mask: bool = False) -> None:
    def result_type(a: Any, b: Any) -> Any:
        vector = _widest(a, b)
        return VectorType(types.boolean, vector.lanes) if vector and gives_mask else vector

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_cast_all(context, builder, values, signature.args, _widest(*signature.args)))

    type_callable(function)(lambda _: result_type)
    for operands in [(VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)]:
        lower_builtin(function, *operands)(lower)


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", b, a), b, a)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_binary(getattr(operator, _name), getattr(ir.IRBuilder, _instruction))
    _define_binary(getattr(operator, f"i{_name}"), getattr(ir.IRBuilder, _instruction))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _define_binary(getattr(operator, _name), _comparison(_symbol), gives_mask=True)
_define_binary(operator.and_, ir.IRBuilder.and_)
_define_binary(operator.or_, ir.IRBuilder.or_)
_define_binary(max, _larger)
_define_binary(min, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", b, a), b, a))
_define_unary(operator.invert, ir.IRBuilder.not_)
_define_unary(math.log1p, lambda builder, a: _each_lane(builder, "log1p", a))
_define_unary(math.atan, lambda builder, a: _each_lane(builder, "atan", a))
_define_unary(operator.neg, ir.IRBuilder.fneg)
_define_unary(abs, lambda builder, a: _call_llvm(builder, "fabs", a))
_define_unary(math.sqrt, lambda builder, a: _call_llvm(builder, "sqrt", a))


@intrinsic
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """`chosen if mask else other` without a branch, for numbers, lane by lane, or item by item of two tuples."""

    def type_of(a: Any, b: Any) -> Any:
        if isinstance(a, types.BaseTuple):
            return types.BaseTuple.from_types([*map(type_of, a, b)], getattr(a, "instance_class", None))
        return _widest(a, b) or (
            VectorType(types.float64, mask.lanes) if isinstance(mask, VectorType) else types.float64
        )

    def select(context: Any, builder: Any, condition: Any, kinds: Any, values: Any) -> Any:
        result = type_of(*kinds)
        if not isinstance(result, types.BaseTuple):
            return builder.select(condition, *_cast_all(context, builder, values, kinds, result))
        items = zip(*(cgutils.unpack_tuple(builder, value) for value in values), strict=True)
        pairs = zip(zip(*kinds, strict=True), items, strict=True)
        return context.make_tuple(builder, result, [select(context, builder, condition, *pair) for pair in pairs])

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return select(context, builder, values[0], signature.args[1:], values[1:])

    return type_of(chosen, other)(mask, chosen, other), emit


@intrinsic
def spread(_: Any, value: Any) -> Any:
    """A number in each of `LANES` lanes of doubles."""
    doubles = VectorType(types.float64, LANES)
    return doubles(doubles), lambda _, __, ___, values: values[0]


@intrinsic
def broadcast(_: Any, value: Any, like: Any) -> Any:
    """`value` as the type of `like`: in every lane, if that is a vector."""
    return like(like, like), lambda _, __, ___, values: values[0]


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a · b + c with one rounding."""
    vector = _widest(a, b, c) or types.float64
    return vector(vector, vector, vector), lambda _, builder, __, values: _call_llvm(builder, "fma", *values)


@intrinsic
def lane_count(_: Any, value: Any) -> Any:
    """Here and below, a number counts as a vector of one lane."""
    return types.intp(value), lambda context, *_: context.get_constant(types.intp, getattr(value, "lanes", 1))


@intrinsic
def in_lane(_: Any, value: Any, index: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.extract_element(*values) if isinstance(value, VectorType) else values[0]

    return getattr(value, "dtype", value)(value, types.intp), emit


def _bits(builder: Any, mask: Any) -> Any:
    return builder.bitcast(mask, ir.IntType(getattr(mask.type, "count", 1)))


@intrinsic
def any_lane(_: Any, mask: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return cgutils.is_not_null(builder, _bits(builder, values[0]))

    return types.boolean(mask), emit


@intrinsic
def lane_bits(_: Any, mask: Any) -> Any:
    """Bit k is lane k."""
    return types.intp(mask), lambda _, builder, __, values: builder.zext(_bits(builder, values[0]), cgutils.intp_t)


def _by_halving(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        total = values[0]
        while half := total.type.count // 2:
            halves = (shuffle(builder, total, total, range(start, start + half)) for start in (0, half))
            total = combine(builder, *halves)
        return builder.extract_element(total, I32(0))

    return emit


_sum_by_halving = _by_halving(ir.IRBuilder.fadd)


@intrinsic
def lane_sum(_: Any, vector: Any) -> Any:
    return vector.dtype(vector), _sum_by_halving


@intrinsic
def lane_max(_: Any, vector: Any) -> Any:
    return vector.dtype(vector), _by_halving(_larger)


@intrinsic
def total_like(_: Any, vector: Any, like: Any) -> Any:
    """Lane-wise sums as the type of `like`: as they are for a problem per lane, else added up."""
    return like(vector, like), (lambda _, __, ___, values: values[0]) if like == vector else _sum_by_halving


@intrinsic
def with_lane(_: Any, vector: Any, index: Any, value: Any) -> Any:
    """`vector` with one lane replaced."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.insert_element(values[0], values[2], values[1]) if isinstance(vector, VectorType) else values[2]

    return vector(vector, types.intp, getattr(vector, "dtype", vector)), emit


@intrinsic
def unzip(_: Any, first: Any, second: Any) -> Any:
    """The even and the odd lanes of two vectors laid end to end."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        halves = [shuffle(builder, values[0], values[1], range(start, 2 * first.lanes, 2)) for start in (0, 1)]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(first, 2)(first, second), emit
