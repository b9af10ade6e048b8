"""Helpers that cost little to compile.

numba optimises every jitted helper and generates its machine code, then does both again inside each
caller, so small named functions make users wait. A step stops at LLVM IR: only the kernel that finally
links it is optimised. This module holds nearly all our use of numba's internals.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from numba.core import codegen, compiler, types
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin


class _IRLibrary(codegen.JITCodeLibrary):
    attributes: tuple[str, ...] = ()

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            for attribute in self.attributes if function.blocks else ():
                function.attributes.add(attribute)
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


_COMPILERS: dict[Callable[..., Any], Callable[[tuple[Any, ...]], Any]] = {}


def register_step(function: Callable[..., Any], attributes: tuple[str, ...], **options: Any) -> None:
    """Make `function` callable from compiled code, with positional arguments and LLVM's `attributes`."""

    @functools.cache
    def compile_for(arguments: tuple[Any, ...]) -> Any:
        flags, context = compiler.Flags(), cpu_target.target_context
        cpu_target.options.parse_as_flags(
            flags, {"nopython": True, "no_cpython_wrapper": True, "_nrt": False, **options}
        )
        flags.no_compile = True
        library = _IRLibrary(context.codegen(), function.__qualname__)
        library.attributes = attributes
        return compiler.compile_extra(cpu_target.typing_context, context, function, arguments, None, flags, {}, library)

    class Template(AbstractTemplate):
        key = staticmethod(function)

        def generic(self, arguments: tuple[Any, ...], keywords: Any) -> Any:
            return None if keywords else step_signature(function, arguments)

    _COMPILERS[function] = compile_for
    function.compiled_as = repr((attributes, options))  # type: ignore[attr-defined]
    infer_global(function, types.Function(Template))

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit_step(context, builder, function, signature.args, values)


def step_signature(function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    return _COMPILERS[function](tuple(map(types.unliteral, arguments))).signature


def emit_step(context: Any, builder: Any, function: Callable[..., Any], kinds: Sequence[Any], values: Any) -> Any:
    """Emit a call of a step."""
    result = _COMPILERS[function](tuple(kinds))
    context.add_linking_libs([result.library])
    return context.call_internal(builder, result.fndesc, result.signature, values)
