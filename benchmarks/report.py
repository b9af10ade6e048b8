"""Print the comparison table: `python -m benchmarks.report [part of a case's name ...]`."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial

import numpy as np

from .cases import CASES
from .cases.case import read
from .measure import extra_bytes, race

HEADINGS = ["case", "ms", "reads", "best peer", "times faster", "others", "memory", "error"]


def against(value, target, at_most=False):
    if target is None:
        return f"{value:.3g}" if value < 1000 else f"{value:,.0f}"
    met = value <= target if at_most else value >= target
    return f"{against(value, None)} ({'≤' if at_most else '≥'} {target:g}{'' if met else ', MISSED'})"


def row(case):
    inputs = case.make()
    peers = [peer for peer in case.peers + case.shown if peer.available]
    contenders = {"ours": case.run, "read": read} | {peer.name: peer.run for peer in peers}
    seconds = race({name: partial(run, *inputs) for name, run in contenders.items()})
    ratios = {peer.name: seconds[peer.name] / peer.share / seconds["ours"] for peer in peers}
    best = min((peer.name for peer in case.peers if peer.available), key=ratios.get, default=None)
    size = sum(item.nbytes for item in inputs if isinstance(item, np.ndarray))
    large = size > 2**25  # less would be read from the cache
    return [
        case.name,
        against(1e3 * seconds["ours"], None),
        against(seconds["ours"] / seconds["read"], case.max_reads, at_most=True) if large else "",
        best or "",
        against(ratios[best], case.speedup) if best else "",
        ", ".join(f"{name} {against(ratio, None)}" for name, ratio in ratios.items() if name != best),
        f"{extra_bytes(partial(case.run, *inputs)) / size:.1%}" if large else "",
        f"{case.error(case.run(*inputs), *inputs):.0e}",
    ]


def start_up():
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}

        def python(*arguments):
            subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True)

        start = time.perf_counter()
        python("-m", "rankthree", "demo")
        first = time.perf_counter() - start
        commands = {"demo": ("-m", "rankthree", "demo"), "import": ("-c", "import numba, scipy")}
        seconds = race({name: partial(python, *arguments) for name, arguments in commands.items()})
    print(f"\nFirst demo, compiling included: {against(first, 20, at_most=True)} s.", end=" ")
    print(f"Later ones: {against(seconds['demo'] / seconds['import'], 2.5, at_most=True)} × `import numba, scipy`.")


def main(patterns):
    def wanted(name):
        return not patterns or any(pattern in name for pattern in patterns)

    print("| " + " | ".join(HEADINGS) + " |\n" + "|---" * len(HEADINGS) + "|")
    for case in CASES.values():
        if wanted(case.name):
            print("| " + " | ".join(row(case)) + " |", flush=True)
    if wanted("start-up"):
        start_up()


if __name__ == "__main__":
    main(sys.argv[1:])
