"""`python -m benchmarks.gate BASE`: fail if the working commit is worse than BASE. See docs/regressions.md."""

import json
import math
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]

TRACKED = r"^(cold|gated\..*)\.track_"
TIMED = r"^(cold|gated\..*)\.time"

SCREENING_ROUNDS, CONFIRMING_ROUNDS, CONFIRMATIONS = 3, 2, 5
SUSPECT, SLOWER = 1.10, 1.15  # ratios of best times
LIMITS = {"track_error": 1.10, "track_memory": 1.10, "track_compile": 1.50}


class Refusal(Exception):
    """The comparison could not be made, which must never look like a pass."""


def git(*arguments):
    result = subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, text=True)
    if result.returncode:
        raise Refusal(f"git {' '.join(arguments)}: {result.stderr.strip()}")
    return result.stdout.strip()


def continuous(base, head, pattern, rounds=None):
    """Run `asv continuous`, and give each benchmark's best values at BASE and HEAD: NaN if failed or skipped."""
    with tempfile.TemporaryDirectory() as scratch:  # no earlier result can stand in for a missing one
        config = json.loads((ROOT / "asv.conf.json").read_text())
        config |= {key: str(ROOT / config[key]) for key in ("repo", "benchmark_dir", "env_dir")}
        Path(scratch, "asv.conf.json").write_text(json.dumps(config | {"results_dir": "results"}))
        options = ["--bench", pattern, "--interleave-rounds", "--show-stderr"]
        options += ["--attribute", f"rounds={rounds}"] if rounds else []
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


def limit(name):
    return LIMITS.get(name.rpartition(".")[2], SLOWER)


def worse(pair, ratio):
    """A failure at HEAD is worse. One at BASE alone is a benchmark that is new."""
    before, after = pair
    return not math.isfinite(after) or after > ratio * before


def confirm(suspects, rerun, times):
    """Those that stay worse in every one of `times` fresh measurements, taken together with those before it."""
    best, failed = dict.fromkeys(suspects, (math.inf, math.inf)), {}
    for _ in range(times):
        if best:
            print(f"Measuring again: {', '.join(best)}", flush=True)
            fresh = rerun(f"^({'|'.join(map(re.escape, best))})$")
            failed |= {name: pair for name, pair in fresh.items() if any(map(math.isnan, pair))}
            best = {name: tuple(map(min, fresh[name], pair)) for name, pair in best.items() if name not in failed}
            best = {name: pair for name, pair in best.items() if worse(pair, limit(name))}
    return best | failed


def compare(measure):
    """Every figure, and the regressions. `measure(pattern, rounds)` runs benchmarks at both commits."""
    print("Compiling both commits, and measuring errors and memory", flush=True)
    tracked = measure(TRACKED, None)
    print("Timing", flush=True)
    timed = measure(TIMED, SCREENING_ROUNDS)
    figures = tracked | timed
    regressions = {name: pair for name, pair in figures.items() if not math.isfinite(pair[1])}
    suspects = [name for name, pair in tracked.items() if name not in regressions and worse(pair, limit(name))]
    regressions |= confirm(suspects, lambda pattern: measure(pattern, None), 1)
    suspects = [name for name, pair in timed.items() if name not in regressions and worse(pair, SUSPECT)]
    regressions |= confirm(suspects, lambda pattern: measure(pattern, CONFIRMING_ROUNDS), CONFIRMATIONS)
    return figures, regressions


def describe(name, before, after):
    if not math.isfinite(before + after):
        return f"{name}: failed or was skipped"
    return f"{name}: {before:.3g} -> {after:.3g}, {after / before:.2f} times"


def main(base_name):
    started = time.monotonic()
    if changes := git("status", "--porcelain"):
        raise Refusal(f"asv measures commits, not files. Commit or stash these first:\n{changes}")
    base, head = (git("rev-parse", "--verify", f"{name}^{{commit}}") for name in (base_name, "HEAD"))
    (ROOT / ".asv").mkdir(exist_ok=True)
    (ROOT / ".asv" / "regressions.log").write_text("")
    figures, regressions = compare(lambda pattern, rounds: continuous(base, head, pattern, rounds))
    if new := [name for name, (before, _) in figures.items() if math.isnan(before) and name not in regressions]:
        print(f"Not compared, because they do not run at {base[:8]}: {', '.join(new)}")
    for name, pair in regressions.items():
        print(f"REGRESSION {describe(name, *pair)}")
    count, seconds = len(figures) - len(new), time.monotonic() - started
    print(f"{len(regressions)} of {count} benchmarks are worse than at {base[:8]} ({seconds:.0f} s).")
    return 1 if regressions else 0


if __name__ == "__main__":
    try:
        if len(sys.argv) != 2:
            raise Refusal("name one commit to compare with, as in: make regressions BASE=main")
        sys.exit(main(sys.argv[1]))
    except Refusal as refusal:
        sys.exit(f"error: {refusal}\nasv's output, if it ran, is in .asv/regressions.log")
