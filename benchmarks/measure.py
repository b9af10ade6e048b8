"""Side-by-side timing on a noisy machine, and memory."""

import statistics
import time
import tracemalloc

ROUNDS = 5
SECONDS_PER_TURN = 0.2
SLOW_SECONDS = 2.0  # a contender this slow is timed once
SETTLE_SECONDS = 0.15  # for the last contender's threads to stop spinning


def race(contenders):
    """Seconds for each: the median, over interleaved rounds, of its best call in the round."""
    times = {name: [] for name in contenders}
    for run in contenders.values():
        run()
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
