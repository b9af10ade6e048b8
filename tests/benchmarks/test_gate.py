import dataclasses
import itertools
import json
import math
import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks import duel, gate, publish, suite
from benchmarks.cases import CASES
from benchmarks.cases.case import Case
from benchmarks.cases.datasets import Refused
from benchmarks.cases.fingerprint import fingerprint
from benchmarks.kernel_times import WHOLE
from benchmarks.measure import ERROR, MEMORY, UNPLACED, quality
from benchmarks.table import Row
from rankthree import synthetic

WORSE = """
import numpy as np
import rankthree as r3
from benchmarks import kernel_times

kernel_times.slowdowns["bundle.system._sweep_tiles"] = 20.0
placed = r3.Reconstruction.placed.fget
r3.Reconstruction.placed = property(lambda model: placed(model) & (np.arange(len(model.cameras)) != 7))
"""


def is_regression(*ratios, figure="a_kernel"):
    """The gate's verdict if successive runs gave these ratios, the last of which then repeats."""
    runs = itertools.chain(ratios, itertools.repeat(ratios[-1]))
    return bool(gate.confirm(lambda _: {("case", figure): next(runs)}, ["case"], gate.SLOWER))


def test_noise_is_cleared_and_a_lasting_slowdown_is_not(monkeypatch):
    monkeypatch.setattr(gate, "log", print)
    assert not is_regression(1.3, 1.2, 1.1, 1.04, 1.04, 1.0)
    assert is_regression(1.06, 1.02, 1.06)
    assert is_regression(1.3, math.nan, 1.0)
    assert (is_regression(1.08, figure=ERROR), is_regression(1.2, figure=ERROR)) == (False, True)
    assert (is_regression(1.0, figure=UNPLACED), is_regression(1.001, figure=UNPLACED)) == (False, True)


def test_a_lost_frame_and_a_refusal_count():
    case = Case("any", tuple, tuple, lambda *_: 0.0, 1.0)
    results = [SimpleNamespace(placed=np.arange(100) >= lost) for lost in (0, 1)]
    results.append(Refused(np.zeros(100, bool), "flat"))
    assert [quality(case, result, ())[UNPLACED] for result in results] == [1, 2, 101]


def test_a_kernel_is_compared_if_it_does_the_same_job():
    before = {WHOLE: (1.0, 1), "slower": (0.1, 2), "called more": (0.1, 2), "brief": (0.01, 1), "gone": (0.1, 1)}
    after = {WHOLE: (1.0, 1), "slower": (0.11, 2), "called more": (0.2, 4), "brief": (0.02, 1)}
    assert duel.paired_ratios([(before, after)]) == pytest.approx({WHOLE: 1, "slower": 1.1})
    assert duel.paired_ratios([(before, after | {WHOLE: (0.8, 1)})]) == {WHOLE: 0.8}


def test_a_duel_times_kernels_and_tells_which_side_failed(tmp_path, monkeypatch):
    monkeypatch.setattr(gate, "log", print)
    for limit in (
        "MADE_UP_FOR",
        "LEAST_KERNEL_SECONDS",
        "LEAST_CALL_SECONDS",
        "LEAST_SHARE",
    ):  # or the clock would pick the figures
        monkeypatch.setattr(duel, limit, 0)
    (tmp_path / "rankthree.py").write_text("")
    working, broken, name = duel.Version((gate.ROOT / "src",), ""), duel.Version((tmp_path,), ""), "nnls 20000x30x6"
    ratios, new = gate.case_ratios([working, working], 1, [], [name]), []
    assert {figure for _, figure in ratios} == {WHOLE, "by_lanes", "nonnegative", ERROR, UNPLACED, MEMORY}
    assert (gate.case_ratios([broken, working], 1, new, [name]), new) == ({}, [name])
    assert math.isnan(gate.case_ratios([working, broken], 1, [], [name])[name, "running"])


def test_the_manuals_recipe_gates_a_users_own_case(tmp_path, monkeypatch, run_python):
    """Against a version that is slower in one pass of the solver, and loses a frame."""
    page = (gate.ROOT / "docs" / "development" / "regressions.md").read_text("utf-8")
    (tmp_path / "my_cases.py").write_text(re.search(r"```py\n(# my_cases.py.*?)```", page, re.DOTALL)[1])
    synthetic.shot("walk", 60).tracks.save(tmp_path / "tracks.csv")
    (tmp_path / "worse").mkdir()
    (tmp_path / "worse" / "sitecustomize.py").write_text(WORSE)
    source = """
        import sys
        from benchmarks import duel, gate
        duel.LEAST_KERNEL_SECONDS = duel.LEAST_CALL_SECONDS = duel.LEAST_SHARE = duel.MADE_UP_FOR = 0
        versions = [duel.Version((*paths, *sys.path), "") for paths in ([], [sys.path[0] + "/worse"])]
        ratios = gate.case_ratios(versions, 1, [], gate.chosen(["my "]))
        print(*(f"{figure};" for (_, figure), ratio in ratios.items() if ratio > 1.9))
    """
    found = run_python(source, RANKTHREE_CASES=str(tmp_path / "my_cases.py"), PYTHONPATH=os.pathsep.join(sys.path))
    assert f"{UNPLACED};" in found
    assert sys.platform == "win32" or "bundle.system._sweep_tiles;" in found


def test_asv_divides_by_the_repeats():
    assert suite.time_run_lstsq_qr_one_20x3.number == 500
    assert not hasattr(suite.track_error_lstsq_qr_one_20x3, "setup_cache")


def test_history_adds_each_commit_to_a_results_branch(tmp_path, monkeypatch):
    def git(*arguments):
        return subprocess.run(["git", *arguments], check=True, capture_output=True, text=True).stdout.strip()

    for role, field in itertools.product(["AUTHOR", "COMMITTER"], ["NAME", "EMAIL"]):
        monkeypatch.setenv(f"GIT_{role}_{field}", "tests")
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    remote, commits = tmp_path / "remote.git", []
    git("init", "--bare", "--initial-branch", "main", remote)
    for value in (1, 2):  # each job starts from a new clone
        git("clone", remote, tmp_path / str(value))
        monkeypatch.chdir(tmp_path / str(value))
        Path("benchmarks").mkdir(exist_ok=True)
        Path("benchmarks", "__init__.py").touch()
        Path("benchmarks", "suite.py").write_text(f"def track_it():\n    return {value}\n\n\ntrack_it.version = 'a'\n")
        Path("asv.conf.json").write_text((gate.ROOT / "asv.conf.json").read_text())
        git("add", ".")
        git("commit", "-m", "Change")
        git("push", "origin", "HEAD:main")
        commits.append(git("rev-parse", "HEAD"))
        script = gate.ROOT / "benchmarks" / "history.py"
        subprocess.run(
            [sys.executable, "-P", script, "origin", "--python=same", "--set-commit-hash", commits[-1]], check=True
        )
    stored = git("--git-dir", remote, "ls-tree", "-r", "--name-only", "results")
    assert all(commit[:8] in stored for commit in commits)
    graph = next(Path(".asv/html/graphs").glob("branch*/**/suite.track_it.json"))
    assert [value for _, value in json.loads(graph.read_text())] == [1, 2]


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
    assert found.split() == ["False", str(Path("env/commits/abc/numba-cache")), fingerprint(CASES["nnls 20000x30x6"])]


@pytest.mark.parametrize(("blas", "speedup", "kept"), [("narrow", 12, 12), ("narrow", 30, 20), ("wide", 30, 30)])
def test_a_peer_keeps_its_better_blas_kernel(blas, speedup, kept, tmp_path, monkeypatch):
    monkeypatch.setattr(publish, "SAVED", tmp_path)
    first = Row("nnls 20000x30x6", 1.0, None, {"SciPy loop": 20}, None, 0.0, {}, False, "wide")
    for row in (first, dataclasses.replace(first, speedups={"SciPy loop": speedup}, blas=blas)):
        publish.save_row(1, row)
    assert Row(**publish.saved(1)[first.name]).speedup == kept


def test_only_the_marked_part_of_a_page_is_rewritten(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("before\n<!-- results: all -->\nold\n<!-- end -->\nafter")
    publish.replace_results(page, "all", r"new \1")
    assert page.read_text() == "before\n<!-- results: all -->\nnew \\1\n<!-- end -->\nafter"
