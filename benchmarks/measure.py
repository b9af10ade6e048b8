"""Side-by-side timing on a noisy machine, and memory."""

import functools
import time
import tracemalloc

import numpy as np

ROUNDS = 5
SECONDS_PER_TURN = 0.15
SLOW_SECONDS = 2.0  # a peer this slow is timed once, on its first call, which no warming up would shorten
SETTLE_SECONDS = 0.15  # for the last contender's threads to stop spinning
LEAST_BYTES = 2**20  # below this, threads' scratch space and Python's own objects are noise
ERROR, UNPLACED, MEMORY = "error", "unplaced frames", "memory"


def race(contenders):
    """For each, its result, and the seconds of its best call in each of the interleaved rounds. The first is ours."""
    times, results = {name: [] for name in contenders}, {}
    for place, (name, run) in enumerate(contenders.items()):
        start, results[name] = time.perf_counter(), run()
        if (first := time.perf_counter() - start) > SLOW_SECONDS and place:
            times[name].append(first)
    for _ in range(ROUNDS):
        for name, run in contenders.items():
            if not times[name] or times[name][0] < SLOW_SECONDS:
                time.sleep(SETTLE_SECONDS)
                times[name].append(best_call(run, SECONDS_PER_TURN))
    return results, times


def best_call(run, seconds):
    best, deadline = float("inf"), time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or best == float("inf"):
        run()
        best = min(best, time.perf_counter() - start)
    return best


@functools.cache
def blas_in_use(field):
    """One field of threadpoolctl's account of NumPy's and SciPy's BLAS. Ask before peers load copies of their own."""
    import scipy.linalg  # noqa: F401, so that its BLAS is loaded
    from threadpoolctl import threadpool_info

    pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    return " and ".join(sorted({str(pool.get(field)) for pool in pools}))


def extra_bytes(run):
    """The peak of what one call allocates, its result included."""
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def quality(case, result, inputs):
    """Each figure is at least its floor, so that ratios of them mean something. NaN stays NaN."""
    error = float(np.maximum(case.error(result, *inputs), max(case.tolerance, 1e-300)))
    return {ERROR: error, UNPLACED: 1 + int(np.sum(~getattr(result, "placed", np.True_)))}


def memory(case, inputs):
    """Of a call that has been made before."""
    return max(extra_bytes(functools.partial(case.run, *inputs)), LEAST_BYTES)
