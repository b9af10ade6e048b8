"""Fail if the working commit is worse than BASE, or worse with upgraded dependencies."""

import argparse
import io
import math
import shutil
import statistics
import subprocess
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from . import duel
from .cases import TRACKED

ROOT = Path(__file__).parents[1]
GATED = [name for name, case in TRACKED.items() if case.gated]

# Of the later figure over the earlier. The first lies halfway between no change and the 10% that must be caught.
SLOWER, SLOWER_ON_ALL_CORES, SLOWER_TO_START, LARGER = 1.05, 1.15, 1.15, 1.10
PASSES, FAILURES = 2, 4  # how many runs clear a suspect, and how many convict it


class Refusal(Exception):
    """The comparison could not be made, which must never look like a pass."""


def run(*command, **options):
    result = subprocess.run(command, cwd=ROOT, capture_output=True, check=False, **options)
    if result.returncode:
        raise Refusal(f"{' '.join(map(str, command))}: {result.stderr.decode(errors='replace').strip()}")
    return result.stdout


def log(line):
    with (ROOT / ".asv" / "regressions.log").open("a") as file:
        print(line, file=file)


def check_out(revision, role, upgrades=()):
    """The package at a commit, with an empty cache, and with `upgrades` installed ahead of this environment."""
    folder = ROOT / ".asv" / "gate" / role
    shutil.rmtree(folder, ignore_errors=True)
    zipfile.ZipFile(io.BytesIO(run("git", "archive", "--format=zip", f"{revision}:src"))).extractall(folder / "src")
    if upgrades:
        run(sys.executable, "-m", "pip", "install", "--quiet", "--target", folder / "upgrades", *upgrades)
    return duel.Version((folder / "upgrades", folder / "src"), folder / "cache")


def start_up_ratios(versions, names):
    """Compiling takes both at once, from empty caches, which it leaves full."""

    def seconds(version, *arguments):
        start = time.perf_counter()
        run(sys.executable, *arguments, env=version.environment())
        return time.perf_counter() - start

    def compile_all(version):
        shutil.rmtree(version.cache, ignore_errors=True)
        return seconds(version, "-m", "rankthree", "compile")

    ratios = {}
    if "compile" in names:
        with ThreadPoolExecutor(2) as pool:
            before, after = pool.map(compile_all, versions)
        ratios["compile", "time"] = after / before
    if "import" in names:
        pairs = [[seconds(version, "-c", "import rankthree") for version in versions] for _ in range(5)]
        ratios["import", "time"] = statistics.median(after / before for before, after in pairs)
    return ratios


def case_ratios(versions, threads, new, names):
    """By (case, figure), in new processes; NaN for a failure. Cases that only the later version runs join `new`."""
    ratios = {}
    with duel.contestants(versions, threads) as race:
        for name in (name for name in names if name not in new):
            try:
                ratios |= {
                    (name, figure + " on all cores" * (not threads)): ratio for figure, ratio in race(name).items()
                }
            except duel.Failure as failure:
                log(f"{name}, at the {('earlier', 'later')[failure.side]} version: {failure}")
                if failure.side:
                    ratios[name, "running"] = math.nan
                else:
                    new.append(name)
    return ratios


def confirm(measure, names, limit, passes=PASSES, failures=FAILURES):
    """The figures that stay over their limit when `measure(names)` is repeated, with their mean ratios."""

    def is_over(key, ratio):
        return not ratio <= (LARGER if key[1] in ("error", "memory") else limit)

    first = measure(names)
    log("\n".join(f"{ratio:.3f} {key}" for key, ratio in first.items()))
    suspects = {key: [ratio] for key, ratio in first.items() if is_over(key, ratio)}

    def is_guilty(key):
        return any(map(math.isnan, suspects[key])) or sum(is_over(key, ratio) for ratio in suspects[key]) >= failures

    def is_cleared(key):
        return sum(not is_over(key, ratio) for ratio in suspects[key]) >= passes

    while keys := [key for key in suspects if not (is_guilty(key) or is_cleared(key))]:
        ratios = measure(list(dict.fromkeys(name for name, _ in keys)))
        for key in keys:
            suspects[key].append(ratios.get((key[0], "running"), ratios.get(key, 1.0)))
            log(f"{suspects[key][-1]:.3f} {key}, again")
    return {key: statistics.fmean(ratios) for key, ratios in suspects.items() if is_guilty(key)}


def compare_cases(versions):
    """What is worse at the later version, whose caches are full; and the cases that do not run at the earlier."""
    new = []
    worse = confirm(partial(case_ratios, versions, 1, new), GATED, SLOWER)
    if len(new) == len(GATED):
        raise Refusal("no benchmark runs at the earlier version")
    threaded = [name for name in GATED if TRACKED[name].calls == 1]  # short calls use one thread
    return worse | confirm(partial(case_ratios, versions, None, new), threaded, SLOWER_ON_ALL_CORES), new


def start():
    if changes := run("git", "status", "--porcelain").decode().strip():
        raise Refusal(f"the gate measures commits, not files. Commit or stash these first:\n{changes}")
    (ROOT / ".asv").mkdir(exist_ok=True)
    (ROOT / ".asv" / "regressions.log").write_text("")


def main(base, upgrades=()):
    started = time.monotonic()
    start()
    versions = check_out(base, "earlier"), check_out("HEAD", "later", upgrades)
    print("Compiling both versions", flush=True)
    worse = confirm(partial(start_up_ratios, versions), ["compile", "import"], SLOWER_TO_START, passes=1, failures=2)
    print("Timing both versions in turns", flush=True)
    cases, new = compare_cases(versions)
    if new:
        print(f"Not compared, because they do not run at {base}: {'; '.join(new)}")
    for (name, figure), ratio in (worse := worse | cases).items():
        print(f"REGRESSION {name}: {'it failed' if math.isnan(ratio) else f'{figure}, {ratio:.2f} times'}")
    print(f"Worse than {base}: {len(worse) or 'none'}. This took {time.monotonic() - started:.0f} s.")
    return 1 if worse else 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base", nargs="?", help="the commit to compare with; with --upgrade, HEAD by default")
    parser.add_argument("--upgrade", nargs="*", default=[], help="requirements for pip, which HEAD alone gets")
    options = parser.parse_args()
    try:
        if not (options.base or options.upgrade):
            raise Refusal("name a commit to compare with, as in: make regressions BASE=main")
        sys.exit(main(options.base or "HEAD", options.upgrade))
    except Refusal as refusal:
        sys.exit(f"error: {refusal}\nThe log, if there is one, is .asv/regressions.log")
