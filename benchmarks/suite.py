"""The table of cases as asv benchmarks: for each, its time, extra memory, error and unplaced frames."""

import functools
import os
import re
import shutil
import subprocess
import sys
import time

from .cases import TRACKED
from .cases.fingerprint import fingerprint
from .measure import ERROR, UNPLACED, memory, quality

PLACES_FRAMES = re.compile(r"^(factorize |data )| to model")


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


@functools.lru_cache(1)  # asv calls `setup` again before every sample
def _warm_inputs(case):
    inputs = case.make()
    case.run(*inputs)
    return inputs


def _benchmarks_for(case):
    def run():
        case.run(*_warm_inputs(case))

    def track_memory():
        return memory(case, _warm_inputs(case))

    def track(figure):
        def benchmark():
            inputs = case.make()
            return quality(case, case.run(*inputs), inputs)[figure]

        benchmark.unit = figure
        return benchmark

    run.setup = lambda: _warm_inputs(case)
    run.number, run.repeat, run.warmup_time = case.calls, (2, 40, 0.15), 0
    track_memory.unit = "bytes"
    benchmarks = {"time_run": run, "track_memory": track_memory, "track_error": track(ERROR)}
    return benchmarks | ({"track_unplaced": track(UNPLACED)} if PLACES_FRAMES.search(case.name) else {})


def _register(case):
    identifier = re.sub(r"\W+", "_", case.name)
    group = "data" if case.is_coarse else "gated" if case.gated else "long"
    for kind, benchmark in _benchmarks_for(case).items():
        benchmark.benchmark_name = f"{group}.{identifier}.{kind}"
        benchmark.pretty_name = f"{case.name}: {kind.removeprefix('track_').removesuffix('_run')}"
        benchmark.version, benchmark.timeout = fingerprint(case), 600
        globals()[f"{kind}_{identifier}"] = benchmark


for _case in TRACKED.values():
    _register(_case)
