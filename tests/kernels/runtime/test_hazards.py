"""Each way in which numba can bite a library's users; docs/development/architecture.md lists the remedies."""

import hashlib
import shutil
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pytest

import rankthree as r3
from rankthree import synthetic
from rankthree._kernels.runtime import cache, jit, parallel
from rankthree._kernels.runtime.cache import cached_jit
from rankthree._kernels.svd import fused_pass

PRELUDE = """
import hashlib, multiprocessing, os, sys

def digest(_=None):
    import rankthree as r3
    from rankthree import synthetic
    model = r3.factorize(synthetic.scene(300, 1001).xy)
    return hashlib.sha256(model.points.tobytes() + model.cameras.tobytes()).hexdigest()
"""


def script(body):
    return PRELUDE + textwrap.dedent(body)


def digest(_=None):
    model = r3.factorize(synthetic.scene(300, 1001).xy)
    return hashlib.sha256(model.points.tobytes() + model.cameras.tobytes()).hexdigest()


@pytest.mark.parametrize("threads", ["1", "3", "7"])
def test_same_bits_at_any_thread_count(threads, run_python):
    assert digest() == run_python(script("print(digest())"), NUMBA_NUM_THREADS=threads, OMP_NUM_THREADS=threads)


def test_six_python_threads():
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(digest, range(18))) == {digest()}


def test_six_python_threads_on_the_workqueue_layer(run_python):
    body = """
        from concurrent.futures import ThreadPoolExecutor
        digest()
        print(*set(ThreadPoolExecutor(6).map(digest, range(18))))
    """
    assert run_python(script(body), NUMBA_THREADING_LAYER="workqueue") == digest()


def test_forked_child(run_python):
    body = """
        digest()
        if os.fork() == 0:
            print(digest(), flush=True)
            os._exit(0)
        assert os.wait()[1] == 0
    """
    assert run_python(script(body)) == digest()


def test_fork_worker_that_imports_us_after_its_parent_used_numba(run_python):
    body = """
        import numba, numpy
        numba.njit(parallel=True)(lambda a: a.sum())(numpy.ones(99))
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply_async(digest).get(120))
    """
    assert run_python(script(body)) == digest()


def test_start_method_and_openmp_threads_are_left_alone(run_python):
    body = """
        import ctypes, ctypes.util
        name = ctypes.util.find_library("gomp")
        openmp = ctypes.CDLL(name) if name else None
        if openmp:
            openmp.omp_set_num_threads(5)
        digest()
        print(multiprocessing.get_start_method(allow_none=True), openmp.omp_get_max_threads() if openmp else 5)
    """
    assert run_python(script(body)) == "None 5"


def test_import_compiles_nothing_and_a_second_run_loads_everything(run_python):
    digest()
    body = """
        from numba.core import event
        with event.install_recorder("numba:compile") as compiled:
            import rankthree.pipeline.factorize
            loaded = len(rankthree._kernels.svd.fused_pass.fused_pass.serial.signatures)
            digest()
        print(loaded, len(compiled.buffer))
    """
    assert run_python(script(body)) == "0 0"


def test_a_changed_helper_is_not_served_from_the_cache(tmp_path, run_python):
    package = tmp_path / "rankthree"
    shutil.copytree(Path(r3.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    cache, helper = tmp_path / "cache", package / "_kernels" / "dense" / "space.py"
    source = """
        import numpy as np
        from rankthree._kernels.affine.cameras import triangulation_weights
        weights = np.empty((3, 4))
        triangulation_weights(np.eye(4, 3).reshape(2, 2, 3), weights)
        print(weights[0, 0])
    """
    assert run_python(source, NUMBA_CACHE_DIR=str(cache)) == "1.0"
    old_files = set(cache.rglob("*.nb[ic]"))
    helper.write_text(helper.read_text().replace("multiple(1 / inner(", "multiple(2.0 / inner("))
    assert run_python(source, NUMBA_CACHE_DIR=str(cache)) == "2.0"
    assert old_files
    assert not old_files & set(cache.rglob("*.nb[ic]"))


def test_runs_uncached_when_no_folder_is_writable(monkeypatch):
    def refuse(_):
        raise PermissionError

    monkeypatch.setattr("numba.core.caching._CacheLocator.ensure_cache_path", refuse)
    assert cached_jit(lambda x: x + 1)(1) == 2


WEIGHTS = """
    import numpy as np
    from rankthree._kernels.affine.cameras import triangulation_weights
    weights = np.empty((3, 4))
    triangulation_weights(np.eye(4, 3).reshape(2, 2, 3), weights)
    print(weights[0, 0], len(triangulation_weights.stats.cache_hits))
"""


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_damaged_cache_file_is_replaced(pattern, tmp_path, run_python):
    run_python(WEIGHTS, NUMBA_CACHE_DIR=str(tmp_path))
    (path,) = tmp_path.rglob(pattern)
    path.write_bytes(b"")
    assert [run_python(WEIGHTS, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)] == ["1.0 0", "1.0 1"]


def test_a_full_disk_costs_only_the_compilation(monkeypatch):
    def refuse(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr("numba.core.caching.IndexDataCacheFile._open_for_write", refuse)
    assert cached_jit(lambda x: x + 2)(1) == 3


@pytest.mark.parametrize("method", ["_load_overload", "_save_overload"])
def test_a_cache_that_fails_for_another_reason_is_told_of_once(method, monkeypatch, tmp_path):
    def changed(*_):
        raise TypeError("numba has changed")

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(f"numba.core.caching.Cache.{method}", changed)
    monkeypatch.setattr(cache, "_warned", set())
    with pytest.warns(RuntimeWarning, match="numba has changed") as told:
        assert [cached_jit(lambda x: x + 3)(1), cached_jit(lambda x: x + 4)(1)] == [4, 5]
    assert len(told) == 1


def test_kernels_compile_while_users_debug_their_own(tmp_path, run_python):
    source = """
        import numba, numpy as np, rankthree as r3
        print(r3.transform(2 * np.eye(3), np.ones((200_000, 2))).sum(), type(numba.njit(lambda: 0)).__name__)
    """
    for _ in ("compiled", "cached"):
        assert run_python(source, NUMBA_DISABLE_JIT="1", NUMBA_CACHE_DIR=str(tmp_path)) == "400000.0 function"


def test_a_numba_without_our_internals_is_named_at_import(run_python):
    source = """
        from numba.core import compiler
        del compiler.compile_extra
        try:
            import rankthree
        except ImportError as error:
            print(error)
    """
    assert f"compile_extra, which numba {numba.__version__} does not have" in run_python(source)


def test_least_squares_imports_no_reconstruction(run_python):
    source = "import sys, rankthree as r3; r3.lstsq([[1.0]], [1.0]); print('rankthree.scene' in sys.modules)"
    assert run_python(source) == "False"


def test_an_edit_changes_the_digests_of_its_dependents_alone(run_python):
    source = """
        from rankthree._kernels.runtime.digest import digest_of
        from rankthree.bundle import adjust, triangulate
        {}
        print(*(digest_of(routine.__wrapped__) for routine in (triangulate._solve_tiles, adjust.adjust)))
    """
    before, after = (run_python(source.format(edit)).split() for edit in ("", "triangulate.MAX_EVALUATIONS += 1"))
    assert (before[0] == after[0], before[1] == after[1]) == (False, True)


def test_fast_math_keeps_nan_tests_and_the_order_of_sums():
    compiled = numba.njit(**jit.OPTIONS)(lambda x, big: (np.isnan(x), (1.0 + big) - big))
    assert compiled(np.nan, 1e20) == (True, 0.0)


def test_layouts_share_one_compiled_kernel(rng):
    matrix = rng.standard_normal((20, 30))
    r3.truncated_svd(matrix)
    before = len(fused_pass.fused_pass.serial.signatures)
    for view in (matrix.T, matrix[::2, ::-3], np.broadcast_to(matrix, (20, 30)), matrix.astype(int)):
        r3.truncated_svd(view, center=True)
    assert len(fused_pass.fused_pass.serial.signatures) == before


def test_no_lapack_between_passes(monkeypatch):
    xy = synthetic.scene(300, 1001).xy
    for name in ("svd", "qr", "eigh", "lstsq", "solve", "norm"):
        monkeypatch.delattr(np.linalg, name)
    assert r3.factorize(xy).rms < 0.6


def test_the_passes_are_vectorised():
    r3.truncated_svd(np.eye(8))
    cached = fused_pass.fused_pass.serial
    fresh = numba.njit(**jit.OPTIONS)(cached.py_func)
    signature = next(s for s in cached.signatures if s[5].dtype == numba.float64)
    fresh.compile(signature)
    assert "fmul contract <4 x double>" in fresh.inspect_llvm(signature)


@pytest.mark.parametrize(("items", "blocks"), [(0, 1), (15, 1), (16, 2), (63, 4), (10**9, parallel.MAX_BLOCKS)])
def test_blocks_depend_on_shape_alone(items, blocks):
    assert parallel.count_blocks(items, 8) == blocks


def test_scratch_space_starts_on_a_cache_line_in_our_kernels_alone():
    def allocate(count):
        return [np.empty(size) for size in range(1, count)] + [np.zeros(size) for size in range(1, count)]

    numba.njit(allocate)(50)  # what the user compiled first must not be reused
    assert {array.ctypes.data % 64 for array in jit.kernel(allocate)(50)} == {0}
    assert numba.njit(allocate).targetctx.get_preferred_array_alignment(numba.float64) == 32
