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

import numpy as np

from . import duel
from .cases import TRACKED
from .measure import ERROR, MEMORY, UNPLACED

ROOT = Path(__file__).parents[1]
GATED = [name for name, case in TRACKED.items() if case.gated]

# Of the later figure over the earlier. The first lies halfway between no change and the 6% that must be caught.
SLOWER, SLOWER_ON_ALL_CORES, SLOWER_TO_START = 1.03, 1.15, 1.15
LIMITS = {ERROR: 1.10, MEMORY: 1.10, UNPLACED: 1.0, duel.ONE_CALL: 1.25}

# A figure is convicted when so many more runs have been over its limit than under, and cleared when fewer have.
LEAD, LEAD_WITHOUT_NOISE, MOST_RUNS = 8, 2, 16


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


def confirm(measure, names, limit, lead=LEAD):
    """The figures that stay over their limit when `measure(names)` is repeated, with their median ratios.

    This is Wald's sequential test on which side of the limit each run falls. Runs in new processes are independent,
    whereas turns in one process share the luck of its memory's layout.
    """

    def balance(key):
        return sum(1 if ratio > LIMITS.get(key[1], limit) else -1 for ratio in runs[key])

    def is_guilty(key):
        needed = LEAD_WITHOUT_NOISE if key[1] in (ERROR, UNPLACED) else lead
        return any(map(math.isnan, runs[key])) or balance(key) >= needed

    def is_open(key):
        is_case_guilty = any(is_guilty(other) for other in runs if other[0] == key[0])
        most_runs = lead + 2 if is_case_guilty else MOST_RUNS  # more would only add to its list
        return balance(key) >= 0 and not is_guilty(key) and len(runs[key]) < most_runs

    runs = {key: [ratio] for key, ratio in measure(names).items()}
    log("\n".join(f"{ratio:.3f} {key}" for key, (ratio,) in runs.items()))
    while keys := list(filter(is_open, runs)):
        ratios = measure(list(dict.fromkeys(name for name, _ in keys)))
        for key in keys:
            runs[key].append(ratios.get((key[0], "running"), ratios.get(key, 1.0)))
            log(f"{runs[key][-1]:.3f} {key}, again")
    return {key: float(np.median(ratios)) for key, ratios in runs.items() if is_guilty(key)}


def compare_cases(versions, names, on_all_cores=True):
    """What is worse at the later version, whose caches are full; and the cases that do not run at the earlier."""
    new = []
    worse = confirm(partial(case_ratios, versions, 1, new), names, SLOWER)
    if len(new) == len(names):
        raise Refusal("no benchmark runs at the earlier version")
    if on_all_cores:
        threaded = [name for name in names if TRACKED[name].calls == 1 and not TRACKED[name].is_coarse]
        worse |= confirm(partial(case_ratios, versions, None, new), threaded, SLOWER_ON_ALL_CORES)
    return worse, new


def chosen(words):
    """The gated cases or, with words, the tracked ones that have one of them in their name."""
    names = [name for name in TRACKED if any(word in name for word in words)] if words else GATED
    if not names:
        raise Refusal(f"no case has any of {words} in its name")
    return names


def describe(figure, ratio):
    if math.isnan(ratio):
        return "it failed, or was refused"
    return "it places fewer frames" if figure == UNPLACED else f"{figure}, {ratio:.2f} times"


def start():
    if changes := run("git", "status", "--porcelain").decode().strip():
        raise Refusal(f"the gate measures commits, not files. Commit or stash these first:\n{changes}")
    clear_log()


def clear_log():
    (ROOT / ".asv").mkdir(exist_ok=True)
    (ROOT / ".asv" / "regressions.log").write_text("")


def main(base, upgrades=(), words=()):
    started, names, worse = time.monotonic(), chosen(words), {}
    start()
    versions = check_out(base, "earlier"), check_out("HEAD", "later", upgrades)
    if not words:  # a few cases compile what they need
        print("Compiling both versions", flush=True)
        worse = confirm(partial(start_up_ratios, versions), ["compile", "import"], SLOWER_TO_START, lead=2)
    print("Timing both versions in turns", flush=True)
    cases, new = compare_cases(versions, names)
    if new:
        print(f"Not compared, because they do not run at {base}: {'; '.join(new)}")
    for (name, figure), ratio in (worse := worse | cases).items():
        print(f"REGRESSION {name}: {describe(figure, ratio)}")
    print(f"Worse than {base}: {len(worse) or 'none'}. This took {time.monotonic() - started:.0f} s.")
    return 1 if worse else 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base", nargs="?", help="the commit to compare with; with --upgrade, HEAD by default")
    parser.add_argument("--upgrade", nargs="*", default=[], help="requirements for pip, which HEAD alone gets")
    parser.add_argument("--cases", nargs="*", default=[], help="only the cases with one of these words in their name")
    options = parser.parse_args()
    try:
        if not (options.base or options.upgrade):
            raise Refusal("name a commit to compare with, as in: make regressions BASE=main")
        sys.exit(main(options.base or "HEAD", options.upgrade, options.cases))
    except Refusal as refusal:
        sys.exit(f"error: {refusal}\nThe log, if there is one, is .asv/regressions.log")
