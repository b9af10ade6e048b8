"""Look for slow corners: `python -m benchmarks.sweep --seed 0 --draws 300`.

It draws shapes, dtypes, layouts and batch sizes at random, checks each answer, and times the call against the fastest
peer that is as accurate, on one thread by CPU time. It exits with 1 if an answer is wrong or, unless it
publishes, if a target is missed.
"""

import argparse
import sys
import time
from typing import NamedTuple

import cv2
import numba
import numpy as np
from threadpoolctl import threadpool_limits

from .cases.draws import DRAWS, draw_number
from .publish import ROOT, replace_results
from .table import against, header, line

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


def seconds_per_call(run):
    calls, start = 0, time.thread_time()
    while (spent := time.thread_time() - start) < SECONDS_PER_TURN or not calls:
        batch = max(calls, 1)  # reading the clock takes as long as a small call
        for _ in range(batch):
            run()
        calls += batch
    return spent / calls


def measure(kind, draw):
    right = bool(draw.error(draw.run()) <= 1)
    peers = {name: peer for name, peer in draw.peers.items() if draw.error(peer[0]()) <= 1}
    contenders = {"ours": (draw.run, 1)} | peers
    rounds = [{name: seconds_per_call(run) / share for name, (run, share) in contenders.items()} for _ in range(ROUNDS)]
    best = {name: min(each[name] for each in rounds) for name in contenders}
    ours = best.pop("ours")
    peer = min(best, key=best.get, default="none")
    ratio = (best.get(peer, np.inf) + ALLOWANCE) / ours
    return Outcome(kind, draw.name, right, peer, ratio, SMALL_BATCH_TARGET if draw.is_small_batch else TARGET, ours)


def table(outcomes):
    lines = [header("Call, and its peers", "Median", "Worst", "Draws that lose")]
    for kind in dict.fromkeys(outcome.kind for outcome in outcomes):
        ratios = np.array([outcome.ratio for outcome in outcomes if outcome.kind == kind])
        spread = (against(float(f"{ratio:.2g}")) for ratio in (np.median(ratios), ratios.min()))
        lines.append(line(kind, *spread, f"{(ratios < TARGET).sum()} of {len(ratios)}"))
    return "\n".join(lines)


def report(outcomes, worst):
    print(table(outcomes))
    print(f"\n{sum(each.ratio < each.target for each in outcomes)} of {len(outcomes)} miss their target. The worst:")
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
    parser.add_argument("--publish", action="store_true", help="put the table into the README")
    options = parser.parse_args()
    makers = [make for make in DRAWS if not options.only or make.__name__ in options.only]
    numba.set_num_threads(1)
    cv2.setNumThreads(1)
    outcomes = []
    with threadpool_limits(1):
        for number in range(options.draws):
            outcomes.append(measure(makers[number % len(makers)].__doc__, draw_number(number, options.seed, makers)))
    report(outcomes, options.worst)
    is_right = all(each.is_right for each in outcomes)
    if options.publish and is_right:
        replace_results(ROOT / "README.md", "sweep", table(outcomes))
    return int(not is_right or (not options.publish and any(each.ratio < each.target for each in outcomes)))


if __name__ == "__main__":
    sys.exit(main())
