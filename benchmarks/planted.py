"""Try the gate on ten kernels that are 6% slower, and then on identical code."""

import argparse
import importlib
import sys
import time

from . import kernel_times

KERNELS = {
    "_kernels.lstsq.by_lanes": "by_lanes",
    "_kernels.lstsq.robust": "reweight",
    "_kernels.svd.fused_pass": "fused_pass",
    "_kernels.dense.transform": "transform_points",
    "_kernels.minimal.dlt": "dlt_equations",
    "_kernels.tracking.align": "align",
    "geometry.intersect": "intersect_rays",
}
BLOCK_ROUTINES = "bundle.system._sweep_tiles", "bundle.triangulate._solve_tiles", "bundle.schur._add_tiles"
SLOWDOWN, TO_FIND = 0.06, 9


def plant():
    """Each kernel spins for that share of the time that it took."""

    def slowly(call):
        start, result = kernel_times.clock(), call()
        deadline = start + (1 + SLOWDOWN) * (kernel_times.clock() - start)
        while kernel_times.clock() < deadline:
            pass
        return result

    for module, name in KERNELS.items():
        kernel_times.wrap(getattr(importlib.import_module(f"rankthree.{module}"), name), slowly)
    kernel_times.slowdowns |= dict.fromkeys(BLOCK_ROUTINES, SLOWDOWN)


def main(runs, cases, one_thread):
    """On the working tree, and its own cache."""
    from . import duel, gate  # not above, since the planted side imports this module as it starts

    gate.clear_log()
    version, hook = duel.Version((gate.ROOT / "src",), ""), gate.ROOT / ".asv" / "hook"
    hook.mkdir(exist_ok=True)
    (hook / "sitecustomize.py").write_text("from benchmarks.planted import plant\n\nplant()\n")

    # One comparison holds all ten. A kernel counts as found only if the gate names it.
    names, planted = gate.chosen(cases), {*KERNELS.values(), *BLOCK_ROUTINES}
    worse, _ = gate.compare_cases([version, version._replace(paths=(hook, *version.paths, gate.ROOT))], names, False)
    found = planted & {figure for _, figure in worse}
    print(f"Found {len(found)} of {len(planted)} slowdowns. Missed: {sorted(planted - found) or 'none'}", flush=True)
    alarms = 0
    for number in range(runs):
        start, (worse, _) = time.monotonic(), gate.compare_cases([version, version], names, not one_thread)
        alarms += bool(worse)
        print(f"Identical code, run {number + 1}, {time.monotonic() - start:.0f} s: {worse or 'no alarm'}", flush=True)
    return int(len(found) < TO_FIND or alarms > 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="?", type=int, default=10, help="how many times to compare identical code")
    parser.add_argument("--cases", nargs="*", default=[], help="only the cases with one of these words in their name")
    parser.add_argument("--one-thread", action="store_true", help="leave out the comparison on all cores")
    sys.exit(main(**vars(parser.parse_args())))
