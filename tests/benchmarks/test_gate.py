import dataclasses
import itertools
import json
import math
import re
import subprocess
from functools import partial

import pytest

from benchmarks import gate, publish
from benchmarks.cases import CASES
from benchmarks.cases.fingerprint import fingerprint

TIME, ERROR = "gated.a.time_run", "gated.a.track_error"


def regressions(time=(1, 1), races=(1,), errors=((1, 1),)):
    """The gate's findings if successive measurements gave these figures, the last of which then repeats."""
    races, errors = (itertools.chain(values, itertools.repeat(values[-1])) for values in (races, errors))

    def measure(pattern):
        figures = {TIME: lambda: time, ERROR: lambda: next(errors)}
        return {name: figure() for name, figure in figures.items() if re.search(pattern, name)}

    return list(gate.compare(measure, lambda names: {name: next(races) if name == TIME else 1 for name in names})[0])


def test_noise_is_cleared_and_a_lasting_slowdown_is_not():
    assert regressions(time=(1, 1.6), races=[1.3, 1.2, 1.0, 1.05]) == []
    assert regressions(time=(1, 0.9), races=[1.3, 1.1, 1.28, 1.32]) == [TIME]
    assert regressions(time=(1, 1.3), races=[1.0, 1.3]) == [TIME]


def test_lost_accuracy_is_a_regression():
    assert regressions(errors=[(1e-8, 1e-6)]) == [ERROR]


def test_failure_is_worse_but_a_new_benchmark_is_not():
    assert regressions(time=(1, math.nan), errors=[(math.nan, math.nan)]) == [TIME, ERROR]
    assert regressions(races=[1.3, math.nan, 1.0]) == [TIME]
    assert regressions(time=(math.nan, 1)) == []


def test_reading_asv_results(tmp_path):
    (tmp_path / "benchmarks.json").write_text(json.dumps({TIME: {}, ERROR: {}, "version": 2}))
    (tmp_path / "machine").mkdir()

    def store(commit, results):
        content = {"commit_hash": commit, "result_columns": ["result", "samples"], "results": results}
        (tmp_path / "machine" / f"{commit}-env.json").write_text(json.dumps(content))

    store("new", {TIME: [[3], [[3, 2, 4]]], ERROR: [None]})
    with pytest.raises(gate.Refusal, match="no benchmark ran at old"):
        gate.read_results(tmp_path, "old", "new", "gated")
    store("old", {TIME: [[1]], ERROR: [[5]]})
    found = gate.read_results(tmp_path, "old", "new", "gated")
    assert found[TIME] == (1, 2)
    assert math.isnan(found[ERROR][1])


def test_a_dirty_tree_is_refused(tmp_path, monkeypatch):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (tmp_path / "kernel.py").touch()
    monkeypatch.setattr(gate, "ROOT", tmp_path)
    with pytest.raises(gate.Refusal, match=r"kernel\.py"):
        gate.main("HEAD")


def test_a_version_follows_its_row():
    case = CASES["nnls 20000x30x6"]
    changes = [{}, {"make": partial(case.make.func, 1, 30, 6)}, {"tolerance": 1}, {"run": case.error}]
    assert len({fingerprint(dataclasses.replace(case, **change)) for change in changes}) == 4
    assert fingerprint(dataclasses.replace(case, peers=())) == fingerprint(case)


def test_importing_the_suite_leaves_the_package_and_other_commits_caches_alone(run_python):
    script = """
        import sys
        import benchmarks.suite, numba
        print("rankthree" in sys.modules, numba.config.CACHE_DIR, benchmarks.suite.time_run_nnls_20000x30x6.version)
    """
    found = run_python(script, PYTHONPATH=str(gate.ROOT), ASV_ENV_DIR="env", ASV_COMMIT="abc")
    assert found.split() == ["False", "env/commits/abc/numba-cache", fingerprint(CASES["nnls 20000x30x6"])]


def test_only_the_marked_part_of_a_page_is_rewritten(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("before\n<!-- make bench -->\nold\n<!-- end -->\nafter")
    publish.replace_results(page, r"new \1")
    assert page.read_text() == "before\n<!-- make bench -->\nnew \\1\n<!-- end -->\nafter"
