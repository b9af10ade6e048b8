"""The only code that reaches into numba. It stops at import if an internal that it needs has gone."""

import pkgutil

import numba

TESTED = "0.61.2 to 0.68"

_INTERNALS = [
    "numba.core.base:BaseContext.get_preferred_array_alignment",
    "numba.core.caching:CompileResultCacheImpl.rebuild",
    "numba.core.caching:CompileResultCacheImpl.reduce",
    "numba.core.caching:FunctionCache._impl_class",
    "numba.core.caching:FunctionCache._load_overload",
    "numba.core.caching:FunctionCache.load_overload",
    "numba.core.caching:FunctionCache.save_overload",
    "numba.core.codegen:JITCPUCodegen.unserialize_library",
    "numba.core.codegen:JITCodeLibrary._finalize_final_module",
    "numba.core.codegen:JITCodeLibrary._get_module_for_linking",
    "numba.core.codegen:JITCodeLibrary._optimize_final_module",
    "numba.core.codegen:JITCodeLibrary._optimize_functions",
    "numba.core.compiler:Flags.no_compile",
    "numba.core.compiler:compile_extra",
    "numba.core.compiler_lock:global_compiler_lock",
    "numba.core.registry:CPUDispatcher.compile",
    "numba.core.registry:cpu_target.options.parse_as_flags",
    "numba.core.runtime:rtsys.initialize",
    "numba.core.typing.templates:infer_global",
]

for _name in _INTERNALS:
    try:
        pkgutil.resolve_name(_name)
    except (ImportError, AttributeError) as error:
        raise ImportError(
            f"rankthree needs {_name}, which numba {numba.__version__} does not have. "
            f"Upgrade rankthree, or install a numba from {TESTED}"
        ) from error
