"""Look for slow corners: `python -m benchmarks.sweep --seed 0 --draws 300`.

It draws shapes, dtypes, layouts and batch sizes at random, checks each answer, and times the call against the fastest
peer that is as accurate, on one thread by CPU time. It exits with 1 if an answer is wrong or a target is missed.
"""

import argparse
import sys
import time
from typing import NamedTuple

import cv2
import numba
import numpy as np
from threadpoolctl import threadpool_limits

from .draws import DRAWS

ROUNDS, SECONDS_PER_TURN = 3, 0.003
ALLOWANCE = 3e-6  # seconds, for checking the input and making the record
TARGET, SMALL_BATCH_TARGET = 0.9, 3.0  # of the peer's time over ours


class Outcome(NamedTuple):
    kind: str
    name: str
    is_right: bool
    peer: str
    ratio: float
    target: float
    seconds: float


def is_right(answers, draw):
    first = np.ravel(answers)[: np.size(draw.truth)]
    return bool(np.linalg.norm(first - np.ravel(draw.truth)) <= draw.tolerance * np.linalg.norm(draw.truth))


def seconds_per_call(run):
    calls, start = 0, time.thread_time()
    while (spent := time.thread_time() - start) < SECONDS_PER_TURN or not calls:
        batch = max(calls, 1)  # reading the clock takes as long as a small call
        for _ in range(batch):
            run()
        calls += batch
    return spent / calls


def measure(kind, draw):
    right = is_right(draw.run(), draw)
    peers = {name: peer for name, peer in draw.peers.items() if is_right(peer[0](), draw)}
    contenders = {"ours": (draw.run, 1)} | peers
    rounds = [{name: seconds_per_call(run) / share for name, (run, share) in contenders.items()} for _ in range(ROUNDS)]
    best = {name: min(each[name] for each in rounds) for name in contenders}
    ours = best.pop("ours")
    peer = min(best, key=best.get, default="none")
    ratio = (best.get(peer, np.inf) + ALLOWANCE) / ours
    return Outcome(kind, draw.name, right, peer, ratio, SMALL_BATCH_TARGET if draw.is_small_batch else TARGET, ours)


def report(outcomes, worst):
    print(f"{'':20}draws  misses   worst  median    best")
    for kind in dict.fromkeys(outcome.kind for outcome in outcomes):
        own = [outcome for outcome in outcomes if outcome.kind == kind]
        spread = np.percentile([each.ratio for each in own], [0, 50, 100], method="nearest")
        misses = sum(each.ratio < each.target for each in own)
        print(f"{kind:20}{len(own):5}{misses:8}" + "".join(f"{ratio:8.2f}" for ratio in spread))
    print()
    for each in sorted(outcomes, key=lambda each: each.ratio / each.target)[:worst]:
        print(f"{each.ratio:5.2f} of {each.target} against {each.peer:8}{1e6 * each.seconds:9.0f} µs  {each.name}")
    for each in outcomes:
        if not each.is_right:
            print(f"WRONG: {each.name}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--draws", type=int, default=300)
    parser.add_argument("--worst", type=int, default=20, help="how many draws to list")
    parser.add_argument("--only", nargs="+", choices=[make.__name__ for make in DRAWS])
    options = parser.parse_args()
    makers = [make for make in DRAWS if not options.only or make.__name__ in options.only]
    numba.set_num_threads(1)
    cv2.setNumThreads(1)
    outcomes = []
    with threadpool_limits(1):
        for number in range(options.draws):
            make = makers[number % len(makers)]
            outcomes.append(measure(make.__name__, make(np.random.default_rng([options.seed, number]))))
    report(outcomes, options.worst)
    return int(any(not each.is_right or each.ratio < each.target for each in outcomes))


if __name__ == "__main__":
    sys.exit(main())
