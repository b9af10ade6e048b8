"""How a routine's arguments go from Python into compiled code, and how its result comes back."""

import ctypes
import dataclasses
import operator
import struct
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numba.core import cgutils, types
from numba.extending import NativeValue, box, unbox
from numba.np.numpy_support import as_dtype

from .heap import Blocks
from .raw import address_of
from .span import SpanType, pack_span, unpack_span
from .structs import StructType

_NUMBERS = {types.boolean: bool, types.int64: int, types.float64: float}


class Call:
    """Keeps the arguments' memory alive. What compiled code does to their numbers is written back afterwards."""

    def __init__(self) -> None:
        self._arrays: dict[tuple[int, ...], Any] = {}  # by address and shape
        self._structs: list[tuple[Any, StructType, list[Any], Any]] = []

    def argument(self, kind: Any, value: Any) -> Any:
        if isinstance(kind, SpanType):
            return self._span(value, kind.ndim, _dtype(kind))
        if isinstance(kind, types.BaseTuple):
            return tuple(map(self.argument, kind, value))
        if not isinstance(kind, StructType):
            return _number(kind)(value)
        words = self._words(kind, value)
        memory = bytearray(_format(kind).pack(*words))
        self._structs.append((value, kind, words, memory))
        return address_of(memory)

    def write_back(self) -> None:
        for value, kind, words, memory in self._structs:
            if memory != _format(kind).pack(*words):
                vars(value).update(_changes(kind, value, zip(words, _format(kind).unpack(memory), strict=True)))

    def result(self, kind: Any, value: Any, blocks: Blocks) -> Any:
        if isinstance(kind, StructType):
            words = _format(kind).unpack(ctypes.string_at(value, _format(kind).size))
            return self._rebuilt(kind, words, blocks)
        if isinstance(kind, types.BaseTuple):
            return _tuple_of(kind, [self.result(*item, blocks) for item in zip(kind, value, strict=True)])
        return self._array(value, _dtype(kind), blocks) if isinstance(kind, SpanType) else value

    def _span(self, array: Any, ndim: int, dtype: Any) -> tuple[int, ...]:
        if array.ndim != ndim or array.dtype != dtype or not array.flags.c_contiguous:
            raise TypeError(f"expected a C-ordered {dtype} of {ndim} axes, not {array.dtype} of shape {array.shape}")
        words = address_of(array), *array.shape
        self._arrays[words] = array
        return words

    def _words(self, kind: StructType, value: Any) -> list[Any]:
        words: list[Any] = []
        waiting = [value]
        for sort, size, detail in _plan(kind):
            part = waiting.pop()
            if sort is SpanType:
                words += self._span(part, size, detail)
            elif sort is tuple:
                waiting += detail.split(part)[::-1]
            else:
                words.append(sort(part))
        return words

    def _rebuilt(self, kind: StructType, words: tuple[Any, ...], blocks: Blocks) -> Any:
        """The plan is read backwards, so that members are ready before what holds them."""
        ready: list[Any] = []
        end = len(words)
        for sort, size, detail in reversed(_plan(kind)):
            if sort is SpanType:
                end -= 1 + size
                ready.append(self._array(words[end : end + 1 + size], detail, blocks))
            elif sort is tuple:
                ready[-size:] = [detail.join(*ready[: -size - 1 : -1])]
            else:
                end -= 1
                ready.append(sort(words[end]))
        return ready[0]

    def _array(self, words: tuple[int, ...], dtype: Any, blocks: Blocks) -> Any:
        """One that was an argument, or that occurs twice, comes back as the same object."""
        array = self._arrays.get(words)
        if array is None or array.dtype != dtype:
            array = self._arrays[words] = blocks.array_at(words[0], words[1:], dtype)
        return array


class _Compound(NamedTuple):
    """How a struct or a tuple is taken apart and put together in Python."""

    split: Callable[[Any], tuple[Any, ...]]
    join: Callable[..., Any]


def _changes(kind: Any, value: Any, words: Iterator[tuple[Any, Any]]) -> dict[Any, Any]:
    """The members that differ between the old and the new words. An inner struct may be shared, and so is replaced."""
    changes = {}
    for name, item, sort in _members(kind):
        if sort is SpanType:
            moved = [old != new for old, new in (next(words) for _ in range(1 + item.ndim))]
            assert not any(moved), f"a routine has replaced the array {name}, which Python owns"
        elif sort is tuple:
            part = getattr(value, name) if isinstance(name, str) else value[name]
            if (inner := _changes(item, part, words)) and isinstance(item, StructType):
                changes[name] = dataclasses.replace(part, **inner)
            elif inner:
                changes[name] = _tuple_of(item, [inner.get(k, old) for k, old in enumerate(part)])
        elif (pair := next(words))[0] != pair[1]:
            changes[name] = sort(pair[1])
    return changes


def _cached_by_type(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """By its identity, since hashing one of numba's types takes longer than the rest of a small call."""
    known: dict[int, tuple[Any, Any]] = {}

    def cached(kind: Any) -> Any:
        if id(kind) not in known:
            known[id(kind)] = kind, function(kind)  # which keeps it alive
        return known[id(kind)][1]

    return cached


@_cached_by_type
def _number(kind: Any) -> Any:
    """Its class in Python, if it is a number."""
    return kind.instance_class if isinstance(kind, types.IntEnumMember) else _NUMBERS.get(kind)


def _tuple_of(kind: Any, parts: list[Any]) -> Any:
    return kind.instance_class(*parts) if isinstance(kind, types.BaseNamedTuple) else tuple(parts)


@_cached_by_type
def _members(kind: Any) -> list[tuple[Any, Any, Any]]:
    """Each one's name or place, its numba type, and its sort: `SpanType`, `tuple` if it has members, or a number."""
    named = (
        [(name, item) for name, (item, _) in kind.fields.items()] if isinstance(kind, StructType) else enumerate(kind)
    )
    return [(name, item, SpanType if isinstance(item, SpanType) else _number(item) or tuple) for name, item in named]


@_cached_by_type
def _plan(kind: Any) -> list[tuple[Any, int, Any]]:
    """Itself and all within it, in order: each one's sort, its axes or members, and its dtype or `_Compound`.

    A flat list is three times faster to follow than the nested types are.
    """
    if isinstance(kind, SpanType):
        return [(SpanType, kind.ndim, _dtype(kind))]
    if _number(kind):
        return [(_number(kind), 0, None)]
    if isinstance(kind, StructType):
        fields = operator.attrgetter(*kind.fields)
        compound = _Compound(fields if len(kind.fields) > 1 else lambda value: (fields(value),), kind.python_class)
    else:
        compound = _Compound(tuple, lambda *parts: _tuple_of(kind, [*parts]))
    members = [item for _, item, _ in _members(kind)]
    return [(tuple, len(members), compound), *(step for item in members for step in _plan(item))]


@_cached_by_type
def _dtype(kind: SpanType) -> np.dtype[Any]:
    return as_dtype(kind.dtype)


@_cached_by_type
def _format(kind: Any) -> struct.Struct:
    return struct.Struct(_codes(kind))


def _codes(kind: Any) -> str:
    if isinstance(kind, SpanType):
        return "q" * (1 + kind.ndim)
    if _number(kind):
        return "d" if kind == types.float64 else "q"
    return "".join(_codes(item) for _, item, _ in _members(kind))


@unbox(StructType)
def _unbox_struct(kind: StructType, address: Any, c: Any) -> NativeValue:
    return NativeValue(c.builder.bitcast(c.pyapi.long_as_voidptr(address), c.context.get_value_type(kind)))


@box(StructType)
def _box_struct(_: StructType, pointer: Any, c: Any) -> Any:
    return c.pyapi.long_from_ssize_t(c.builder.ptrtoint(pointer, cgutils.intp_t))


@unbox(SpanType)
def _unbox_span(kind: SpanType, words: Any, c: Any) -> NativeValue:
    address, *shape = (c.pyapi.long_as_longlong(c.pyapi.tuple_getitem(words, k)) for k in range(1 + kind.ndim))
    return NativeValue(pack_span(c.context, c.builder, kind, c.builder.inttoptr(address, cgutils.voidptr_t), shape))


@box(SpanType)
def _box_span(kind: SpanType, value: Any, c: Any) -> Any:
    data, shape = unpack_span(c.context, c.builder, kind, value)
    words = cgutils.pack_array(c.builder, [c.builder.ptrtoint(data, cgutils.intp_t), *shape])
    return c.box(types.UniTuple(types.intp, 1 + kind.ndim), words)
