"""What we rely on numba's internals to do. If one only kept its name, results would stay right and start-up be slow."""

import numba
import pytest
from llvmlite import binding
from numba.core import codegen

from rankthree._kernels.runtime.jit import kernel, step


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


def calls_of(owner, name, monkeypatch):
    """A list that gets the first argument of each call."""
    calls, usual = [], getattr(owner, name)

    def noted(*arguments, **options):
        calls.append(arguments[0])
        return usual(*arguments, **options)

    monkeypatch.setattr(owner, name, noted)
    return calls


@step
def doubled(x):
    return 2 * x


def test_only_the_finished_kernel_is_optimised_and_only_as_a_whole(monkeypatch):
    assert kernel(lambda x: x)(1) == 1  # numba's own run-time code is compiled with the first kernel
    modules = calls_of(codegen.CPUCodeLibrary, "_optimize_final_module", monkeypatch)
    functions = calls_of(codegen.CPUCodegen, "_function_pass_manager", monkeypatch)
    loaded = calls_of(binding.ExecutionEngine, "add_module", monkeypatch)
    assert kernel(lambda x: doubled(doubled(x)))(3) == 12
    assert (len(modules), len(functions), len(loaded)) == (1, 0, 1)


def test_a_cached_kernel_loads_without_its_bitcode_or_the_compiler_and_can_still_be_linked(run_python, tmp_path):
    (tmp_path / "kernels.py").write_text(
        "from rankthree._kernels.runtime.jit import kernel\n\n@kernel\ndef inverse(x):\n"
        "    if not x:\n        raise ValueError('zero')\n    return 1 / x\n"
    )
    source = """
        import sys, numba
        from llvmlite import binding
        from kernels import inverse

        parsed, parse = [], binding.parse_bitcode
        binding.parse_bitcode = lambda code: parsed.append(code) or parse(code)
        print(inverse(4.0), len(inverse.stats.cache_hits), len(parsed), "numba.np.linalg" in sys.modules)
        linked = numba.njit(lambda x: 3 * inverse(x))
        for call in (inverse, linked):
            try:
                call(0.0)
            except ValueError as error:
                print(call(2.0), error)
    """
    compiled, cached = (run_python(source, NUMBA_CACHE_DIR=str(tmp_path)).splitlines() for _ in range(2))
    assert (compiled[0], cached[0]) == ("0.25 0 0 True", "0.25 1 0 False")
    assert compiled[1:] == cached[1:] == ["0.5 zero", "1.5 zero"]
