"""Race the cases against their peers, and print the table. `make bench` also saves the runs, and publishes them."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from . import publish
from .cases import CASES
from .cases.case import read
from .measure import blas_in_use, extra_bytes, race
from .table import HEADER, Row, against

CACHED_BYTES = 2**25  # less input than this is read from the cache, which is no measure of the machine's limit
UNSTEADY = 1.2  # the ratio of the second slowest round to the second fastest, over which a row is marked

TRIVIAL = "import numba\n\n\n@numba.njit(cache=True)\ndef add(x):\n    return x + 1\n\n\nadd(1)\n"
ONE_CALL = "import rankthree as r3\n\nr3.lstsq([[1.0, 0], [1, 1], [1, 2]], [1.0, 3, 5])\n"
ARRAY = """
import rankthree as r3
from rankthree import synthetic

r3.factorize(synthetic.shot("orbit", 30, 100, life=1e9, speed=2).xy.reshape(30, 100, 2))
"""
CLIP = "from rankthree import synthetic\n\nsynthetic.room_video('room.mp4')\n"

_timed_peers = {}  # by `Peer.job`


def measure(case):
    blas = blas_in_use("architecture")
    inputs, peers = case.make(), [peer for peer in case.peers + case.shown if peer.available]
    size = sum(item.nbytes for item in inputs if isinstance(item, np.ndarray))
    fresh = [peer for peer in peers if peer.job not in _timed_peers]
    for peer in fresh:
        peer.prepare(*inputs)
    contenders = {"ours": case.run}
    contenders |= ({"read": read} if size > CACHED_BYTES else {}) | {peer.name: peer.run for peer in fresh}
    results, rounds = race({name: partial(run, *inputs) for name, run in contenders.items()})
    for peer in (peer for peer in peers if peer.job):
        rounds[peer.name] = _timed_peers.setdefault(peer.job, rounds.get(peer.name))
    seconds = {name: statistics.median(values) for name, values in rounds.items()}
    memory = extra_bytes(partial(case.run, *inputs)) if size > CACHED_BYTES or case.max_bytes else None
    return Row(
        case.name,
        seconds["ours"],
        reads=seconds["ours"] / seconds["read"] if "read" in seconds else None,
        speedups={peer.name: seconds[peer.name] / peer.share / seconds["ours"] for peer in peers},
        memory=memory and memory / (len(inputs[0].observations().xy) if case.max_bytes else size),
        error=float(case.error(results["ours"], *inputs)),
        peer_errors={
            peer.name: float((peer.error or case.error)(results[peer.name], *inputs))
            for peer in fresh
            if peer.is_comparable and (peer.error or peer in case.peers)
        },
        is_unsteady=any(
            len(values) > 3 and sorted(values)[-2] > UNSTEADY * sorted(values)[1] for values in rounds.values()
        ),
        blas=blas,
    )


def start_up():
    with tempfile.TemporaryDirectory() as folder:

        def python(*arguments, cache="first"):
            # An installed package has its bytecode, as numba does here.
            environment = os.environ | {"NUMBA_CACHE_DIR": f"{folder}/{cache}", "PYTHONDONTWRITEBYTECODE": ""}
            start = time.perf_counter()
            subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, check=True, capture_output=True)
            return time.perf_counter() - start

        def ratio(ours, other):
            _, rounds = race({"ours": partial(python, *ours), "other": partial(python, *other)})
            return statistics.median(rounds["ours"]) / statistics.median(rounds["other"])

        for name, script in {"trivial.py": TRIVIAL, "one_call.py": ONE_CALL, "clip.py": CLIP}.items():
            Path(folder, name).write_text(script)
        demo = "-m", "rankthree", "demo"
        first_demo = python(*demo)
        for script in ("clip.py", "trivial.py"):
            python(script)
        figures = {
            "the first demo, with an empty cache, in seconds": (first_demo, 20),
            "the first `reconstruct` of the tutorial's clip, likewise": (
                python("-m", "rankthree", "reconstruct", "room.mp4", cache="second"),
                30,
            ),
            "the first `factorize` of a short array with perspective, likewise": (
                python("-c", ARRAY, cache="fourth"),
                20,
            ),
            "`rankthree compile`, likewise": (python("-m", "rankthree", "compile", cache="third"), None),
            "a later demo, against `import numba, scipy`": (ratio(demo, ["-c", "import numba, scipy"]), 2.5),
            "a script with one `lstsq`, against one with a trivial cached numba function": (
                ratio(["one_call.py"], ["trivial.py"]),
                1.5,
            ),
        }
    rows = [f"| {name} | {against(*figure, at_most=True)} |" for name, figure in figures.items()]
    return "\n".join(["| Start-up | Time |", "|---|---|", *rows])


def _is_settled(case, run):
    return not case.peers or publish.saved(run).get(case.name, {}).get("blas") == blas_in_use("architecture")


def main(words, run, rematch):
    def wanted(name):
        return not words or any(word in name for word in words)

    print(HEADER)
    for case in CASES.values():
        if wanted(case.name) and not (rematch and _is_settled(case, run)):
            print((row := measure(case)).markdown(), flush=True)
            if run:
                publish.save_row(run, row)
    if wanted("start-up") and run in (None, 1) and not rematch:
        print(f"\n{(table := start_up())}")
        if run:
            publish.save(run, "start-up", table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the cases with one of these in their name")
    parser.add_argument("--run", type=int, help="save as this run; only the first times the start-up")
    parser.add_argument("--rematch", action="store_true", help="only what the run raced on another BLAS kernel")
    main(**vars(parser.parse_args()))
