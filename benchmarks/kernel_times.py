"""Where a call's time goes: `python -m benchmarks.kernel_times WORD` prints that for the cases named."""

import collections
import functools
import sys
import time

import numba

from .block_timers import TICKS_PER_SECOND, put_timer
from .measure import best_call

WHOLE = "whole call"

# CPU time leaves out what other programs take. Windows counts it in steps of 16 ms.
clock = time.perf_counter if sys.platform == "win32" else time.process_time
slowdowns = {}  # of block routines by name, which `planted.py` sets

_spent = collections.defaultdict(lambda: [0.0, 0])
_blocks = {}  # the totals of each block routine


def loaded_kernels():
    """Every entry point of the package's imported modules, by name. It serves older commits too."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("rankthree.")]
    values = [value for module in modules for value in vars(module).values() if not isinstance(value, type)]
    return {_name(value): value for value in values if numba.extending.is_jitted(getattr(value, "serial", value))}


def _name(kernel):
    return getattr(kernel, "serial", kernel).py_func.__name__


def wrap(kernel, around):
    """Have Python's calls of `kernel` go through `around(call)`. To numba it stays the same object."""
    base = type(kernel)

    def call(self, *arguments, **options):
        return around(functools.partial(base.__call__, self, *arguments, **options))

    kernel.__class__ = type(base.__name__, (base,), {"__call__": call, "around": staticmethod(around)})


def watch():
    """Time the kernels and routines that Python calls, and the block routines that have been loaded."""
    for name, kernel in loaded_kernels().items():
        if getattr(getattr(kernel, "around", None), "func", None) is not _timed:
            wrap(kernel, functools.partial(_timed, name))
    for routine in getattr(sys.modules.get("rankthree._kernels.runtime.routines"), "ROUTINES", {}).values():
        name = routine.name.removeprefix("rankthree.")
        if "call" not in vars(routine):
            routine.call = functools.partial(_timed, name, routine.call)
        is_block = next(iter(routine.parameters.parameters), "") == "block"
        if is_block and routine._cell[0] and name not in _blocks and sys.platform != "win32":
            _blocks[name] = put_timer(routine, slowdowns.get(name, 0.0))


def _timed(name, call, *arguments):
    start = clock()
    try:
        return call(*arguments)
    finally:
        _spent[name][0] += clock() - start
        _spent[name][1] += 1


def times_of(run):
    """For one `run`, the seconds in each watched kernel, and the number of its calls; and those of `WHOLE`."""
    _spent.clear()
    before = {name: (totals.ticks, totals.calls) for name, totals in _blocks.items()}
    _timed(WHOLE, run)
    for name, (ticks, calls) in before.items():
        if _blocks[name].calls > calls:
            _spent[name] = (_blocks[name].ticks - ticks) / TICKS_PER_SECOND, _blocks[name].calls - calls
    return {name: tuple(figures) for name, figures in _spent.items()}


def main(words):
    from .cases import CASES, TRACKED

    threads = numba.get_num_threads()
    for case in (case for case in (CASES | TRACKED).values() if any(word in case.name for word in words)):
        run = functools.partial(case.run, *case.make())
        run()
        numba.set_num_threads(threads)
        shared = best_call(run, 1.0)
        numba.set_num_threads(1)
        watch()
        times = min((times_of(run) for _ in range(5)), key=lambda times: times[WHOLE])
        whole = times[WHOLE][0]
        serial = (threads * shared / whole - 1) / max(threads - 1, 1)  # by Amdahl's law
        print(
            f"{case.name}, on one thread. {threads} take {shared / whole:.0%} as long, as if {serial:.0%} were serial"
        )
        for name, (seconds, calls) in sorted(times.items(), key=lambda item: item[1], reverse=True)[:20]:
            print(f"{1e3 * seconds:10.1f} ms {seconds / whole:5.0%} {calls:6} × {name}")


if __name__ == "__main__":
    main(sys.argv[1:])
