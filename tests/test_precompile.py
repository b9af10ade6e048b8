import gc
import threading
from unittest import mock

import numba
import pytest

from rankthree import precompile
from rankthree._kernels import helper_process
from rankthree._kernels.runtime.routines import ROUTINES


@pytest.mark.parametrize("start", precompile.NEEDED_LAST)
def test_the_helpers_list_names_routines_that_exist(start):
    assert any(name.startswith(f"rankthree.{start}") for name in ROUTINES)


@pytest.mark.parametrize(("compiles", "threads", "helpers"), [(True, 2, 1), (False, 2, 0), (True, 1, 0)])
def test_only_a_first_solve_that_compiles_gets_a_helper_and_it_ends(compiles, threads, helpers, monkeypatch):
    monkeypatch.setattr(helper_process, "_first_solve", threading.Lock())
    monkeypatch.setattr(helper_process, "usable_threads", lambda: threads)
    monkeypatch.setattr("subprocess.Popen", started := mock.MagicMock())
    threshold = gc.get_threshold()
    for _ in range(2):
        with helper_process.helped():
            if compiles:
                numba.njit(lambda: 0)()
    assert (started.call_count, started.return_value.terminate.call_count) == (helpers, helpers)
    assert gc.get_threshold() == threshold
