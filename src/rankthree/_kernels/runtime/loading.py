"""Cached machine code, loaded without the LLVM module that it came from.

numba parses the bitcode of every cached function and lists its symbols, which takes ten times as long as loading the
code. Only a function that is linked into another needs that.
"""

from typing import Any

from llvmlite import binding
from numba.core import codegen


class LoadedLibrary(codegen.JITCodeLibrary):
    def __init__(self, generator: Any, saved: tuple[str, str, tuple[bytes, bytes]]) -> None:
        name, _, (machine_code, self._bitcode) = saved
        super().__init__(generator, name)
        self._disable_inspection = True
        self._finalized = True
        self._engine = generator._engine._ee
        self._engine.add_object_file(binding.ObjectFileRef.from_data(machine_code))
        self._engine.finalize_object()

    def get_pointer_to_function(self, name: str) -> int:
        return self._engine.get_function_address(name)

    def _get_module_for_linking(self) -> Any:
        return binding.parse_bitcode(self._bitcode)
