"""`python -m benchmarks.planted [RUNS]`: try the gate on ten kernels that are 10% slower, and on identical code."""

import importlib
import sys
import time

from . import kernel_times

KERNELS = {
    "lstsq.by_lanes": "by_lanes",
    "lstsq.by_projection": "by_projection",
    "lstsq.robust": "reweight",
    "lstsq.nnls": "nonnegative",
    "svd.fused_pass": "fused_pass",
    "svd.residual_pass": "residual_pass",
    "projection.transform": "transform_points",
    "minimal.dlt": "dlt_equations",
    "minimal.intersect": "intersect_rays",
    "bundle.schur": "build_schur",
}
SLOWDOWN, TO_FIND = 0.10, 9


def plant():
    """Each kernel spins for a tenth of the time that it took."""

    def slowly(call):
        start, result = time.perf_counter(), call()
        deadline = start + (1 + SLOWDOWN) * (time.perf_counter() - start)
        while time.perf_counter() < deadline:
            pass
        return result

    for module, name in KERNELS.items():
        kernel_times.wrap(getattr(importlib.import_module(f"rankthree._kernels.{module}"), name), slowly)


def main(runs):
    from . import gate  # not above, since the planted side imports this module as it starts

    gate.start()
    version, hook = gate.check_out("HEAD", "planted"), gate.ROOT / ".asv" / "gate" / "hook"
    gate.run(sys.executable, "-m", "rankthree", "compile", env=version.environment())
    hook.mkdir(exist_ok=True)
    (hook / "sitecustomize.py").write_text("from benchmarks.planted import plant\n\nplant()\n")

    # One comparison holds all ten. A kernel counts as found only if the gate names it.
    worse, _ = gate.compare_cases([version, version._replace(paths=(hook, *version.paths, gate.ROOT))])
    missed = set(KERNELS.values()) - {figure for _, figure in worse}
    print(
        f"Found {len(KERNELS) - len(missed)} of {len(KERNELS)} slowdowns. Missed: {sorted(missed) or 'none'}",
        flush=True,
    )
    alarms = 0
    for number in range(runs):
        start, (worse, _) = time.monotonic(), gate.compare_cases([version, version])
        alarms += bool(worse)
        print(f"Identical code, run {number + 1}, {time.monotonic() - start:.0f} s: {worse or 'no alarm'}", flush=True)
    return int(len(KERNELS) - len(missed) < TO_FIND or alarms > 0)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 10))
