"""`python -m benchmarks.gate BASE`: fail if the working commit is worse than BASE. See docs/regressions.md."""

import json
import math
import re
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from . import duel

ROOT = Path(__file__).parents[1]
IMPORT, GATED = r"^cold\.timeraw_import$", r"^gated\."

SUSPECT, SLOWER, LARGER = 1.08, 1.15, 1.10  # HEAD's figure over BASE's: for times, and for error and memory


class Refusal(Exception):
    """The comparison could not be made, which must never look like a pass."""


def git(*arguments):
    result = subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, text=True)
    if result.returncode:
        raise Refusal(f"git {' '.join(arguments)}: {result.stderr.strip()}")
    return result.stdout.strip()


def continuous(base, head, pattern):
    """Run `asv continuous`, and give each benchmark's best values at BASE and HEAD: NaN if failed or skipped."""
    with tempfile.TemporaryDirectory() as scratch:  # no earlier result can stand in for a missing one
        config = json.loads((ROOT / "asv.conf.json").read_text())
        config |= {key: str(ROOT / config[key]) for key in ("repo", "benchmark_dir", "env_dir")}
        Path(scratch, "asv.conf.json").write_text(json.dumps(config | {"results_dir": "results"}))
        options = ["--bench", pattern, "--attribute", "rounds=1", "--show-stderr"]
        with (ROOT / ".asv" / "regressions.log").open("a") as log:
            command = [sys.executable, "-m", "asv", "continuous", *options, base, head]
            subprocess.run(command, cwd=scratch, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        return read_results(Path(scratch, "results"), base, head, pattern)


def read_results(folder, base, head, pattern):
    listing = folder / "benchmarks.json"
    names = [name for name in json.loads(listing.read_text()) if re.search(pattern, name)] if listing.exists() else []
    best = {base: {}, head: {}}
    for path in folder.glob("*/*-*.json"):
        stored = json.loads(path.read_text())
        for name, row in stored["results"].items():
            columns = dict(zip(stored["result_columns"], row, strict=False))
            (value,), (samples,) = columns["result"] or [None], columns.get("samples") or [None]
            if value is not None:
                best[stored["commit_hash"]][name] = min(samples or [value])
    for commit, values in best.items():
        if not values:
            raise Refusal(f"no benchmark ran at {commit[:8]}")
    return {name: (best[base].get(name, math.nan), best[head].get(name, math.nan)) for name in names}


def interleaved(base, head, names):
    newest = max(ROOT.glob(f".asv/env/*/commits/{base}"), key=lambda folder: folder.parents[1].stat().st_mtime)
    # A commit that is its own BASE has one cache, which two compilers must not fill at once.
    ratios = duel.slowdowns(newest.parents[1], base, head, names) if base != head else dict.fromkeys(names, 1.0)
    with (ROOT / ".asv" / "regressions.log").open("a") as log:
        log.writelines(f"{ratio:.3f} times {name}\n" for name, ratio in ratios.items())
    return ratios


def compare(measure, race):
    """The ratios of the benchmarks that are worse, with NaN for a failure; and those that are new since BASE.

    `measure(pattern)` gives asv's figures for both commits, and `race(names)` the ratios of interleaved times.
    """
    print("Building and compiling both commits", flush=True)
    figures = measure(IMPORT)
    compiling = race([duel.COMPILE])
    print("Measuring with asv", flush=True)
    figures |= measure(GATED)
    failed = {name: math.nan for name, (_, after) in figures.items() if not math.isfinite(after)}
    new = [name for name, (before, _) in figures.items() if not math.isfinite(before) and name not in failed]
    ratios = {name: after / before for name, (before, after) in figures.items() if name not in (*failed, *new)}

    def measure_again(names):
        pairs = measure(f"^({'|'.join(map(re.escape, names))})$")
        return {name: after / before for name, (before, after) in pairs.items()}

    larger = {name: ratio for name, ratio in ratios.items() if ".track_" in name and ratio > LARGER}
    worse = failed | confirm(larger, measure_again, LARGER, passes=1, failures=2)
    worse |= confirm(compiling, race, SLOWER, passes=1, failures=2)
    print("Timing both commits in turns", flush=True)
    timed = race([name for name in ratios if ".track_" not in name])
    slower = {name: ratio for name, ratio in timed.items() if not (ratio < SUSPECT and ratios[name] < SLOWER)}
    return worse | confirm(slower, race, SLOWER, passes=2, failures=3), new


def confirm(suspects, measure, limit, passes, failures):
    """Measure each suspect until it has been within `limit` `passes` times, or over it `failures` times, or fails."""
    found = {name: [ratio] for name, ratio in suspects.items()}

    def is_guilty(name):
        return any(map(math.isnan, found[name])) or sum(ratio > limit for ratio in found[name]) >= failures

    def is_cleared(name):
        return sum(ratio <= limit for ratio in found[name]) >= passes

    while names := [name for name in found if not (is_guilty(name) or is_cleared(name))]:
        print(f"Measuring {len(names)} again", flush=True)
        for name, ratio in measure(names).items():
            found[name].append(ratio)
    return {name: statistics.fmean(ratios) for name, ratios in found.items() if is_guilty(name)}


def main(base_name):
    started = time.monotonic()
    if changes := git("status", "--porcelain"):
        raise Refusal(f"asv measures commits, not files. Commit or stash these first:\n{changes}")
    base, head = (git("rev-parse", "--verify", f"{name}^{{commit}}") for name in (base_name, "HEAD"))
    (ROOT / ".asv").mkdir(exist_ok=True)
    (ROOT / ".asv" / "regressions.log").write_text("")
    regressions, new = compare(partial(continuous, base, head), partial(interleaved, base, head))
    if new:
        print(f"Not compared, because they do not run at {base[:8]}: {', '.join(new)}")
    for name, ratio in regressions.items():
        print(f"REGRESSION {name}: {'failed or was skipped' if math.isnan(ratio) else f'{ratio:.2f} times'}")
    print(f"Worse than {base[:8]}: {len(regressions) or 'none'}. This took {time.monotonic() - started:.0f} s.")
    return 1 if regressions else 0


if __name__ == "__main__":
    try:
        if len(sys.argv) != 2:
            raise Refusal("name one commit to compare with, as in: make regressions BASE=main")
        sys.exit(main(sys.argv[1]))
    except Refusal as refusal:
        sys.exit(f"error: {refusal}\nasv's output, if it ran, is in .asv/regressions.log")
