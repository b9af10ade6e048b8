"""Time two versions call by call, in two processes that take turns.

A shared machine changes speed by a third within seconds. Turns that are milliseconds apart see the same machine.
"""

import contextlib
import functools
import json
import os
import statistics
import subprocess
import sys
import time
import traceback
from pathlib import Path
from typing import NamedTuple

from . import kernel_times
from .kernel_times import WHOLE
from .measure import MEMORY, best_call, memory, quality

TURN_SECONDS = 0.01
PAUSE_SECONDS = 0.02  # outlasts the spinning of the other side's idle threads
LEAST_PAIRS, MOST_PAIRS = 4, 20
SECONDS, SECONDS_ON_ALL_CORES = 0.8, 0.4  # after which no more pairs of turns are begun
REPEATED_SECONDS = 1.0  # a coarse case that is quicker runs twice, since its first call also loads kernels
LEAST_KERNEL_SECONDS, LEAST_CALL_SECONDS = 2e-4, 1e-5  # under these, the timer would be much of a kernel's time
LEAST_SHARE = 0.03  # of the call. A lesser kernel's time follows what the others have left in the caches
MADE_UP_FOR = 0.95  # a slower kernel is no regression in a call that takes this share of its former time
ONE_CALL = "one call"
THREAD_COUNTS = "NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"


class Version(NamedTuple):
    paths: tuple[Path, ...]  # the package, after any upgraded dependencies
    cache: Path

    def environment(self):
        return os.environ | {"PYTHONPATH": os.pathsep.join(map(str, self.paths)), "NUMBA_CACHE_DIR": str(self.cache)}


class Failure(Exception):
    """A case raised at one of the versions: 0 for the earlier, 1 for the later."""

    def __init__(self, side, message):
        super().__init__(message)
        self.side = side


@contextlib.contextmanager
def contestants(versions, threads=None):
    """A function that gives a case's figures at the later version over those at the earlier, or raises `Failure`.

    With `threads=1` these are the CPU times of the call and of each kernel, the memory and the quality; else the
    call's time by the wall clock.
    """
    command, pipes = [sys.executable, "-m", __spec__.name], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    limits = dict.fromkeys(THREAD_COUNTS, str(threads)) if threads else {}
    with contextlib.ExitStack() as stack:
        start = functools.partial(subprocess.Popen, command, cwd=Path(__file__).parents[1], bufsize=0, **pipes)
        sides = [stack.enter_context(start(env=version.environment() | limits)) for version in versions]
        yield functools.partial(_ratios, sides, threads == 1)


def _ratios(sides, in_detail, name):
    before, after = _ask(sides, "prepare", name, in_detail)  # they get ready at the same time
    ratios = {key: after[key] / before[key] for key in before}
    if ONE_CALL in ratios:
        return ratios
    turns, deadline = [], time.perf_counter() + (SECONDS if in_detail else SECONDS_ON_ALL_CORES)
    with _on_one_core(sides) if in_detail else contextlib.nullcontext():
        while len(turns) < LEAST_PAIRS or (len(turns) < MOST_PAIRS and time.perf_counter() < deadline):
            times = [None, None]
            for side in (0, 1) if len(turns) % 2 else (1, 0):
                time.sleep(0 if in_detail else PAUSE_SECONDS)
                (times[side],) = _ask([sides[side]], "turn", first=side)
            turns.append(times)
    return ratios | paired_ratios(turns)


def paired_ratios(turns):
    """The median ratio of the whole call's times, and of each kernel's that is called as often as before."""

    def is_comparable(name, before, after):
        seconds, calls = before.get(name, (0, 0))
        is_long = name == WHOLE or seconds > max(
            LEAST_KERNEL_SECONDS, calls * LEAST_CALL_SECONDS, LEAST_SHARE * before[WHOLE][0]
        )
        return is_long and after.get(name, (0, -1))[1] == calls

    names = [name for name in turns[0][0] if all(is_comparable(name, *pair) for pair in turns)]
    ratios = {name: statistics.median(after[name][0] / before[name][0] for before, after in turns) for name in names}
    return {WHOLE: ratios[WHOLE]} if ratios[WHOLE] < MADE_UP_FOR else ratios


@contextlib.contextmanager
def _on_one_core(sides):
    """The cores of a virtual machine differ in speed."""
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    for side in sides if cores else ():
        os.sched_setaffinity(side.pid, {max(cores)})
    try:
        yield
    finally:
        for side in sides if cores else ():
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(side.pid, cores)


def _ask(sides, *request, first=0):
    for side in sides:
        with contextlib.suppress(BrokenPipeError):  # its answer will say so
            side.stdin.write(f"{json.dumps(request)}\n".encode())
    answers = [json.loads(side.stdout.readline() or '"its process died"') for side in sides]
    for place, answer in reversed(list(enumerate(answers, first))):
        if isinstance(answer, str):
            raise Failure(place, answer)
    return answers


class _Contestant:
    def prepare(self, name, in_detail):
        from .cases import TRACKED

        case, self.run, self.in_detail = TRACKED[name], None, in_detail  # the last inputs go first
        inputs = case.make()
        self.run = functools.partial(case.run, *inputs)
        start, result = kernel_times.clock(), self.run()
        seconds = kernel_times.clock() - start
        if not in_detail:
            return {}
        figures = quality(case, result, inputs)
        if case.is_coarse:
            return figures | {ONE_CALL: seconds if seconds > REPEATED_SECONDS else self.turn()[WHOLE][0]}
        figures[MEMORY] = memory(case, inputs)
        kernel_times.watch()
        return figures

    def turn(self):
        if not self.in_detail:
            return {WHOLE: (best_call(self.run, TURN_SECONDS), 1)}
        calls, deadline = [], time.perf_counter() + TURN_SECONDS
        while not calls or time.perf_counter() < deadline:
            calls.append(kernel_times.times_of(self.run))
        return {name: min(times[name] for times in calls if name in times) for name in calls[0]}


def _serve():
    contestant, answers, sys.stdout = _Contestant(), sys.stdout, sys.stderr
    for method, *arguments in map(json.loads, sys.stdin):
        try:
            answer = getattr(contestant, method)(*arguments)
        except Exception:
            answer = traceback.format_exc()
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    _serve()
