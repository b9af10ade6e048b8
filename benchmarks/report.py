"""`python -m benchmarks.report [WORD ...]`: race every case and rewrite the docs, or print the cases named."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial

import numpy as np

from . import publish
from .cases import CASES
from .cases.case import read
from .measure import extra_bytes, race
from .table import HEADER, Row, against

CACHED_BYTES = 2**25  # less input than this is read from the cache, which is no measure of the machine's limit


def measure(case):
    inputs = case.make()
    peers = [peer for peer in case.peers + case.shown if peer.available]
    contenders, results = {"ours": case.run, "read": read} | {peer.name: peer.run for peer in peers}, {}
    seconds = race({name: partial(run, *inputs) for name, run in contenders.items()}, results)
    size = sum(item.nbytes for item in inputs if isinstance(item, np.ndarray))
    return Row(
        case,
        seconds["ours"],
        reads=seconds["ours"] / seconds["read"] if size > CACHED_BYTES else None,
        speedups={peer.name: seconds[peer.name] / peer.share / seconds["ours"] for peer in peers},
        memory=extra_bytes(partial(case.run, *inputs)) / size if size > CACHED_BYTES else None,
        error=case.error(results["ours"], *inputs),
        peer_errors={peer.name: peer.error(results[peer.name], *inputs) for peer in peers if peer.error},
        bytes_each=case.max_bytes and extra_bytes(partial(case.run, *inputs)) / len(inputs[0].observations().xy),
    )


def start_up():
    with tempfile.TemporaryDirectory() as cache:
        # An installed package has its bytecode, as numba does here.
        environment = os.environ | {"NUMBA_CACHE_DIR": cache, "PYTHONDONTWRITEBYTECODE": ""}

        def python(*arguments):
            subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True)

        start = time.perf_counter()
        python("-m", "rankthree", "demo")
        first = time.perf_counter() - start
        commands = {"demo": ("-m", "rankthree", "demo"), "import": ("-c", "import numba, scipy")}
        seconds = race({name: partial(python, *arguments) for name, arguments in commands.items()})
    return (
        f"First demo, compiling included: {against(first, 20, at_most=True)} s. "
        f"Later ones: {against(seconds['demo'] / seconds['import'], 2.5, at_most=True)} × `import numba, scipy`."
    )


def main(words):
    def wanted(name):
        return not words or any(word in name for word in words)

    rows = []
    print(HEADER)
    for case in CASES.values():
        if wanted(case.name):
            rows.append(measure(case))
            print(rows[-1].markdown(), flush=True)
    if wanted("start-up"):
        print(f"\n{(sentence := start_up())}")
    if not words:
        publish.rewrite_docs(rows, sentence)


if __name__ == "__main__":
    main(sys.argv[1:])
