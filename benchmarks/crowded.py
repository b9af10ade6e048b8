"""Time calls alone, two at once, and beside a busy process: `python -m benchmarks.crowded [CASE ...]`.

On two cores either should take about twice as long as alone. It exits with 1 if one takes over three times as long.
"""

import contextlib
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial

from .cases import TRACKED
from .table import against, header, line

SECONDS, MOST = 0.5, 3
NAMES = [
    "factorize pinhole walk 300x200 in view",
    "bundle_adjust street 300 photographs",
    "factorize 1000x5000 float64",
    "lstsq qr 200000x8x3",
    "truncated_svd 200x40x100, rank 10",
    "Stream 200 frames, 500 in view",
]


@cache
def warmed_up(name):
    run = partial(TRACKED[name].run, *TRACKED[name].make())
    run()
    return run


def mean_seconds(name, seconds=SECONDS):
    """Not the best call, which would be one that no other process got in the way of."""
    run = warmed_up(name)
    calls, start = 0, time.perf_counter()
    while not calls or time.perf_counter() < start + seconds:
        run()
        calls += 1
    return (time.perf_counter() - start) / calls


def spin():
    deadline = time.perf_counter() + SECONDS
    while time.perf_counter() < deadline:
        pass


def main(names):
    print(header("Case", "ms alone", "Times as long, two at once", "Beside a busy process"))
    worst, context = 0, multiprocessing.get_context("spawn")
    with contextlib.ExitStack() as stack:
        first, second = (stack.enter_context(ProcessPoolExecutor(1, context)) for _ in range(2))

        def beside(job, name):
            other = second.submit(job)
            seconds = first.submit(mean_seconds, name).result()
            other.result()
            return seconds

        for name in names:
            beside(partial(mean_seconds, name), name)
            alone = min(beside(os.getpid, name) for _ in range(2))
            ratios = [beside(job, name) / alone for job in (partial(mean_seconds, name), spin)]
            print(line(name, against(1e3 * alone), *(against(ratio, MOST, at_most=True) for ratio in ratios)))
            worst = max(worst, *ratios)
    return int(worst > MOST)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or NAMES))
