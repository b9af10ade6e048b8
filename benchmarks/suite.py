"""The table of cases as asv benchmarks: for each, its time, extra memory and error."""

import functools
import os
import re
import shutil
import subprocess
import sys
import time
import traceback

import numpy as np

from .cases import CASES, GRID
from .cases.fingerprint import fingerprint
from .measure import extra_bytes

LEAST_BYTES = 2**20  # below this, threads' scratch space and Python's own objects are noise


class Startup:
    timeout = 600

    def timeraw_import(self):
        return "import rankthree"

    def track_compile(self):
        """From an empty cache. Under asv that is the commit's own, which this leaves full."""
        if "ASV_COMMIT" in os.environ:
            shutil.rmtree(os.environ["NUMBA_CACHE_DIR"], ignore_errors=True)
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "rankthree", "compile"], check=True, capture_output=True)
        return time.perf_counter() - start

    timeraw_import.repeat, timeraw_import.warmup_time = 2, 0
    track_compile.unit = "seconds"
    # asv runs benchmarks in the order of their names, so the others find the cache full.
    track_compile.benchmark_name = "cold.track_compile"
    timeraw_import.benchmark_name = "cold.timeraw_import"


# What `duel` can time, by asv's name for it.
TIMED = {
    "cold.timeraw_import": lambda: subprocess.run([sys.executable, "-c", "import rankthree"], check=True),
    "cold.track_compile": Startup().track_compile,
}


def _measure(cases):
    """Memory and error, or a traceback, by name. One process serves them all, since starting one is the cost."""
    figures = {}
    for case in cases:
        try:
            inputs = case.make()
            error = np.maximum(case.error(case.run(*inputs), *inputs), case.tolerance)  # NaN stays NaN
            memory = max(extra_bytes(functools.partial(case.run, *inputs)), LEAST_BYTES)
            figures[case.name] = {"error": float(error), "memory": memory}
        except Exception:
            figures[case.name] = traceback.format_exc()
    return figures


def _measure_gated():
    return _measure(case for case in CASES.values() if case.gated and case.tracked)


@functools.lru_cache(1)  # asv calls `setup` again before every sample
def _warm_inputs(case):
    inputs = case.make()
    case.run(*inputs)
    return inputs


def _benchmarks_for(case):
    def run():
        inputs = _warm_inputs(case)
        for _ in range(case.calls):
            case.run(*inputs)

    def figure(name, figures):
        if isinstance(figures[case.name], str):
            raise RuntimeError(figures[case.name])
        return figures[case.name][name]

    def track(name, unit):
        def benchmark(figures=None):
            return figure(name, figures or _measure([case]))

        benchmark.unit = unit
        if case.gated:
            benchmark.setup_cache = _measure_gated
        return benchmark

    run.setup = lambda: _warm_inputs(case)
    run.number, run.repeat, run.warmup_time = 1, (2, 40, 0.15), 0
    return {"time_run": run, "track_memory": track("memory", "bytes"), "track_error": track("error", "error")}


def _register(case):
    identifier = re.sub(r"\W+", "_", case.name)
    for kind, benchmark in _benchmarks_for(case).items():
        benchmark.benchmark_name = f"{'gated' if case.gated else 'long'}.{identifier}.{kind}"
        benchmark.pretty_name = f"{case.name}: {kind.removeprefix('track_').removesuffix('_run')}"
        benchmark.version, benchmark.timeout = fingerprint(case), 600
        globals()[f"{kind}_{identifier}"] = benchmark
        if kind == "time_run":
            TIMED[benchmark.benchmark_name] = benchmark


for _case in [*CASES.values(), *GRID]:
    if _case.tracked:
        _register(_case)
