"""Side-by-side timing on a noisy machine, and memory."""

import statistics
import time
import tracemalloc

ROUNDS = 5
SECONDS_PER_TURN = 0.2
SLOW_SECONDS = 2.0  # a contender this slow is timed once
VERY_SLOW_SECONDS = 60.0  # a peer this slow is timed on its first call, which no warming up would shorten
SETTLE_SECONDS = 0.15  # for the last contender's threads to stop spinning


def race(contenders, results=None):
    """Seconds for each: the median, over interleaved rounds, of its best call. `results` gets what each gave."""
    times, results = {name: [] for name in contenders}, {} if results is None else results
    for name, run in contenders.items():
        start, results[name] = time.perf_counter(), run()
        if (first := time.perf_counter() - start) > VERY_SLOW_SECONDS and name != "ours":
            times[name].append(first)
    for _ in range(ROUNDS):
        for name, run in contenders.items():
            if not times[name] or times[name][0] < SLOW_SECONDS:
                time.sleep(SETTLE_SECONDS)
                times[name].append(best_call(run, SECONDS_PER_TURN))
    return {name: statistics.median(values) for name, values in times.items()}


def best_call(run, seconds):
    best, deadline = float("inf"), time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline:
        run()
        best = min(best, time.perf_counter() - start)
    return best


def extra_bytes(run):
    """The peak of what one call allocates, its result included."""
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
