"""`Span`: a C-ordered array cut down to a pointer and a shape, whose items may be vectors.

It has `len`, `.shape`, iteration, integer indexing and slices of its first axis; fewer indices than axes
give a sub-span, to which a span or a number can be assigned. It does not wrap negative indices, which
costs numba's arrays a test in every inner loop. It owns nothing, and numba frees an array after its
last mention, so make spans only of a function's arguments.

A wrong index is silent, except in the checked mode of `checks.py`.
"""

import functools
import math
import operator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import RefType, iternext_impl
from numba.core.typing import signature as signature_of
from numba.extending import intrinsic, lower_builtin, make_attribute_wrapper, models, register_model, type_callable

from .checks import check_index, check_range
from .simd import I32, LANES, REGISTER_BYTES, VectorType

Span = Any  # what annotations call a value of `SpanType`


class SpanType(types.IterableType):
    def __init__(self, dtype: Any, ndim: int) -> None:
        self.dtype, self.ndim = dtype, ndim
        super().__init__(f"Span({dtype}, {ndim})")

    @property
    def alignment(self) -> int:
        return getattr(getattr(self.dtype, "dtype", self.dtype), "bitwidth", 8) // 8

    @property
    def iterator_type(self) -> Any:
        return _IteratorType(self)


class _IteratorType(types.SimpleIteratorType):
    def __init__(self, source: SpanType) -> None:
        self.source = source
        super().__init__(f"iter({source})", _item_type(source, types.intp))


@register_model(_IteratorType)
class _IteratorModel(models.StructModel):
    def __init__(self, manager: Any, kind: _IteratorType) -> None:
        super().__init__(manager, kind, [("source", kind.source), ("index", types.EphemeralPointer(types.intp))])


@register_model(SpanType)
class _SpanModel(models.StructModel):
    def __init__(self, manager: Any, kind: SpanType) -> None:
        members = [("data", types.CPointer(kind.dtype)), ("shape", types.UniTuple(types.intp, kind.ndim))]
        super().__init__(manager, kind, members)


make_attribute_wrapper(SpanType, "shape", "shape")


def pack_span(context: Any, builder: Any, kind: SpanType, data: Any, shape: list[Any]) -> Any:
    result = cgutils.create_struct_proxy(kind)(context, builder)
    result.data = builder.bitcast(data, context.get_data_type(kind.dtype).as_pointer())
    result.shape = cgutils.pack_array(builder, shape)
    return result._getvalue()


def unpack_span(context: Any, builder: Any, kind: Any, value: Any) -> tuple[Any, list[Any]]:
    """The pointer and the shape of a span or an array."""
    fields = cgutils.create_struct_proxy(kind)(context, builder, value)
    return fields.data, cgutils.unpack_tuple(builder, fields.shape)


def _locate(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, list[Any]]:
    """The address of `values[0][values[1]]`, and the axes that the index leaves."""
    data, shape = unpack_span(context, builder, signature.args[0], values[0])
    if isinstance(signature.args[1], types.SliceType):
        bounds = context.make_helper(builder, signature.args[1], values[1])
        stop = builder.select(builder.icmp_signed("<", bounds.stop, shape[0]), bounds.stop, shape[0])
        check_range(context, builder, bounds.start, stop, shape[0])
        return advance(builder, data, shape, [bounds.start]), [builder.sub(stop, bounds.start), *shape[1:]]
    if isinstance(signature.args[1], types.Integer):
        indices = [(values[1], signature.args[1])]
    else:
        indices = list(zip(cgutils.unpack_tuple(builder, values[1]), signature.args[1], strict=True))
    positions = [context.cast(builder, value, kind, types.intp) for value, kind in indices]
    for position, length in zip(positions, shape, strict=False):
        check_index(context, builder, position, length)
    return advance(builder, data, shape, positions), shape[len(positions) :]


def advance(builder: Any, data: Any, shape: list[Any], positions: list[Any]) -> Any:
    offset = cgutils.intp_t(0)
    for axis, length in enumerate(shape):
        offset = builder.mul(offset, length)
        if axis < len(positions):
            offset = builder.add(offset, positions[axis])
    return builder.gep(data, [offset], inbounds=True)


def vector_pointer(context: Any, builder: Any, kind: Any, source: Any, index: Any, count: int) -> Any:
    """Emit the address of `count` numbers of a 1-D span, from `index` on, as that of one vector."""
    data, shape = unpack_span(context, builder, kind, source)
    check_range(context, builder, index, builder.add(index, index.type(count)), shape[0])
    vector = ir.VectorType(context.get_data_type(kind.dtype), count)
    return builder.bitcast(advance(builder, data, shape, [index]), vector.as_pointer())


def _item_type(kind: Any, index: Any) -> Any:
    if isinstance(kind, SpanType) and isinstance(index, types.SliceType) and not index.has_step:
        return kind
    if not isinstance(kind, SpanType) or not isinstance(index, types.Integer | types.BaseTuple):
        return None
    left = kind.ndim - (1 if isinstance(index, types.Integer) else len(index))
    return SpanType(kind.dtype, left) if left else kind.dtype


type_callable(len)(lambda _: lambda kind: types.intp if isinstance(kind, SpanType) else None)
type_callable(operator.getitem)(lambda _: _item_type)
type_callable(operator.setitem)(lambda _: lambda kind, index, value: _item_type(kind, index) and types.void)


@lower_builtin(len, SpanType)
def _length(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return unpack_span(context, builder, signature.args[0], values[0])[1][0]


@lower_builtin(operator.getitem, SpanType, types.Any)
def _get(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address, left = _locate(context, builder, signature, values)
    if left:
        return pack_span(context, builder, signature.return_type, address, left)
    item = builder.load(address, align=signature.args[0].alignment)
    return context.data_model_manager[signature.return_type].from_data(builder, item)


@lower_builtin(operator.setitem, SpanType, types.Any, types.Any)
def _set(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind, _, given = signature.args
    address, left = _locate(context, builder, signature, values)
    count = functools.reduce(builder.mul, left, cgutils.intp_t(1))
    if isinstance(given, SpanType):
        assert given.dtype == kind.dtype
        source, shape = unpack_span(context, builder, given, values[2])
        check_range(context, builder, count, functools.reduce(builder.mul, shape), count)
        cgutils.raw_memmove(builder, address, source, count, context.get_abi_sizeof(context.get_data_type(kind.dtype)))
        return context.get_dummy_value()
    item = context.get_value_as_data(builder, kind.dtype, context.cast(builder, values[2], given, kind.dtype))
    if left:
        with cgutils.for_range(builder, count) as loop:
            builder.store(item, builder.gep(address, [loop.index], inbounds=True), align=kind.alignment)
    else:
        builder.store(item, address, align=kind.alignment)
    return context.get_dummy_value()


@lower_builtin("getiter", SpanType)
def _iterate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    iterator = context.make_helper(builder, signature.return_type)
    iterator.source = values[0]
    iterator.index = cgutils.alloca_once_value(builder, cgutils.intp_t(0))
    return iterator._getvalue()


@lower_builtin("iternext", _IteratorType)
@iternext_impl(RefType.UNTRACKED)
def _next(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    kind = signature.args[0]
    iterator = context.make_helper(builder, kind, values[0])
    index = builder.load(iterator.index)
    is_valid = builder.icmp_signed("<", index, unpack_span(context, builder, kind.source, iterator.source)[1][0])
    result.set_valid(is_valid)
    with builder.if_then(is_valid):
        result.yield_(
            _get(context, builder, signature_of(kind.yield_type, kind.source, types.intp), [iterator.source, index])
        )
        builder.store(builder.add(index, index.type(1)), iterator.index)


def view_in_lanes(source: Any, lanes: int) -> Any:
    if getattr(source, "layout", "C") != "C":
        return None
    result = SpanType(VectorType(source.dtype, lanes) if lanes > 1 else source.dtype, source.ndim)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        data, (*outer, last) = unpack_span(context, builder, source, values[0])
        return pack_span(context, builder, result, data, [*outer, builder.udiv(last, last.type(lanes))])

    return result(source), emit


@intrinsic
def span(_: Any, array: Any) -> Any:
    return view_in_lanes(array, 1)


@intrinsic
def as_vectors(_: Any, array: Any) -> Any:
    """View the last axis as registers. A remainder is left out, so only 1-D input may have one."""
    return view_in_lanes(array, REGISTER_BYTES * 8 // array.dtype.bitwidth)


@intrinsic
def as_lanes(_: Any, array: Any) -> Any:
    """View the last axis as vectors of `LANES` items."""
    return view_in_lanes(array, LANES)


@intrinsic
def as_numbers(_: Any, vectors: Any) -> Any:
    """View a 1-D span of vectors as their items."""
    result = SpanType(vectors.dtype.dtype, 1)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        data, (length,) = unpack_span(context, builder, vectors, values[0])
        return pack_span(context, builder, result, data, [builder.mul(length, length.type(vectors.dtype.lanes))])

    return result(vectors), emit


@intrinsic
def span_at(_: Any, address: Any, length: Any, like: Any) -> Any:
    """`length` items of the dtype of `like`, at an address that the caller keeps valid."""
    result = SpanType(like.dtype, 1)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return pack_span(context, builder, result, builder.inttoptr(values[0], cgutils.voidptr_t), [values[1]])

    return result(types.intp, types.intp, like), emit


@intrinsic
def flattened(_: Any, source: Any) -> Any:
    result = SpanType(source.dtype, 1)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        data, shape = unpack_span(context, builder, source, values[0])
        return pack_span(context, builder, result, data, [functools.reduce(builder.mul, shape)])

    return result(source), emit


@intrinsic
def as_rows(_: Any, source: Any) -> Any:
    """With all axes but the last run together."""
    result = SpanType(source.dtype, 2)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        data, (*outer, last) = unpack_span(context, builder, source, values[0])
        return pack_span(context, builder, result, data, [functools.reduce(builder.mul, outer), last])

    return result(source), emit


@intrinsic
def section(_: Any, source: Any, start: Any, stop: Any) -> Any:
    """`source[start:stop]` as a span."""
    result = SpanType(source.dtype, source.ndim)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        data, shape = unpack_span(context, builder, source, values[0])
        check_range(context, builder, values[1], values[2], shape[0])
        address = advance(builder, data, shape, [values[1]])
        return pack_span(context, builder, result, address, [builder.sub(values[2], values[1]), *shape[1:]])

    return result(source, types.intp, types.intp), emit


def _on_the_stack(dtype: Any, lengths: Any) -> tuple[Any, Any]:
    shape = [length.literal_value for length in lengths]
    result = SpanType(dtype, len(shape))

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        item = context.get_data_type(dtype)
        data = cgutils.alloca_once(builder, item, size=math.prod(shape))
        cgutils.memset(builder, data, cgutils.intp_t(context.get_abi_sizeof(item) * math.prod(shape)), 0)
        return pack_span(context, builder, result, data, [cgutils.intp_t(length) for length in shape])

    return result, emit


@intrinsic(prefer_literal=True)
def local_zeros(_: Any, *lengths: Any) -> Any:
    """Float64 zeros of a constant shape on the stack, which last until the calling function returns."""
    result, emit = _on_the_stack(types.float64, lengths)
    return result(types.StarArgTuple.from_types(lengths)), emit


@intrinsic(prefer_literal=True)
def local_zeros_like(_: Any, like: Any, *lengths: Any) -> Any:
    """The same, with the items of the span `like`."""
    result, emit = _on_the_stack(like.dtype, lengths)
    return result(like, types.StarArgTuple.from_types(lengths)), emit


@intrinsic
def zero_item(_: Any, source: Any) -> Any:
    """A zero of the type of a span's items. The span may be empty."""
    return source.dtype(source), lambda context, *_: context.get_constant_null(source.dtype)


@intrinsic
def load(_: Any, source: Any, index: Any, like: Any) -> Any:
    """The numbers of a 1-D span from `index` on, widened to the vector type of `like`."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        vector = builder.load(vector_pointer(context, builder, source, values[0], values[1], like.lanes), align=1)
        widen = builder.sitofp if isinstance(source.dtype, types.Integer) else builder.fpext
        return vector if source.dtype == like.dtype else widen(vector, context.get_value_type(like))

    return like(source, types.intp, like), emit


@intrinsic
def prefetch(_: Any, source: Any, index: Any) -> Any:
    """Ask for the cache line of one item of a 1-D span. An index out of range is harmless."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        data, _ = unpack_span(context, builder, source, values[0])
        emit_prefetch(builder, builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t))

    return types.void(source, types.intp), emit


def emit_prefetch(builder: Any, address: Any) -> None:
    signature = ir.FunctionType(ir.VoidType(), [address.type, I32, I32, I32])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    for_reading, into_level_two, as_data = I32(0), I32(2), I32(1)
    builder.call(function, [address, for_reading, into_level_two, as_data])
