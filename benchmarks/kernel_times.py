"""Where a call's time goes: `python -m benchmarks.kernel_times WORD` prints that for the cases named."""

import collections
import functools
import sys
import time

import numba

WHOLE = "whole call"

_spent = collections.defaultdict(lambda: [0.0, 0])


def loaded_kernels():
    """Every entry point of the imported modules of `_kernels`, by name. It serves older commits too."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("rankthree._kernels.")]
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
    for name, kernel in loaded_kernels().items():
        if getattr(getattr(kernel, "around", None), "func", None) is not _timed:
            wrap(kernel, functools.partial(_timed, name))
    for routine in getattr(sys.modules.get("rankthree._kernels.runtime.routines"), "ROUTINES", {}).values():
        if "call" not in vars(routine):
            routine.call = functools.partial(_timed, routine.name.rpartition(".")[2], routine.call)


def _timed(name, call, *arguments):
    start = time.perf_counter()
    try:
        return call(*arguments)
    finally:
        _spent[name][0] += time.perf_counter() - start
        _spent[name][1] += 1


def times_of(run):
    """For one `run`, the seconds in each watched kernel, and the number of its calls; and those of `WHOLE`."""
    _spent.clear()
    _timed(WHOLE, run)
    return {name: tuple(figures) for name, figures in _spent.items()}


def main(words):
    from .cases import CASES

    threads = numba.get_num_threads()
    for case in (case for case in CASES.values() if any(word in case.name for word in words)):
        run = functools.partial(case.run, *case.make())
        run()
        watch()
        numba.set_num_threads(threads)
        shared = min(times_of(run)[WHOLE][0] for _ in range(5))
        numba.set_num_threads(1)
        times = min((times_of(run) for _ in range(5)), key=lambda times: times[WHOLE])
        whole = times[WHOLE][0]
        serial = (threads * shared / whole - 1) / max(threads - 1, 1)  # by Amdahl's law
        print(
            f"{case.name}, on one thread. {threads} take {shared / whole:.0%} as long, as if {serial:.0%} were serial"
        )
        for name, (seconds, calls) in sorted(times.items(), key=lambda item: item[1], reverse=True)[:12]:
            print(f"{1e3 * seconds:10.1f} ms {seconds / whole:5.0%} {calls:6} × {name}")


if __name__ == "__main__":
    main(sys.argv[1:])
