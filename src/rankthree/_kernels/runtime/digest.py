"""A digest of all that goes into a compiled function: its bytecode, its constants, its helpers and this folder."""

import enum
import functools
import hashlib
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_PACKAGE = __name__.partition(".")[0]
_PLAIN = bytes, str, int, float, types.NoneType


def digest_of(function: Any) -> str:
    digest = hashlib.sha256(_runtime_digest())
    waiting, visited = [function], set()
    while waiting:
        item = waiting.pop()
        if item not in visited:
            visited.add(item)
            own, used = _summary(item)
            digest.update(own)
            waiting += used
    return digest.hexdigest()[:12]


@functools.cache
def _summary(function: Any) -> tuple[bytes, list[Any]]:
    """The digest of a function or a class by itself, and the others that it uses."""
    waiting, used = [*_parts(function)], []
    values: list[Any] = []
    while waiting:
        item = waiting.pop()
        if isinstance(item, _PLAIN):
            values.append(item)
        elif isinstance(item, tuple):
            waiting += item if type(item) is tuple else [type(item), *item]
            values.append(len(item))
        elif isinstance(item, types.CodeType):
            waiting += [item.co_code, item.co_consts, " ".join(item.co_names)]
        elif callable(item):
            used.append(item)
            values.append(...)
    return hashlib.sha256(repr(values).encode()).digest(), used


@functools.cache
def _runtime_digest() -> bytes:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))).digest()


def _parts(item: Any) -> tuple[Any, ...]:
    """What a function or a class consists of. A routine or a struct names its parts itself, as `digest_parts`."""
    if hasattr(item, "digest_parts"):
        return item.digest_parts()
    item = getattr(getattr(item, "serial", item), "py_func", item)  # of a kernel
    if isinstance(item, enum.EnumType):
        return tuple((name, member.value) for name, member in item.__members__.items())  # type: ignore[var-annotated]
    if isinstance(item, type):
        return item.__name__, getattr(item, "_fields", ()), tuple(getattr(item, "_field_defaults", {}).values())
    module = getattr(item, "__module__", None) or ""
    if not isinstance(item, types.FunctionType) or module.startswith(__package__) or not module.startswith(_PACKAGE):
        return (getattr(item, "__name__", ""),)
    code = item.__code__
    cells = (cell.cell_contents for cell in item.__closure__ or ())
    return getattr(item, "compiled_as", ""), code, item.__defaults__, *cells, *_globals(code.co_names, item.__globals__)


def _globals(names: tuple[str, ...], namespace: dict[str, Any]) -> Iterator[Any]:
    for name in names:
        value: Any = namespace.get(name)
        if isinstance(value, types.ModuleType) and value.__name__.startswith(_PACKAGE):
            yield from (vars(value).get(attribute) for attribute in names)
        yield value.tobytes() if hasattr(value, "tobytes") and not isinstance(value, type) else value
