"""Time two commits call by call, in two processes that take turns.

A shared machine changes speed by a third within seconds, which is how far apart asv's rounds are. Turns that
are milliseconds apart see the same machine.
"""

import contextlib
import math
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from .measure import best_call

COMPILE = "cold.track_compile"  # this takes one thread, so both sides do it at once

TURN_SECONDS, PAUSE_SECONDS = 0.03, 0.005  # the pause lets the other side's threads stop spinning
LEAST_PAIRS, MOST_PAIRS, SECONDS = 4, 12, 0.7


def slowdowns(environment, base, head, names):
    """For each benchmark, the median of HEAD's time over BASE's, or NaN if either fails."""
    with _contestant(environment, base) as before, _contestant(environment, head) as after:
        return {name: _slowdown(name, before, after) for name in names}


def _slowdown(name, before, after):
    for side in (before, after):  # they get ready at the same time
        _send(side, name)
    first_before, first_after = _answer(before), _answer(after)
    if name == COMPILE or math.isnan(first_before + first_after):
        return first_after / first_before
    ratios, deadline = [], time.perf_counter() + SECONDS
    while len(ratios) < LEAST_PAIRS or (len(ratios) < MOST_PAIRS and time.perf_counter() < deadline):
        seconds = {}
        for side in (before, after) if len(ratios) % 2 else (after, before):
            time.sleep(PAUSE_SECONDS)
            _send(side, name)
            seconds[side] = _answer(side)
        ratios.append(seconds[after] / seconds[before])
    return math.nan if any(map(math.isnan, ratios)) else statistics.median(ratios)


def _contestant(environment, commit):
    command = [environment / "bin" / "python", "-m", __spec__.name]
    variables = os.environ | {"ASV_ENV_DIR": str(environment), "ASV_COMMIT": commit}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(command, cwd=Path(__file__).parents[1], env=variables, bufsize=0, **pipes)


def _send(side, name):
    with contextlib.suppress(BrokenPipeError):  # its answer will be NaN
        side.stdin.write(f"{name}\n".encode())


def _answer(side):
    return float(side.stdout.readline() or "nan")


def _serve():
    from .suite import TIMED

    answers, sys.stdout = sys.stdout, sys.stderr
    for name in sys.stdin:
        print(best_call(TIMED[name.strip()], TURN_SECONDS), file=answers, flush=True)


if __name__ == "__main__":
    _serve()
