"""`@struct`: a data class that routines share with Python.

In Python it holds arrays. In compiled code it is a pointer to its fields, among which the arrays are spans, so passing
it costs one register. Its properties are steps too. As in C, a struct that is stored in another is copied into it.
"""

import copy
import dataclasses
import enum
import functools
import inspect
import typing
from typing import Annotated, Any, TypeVar, dataclass_transform

import numpy as np
from numba.core import cgutils, types
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global, signature
from numba.extending import lower_builtin, models, register_model, type_callable
from numba.np.numpy_support import from_dtype

from .heap import allocate
from .jit import Array, step
from .span import SpanType
from .steps import emit_step, step_signature

Class = TypeVar("Class", bound=type)

# C-ordered arrays, by the type of their items and the number of their axes.
Floats = Annotated[Array, np.float64, 1]
Floats2 = Annotated[Array, np.float64, 2]
Floats3 = Annotated[Array, np.float64, 3]
Floats4 = Annotated[Array, np.float64, 4]
Ints = Annotated[Array, np.int64, 1]
Ints2 = Annotated[Array, np.int64, 2]
Indices = Annotated[Array, np.int32, 1]
Indices2 = Annotated[Array, np.int32, 2]
Codes = Annotated[Array, np.int8, 1]
Codes2 = Annotated[Array, np.int8, 2]
Codes3 = Annotated[Array, np.int8, 3]
Mask = Annotated[Array, np.bool_, 1]

WORD = 8  # bytes, which every number in a struct takes


class StructType(types.Type):
    def __init__(self, python_class: type) -> None:
        self.python_class = python_class
        super().__init__(f"{python_class.__module__}.{python_class.__name__}")

    @property
    def fields(self) -> dict[str, tuple[Any, int]]:
        """Each one's type, and the word at which it starts."""
        return _fields(self.python_class)


@register_model(StructType)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: StructType) -> None:
        super().__init__(manager, kind, cgutils.intp_t.as_pointer())


def kind_of(annotation: Any) -> Any:
    """The numba type of a number, an array, a struct, or a tuple of those."""
    if typing.get_origin(annotation) is Annotated:
        dtype, ndim = annotation.__metadata__
        return SpanType(from_dtype(np.dtype(dtype)), ndim)
    if typing.get_origin(annotation) is tuple:
        return types.BaseTuple.from_types([*map(kind_of, typing.get_args(annotation))])
    if dataclasses.is_dataclass(annotation):
        return StructType(typing.cast(type, annotation))
    if isinstance(annotation, enum.EnumType):
        return types.IntEnumMember(annotation, types.int64)
    if hasattr(annotation, "_fields"):
        return types.BaseTuple.from_types([*map(kind_of, annotation.__annotations__.values())], annotation)
    return {None: types.none, bool: types.boolean, int: types.int64, float: types.float64}[annotation]


def count_words(kind: Any) -> int:
    if isinstance(kind, StructType):
        return sum(count_words(field) for field, _ in kind.fields.values())
    if isinstance(kind, types.BaseTuple):
        return sum(map(count_words, kind))
    return 1 + kind.ndim if isinstance(kind, SpanType) else 1


@functools.cache
def _fields(python_class: type) -> dict[str, tuple[Any, int]]:
    fields, offset = {}, 0
    for field in dataclasses.fields(python_class):
        fields[field.name] = kind_of(field.type), offset
        offset += count_words(fields[field.name][0])
    return fields


def digest_parts(kind: Any) -> Any:
    """What decides the code for a value of this type."""
    if isinstance(kind, types.BaseTuple):
        return str(kind), getattr(kind, "fields", ()), *map(digest_parts, kind)
    return kind.python_class if isinstance(kind, StructType) else str(kind)


@dataclass_transform()
def struct(python_class: Class) -> Class:
    """Its fields are annotated with `bool`, `int`, `float`, the arrays above, structs, and tuples of these."""
    made: Any = dataclasses.dataclass(eq=False)(python_class)
    kind = StructType(made)
    getters = [step(member.fget) for member in vars(made).values() if isinstance(member, property) and member.fget]
    parameters = inspect.signature(made)
    layout = tuple((name, digest_parts(field)) for name, (field, _) in kind.fields.items())
    defaults = tuple(repr(parameter.default) for parameter in parameters.parameters.values())
    made.digest_parts = staticmethod(lambda: (str(kind), layout, defaults, *getters))

    class Constructor(AbstractTemplate):
        key = made

        def generic(self, arguments: Any, keywords: Any) -> Any:
            parameters.bind(*arguments, **keywords)
            return signature(kind, *(field for field, _ in kind.fields.values())).replace(pysig=parameters)

    infer_global(made, types.Function(Constructor))

    @lower_builtin(made, types.VarArg(types.Any))
    def construct(context: Any, builder: Any, _: Any, values: Any) -> Any:
        pointer = _emit_new(context, builder, kind)
        for (field, offset), value in zip(kind.fields.values(), values, strict=True):
            _store(context, builder, field, value, _word(builder, pointer, offset))
        return pointer

    return made


def _emit_new(context: Any, builder: Any, kind: StructType) -> Any:
    address = emit_step(context, builder, allocate, [types.intp], [cgutils.intp_t(WORD * count_words(kind))])
    return builder.inttoptr(address, context.get_value_type(kind))


def _word(builder: Any, pointer: Any, offset: int) -> Any:
    return builder.gep(pointer, [cgutils.intp_t(offset)], inbounds=True)


def _load(context: Any, builder: Any, kind: Any, pointer: Any) -> Any:
    if isinstance(kind, StructType):
        return pointer
    if isinstance(kind, types.BaseTuple):
        return context.make_tuple(
            builder, kind, [_load(context, builder, *item) for item in _items(builder, kind, pointer)]
        )
    if kind == types.boolean:
        return cgutils.is_not_null(builder, builder.load(pointer))
    return builder.load(builder.bitcast(pointer, context.get_value_type(kind).as_pointer()))


def _store(context: Any, builder: Any, kind: Any, value: Any, pointer: Any) -> None:
    if isinstance(kind, StructType):
        cgutils.raw_memmove(builder, pointer, value, cgutils.intp_t(count_words(kind)), WORD)
    elif isinstance(kind, types.BaseTuple):
        for (item, at), part in zip(_items(builder, kind, pointer), cgutils.unpack_tuple(builder, value), strict=True):
            _store(context, builder, item, part, at)
    elif kind == types.boolean:
        builder.store(builder.zext(value, cgutils.intp_t), pointer)
    else:
        builder.store(value, builder.bitcast(pointer, value.type.as_pointer()))


def _items(builder: Any, kind: Any, pointer: Any) -> list[tuple[Any, Any]]:
    """The type and the address of each item of a tuple."""
    return [(item, _word(builder, pointer, sum(map(count_words, kind.types[:k])))) for k, item in enumerate(kind)]


@infer_getattr
class _Attributes(AttributeTemplate):
    key = StructType

    def generic_resolve(self, kind: StructType, name: str) -> Any:
        if name in kind.fields:
            return kind.fields[name][0]
        member = getattr(kind.python_class, name, None)
        return step_signature(member.fget, [kind]).return_type if isinstance(member, property) and member.fget else None


@lower_getattr_generic(StructType)
def _get(context: Any, builder: Any, kind: StructType, pointer: Any, name: str) -> Any:
    if name not in kind.fields:
        return emit_step(context, builder, getattr(kind.python_class, name).fget, [kind], [pointer])
    field, offset = kind.fields[name]
    return _load(context, builder, field, _word(builder, pointer, offset))


@lower_setattr_generic(StructType)
def _set(context: Any, builder: Any, call: Any, values: Any, name: str) -> None:
    field, offset = call.args[0].fields[name]
    _store(
        context,
        builder,
        field,
        context.cast(builder, values[1], call.args[1], field),
        _word(builder, values[0], offset),
    )


type_callable(copy.copy)(lambda _: lambda source: source if isinstance(source, StructType) else None)


@lower_builtin(copy.copy, StructType)
def _copy(context: Any, builder: Any, call: Any, values: Any) -> Any:
    pointer = _emit_new(context, builder, call.return_type)
    _store(context, builder, call.return_type, values[0], pointer)
    return pointer
