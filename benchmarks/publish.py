"""`python -m benchmarks.publish`: put the saved runs into docs/performance.md and its chart."""

import importlib.metadata
import json
import math
import platform
import re
import statistics
from pathlib import Path

from .cases import CASES
from .measure import blas_in_use
from .table import HEADER, Row, against, header, line

ROOT = Path(__file__).parents[1]
SAVED = ROOT / "build" / "bench"
PACKAGES = ["numba", "numpy", "scipy", "scikit-learn", "opencv-python-headless", "fbpca", "torch", "dask", "pycolmap"]
REAL_SHOT, AGAINST_COLMAP = "factorize real shot ", 25


def saved(run):
    path = SAVED / f"{run}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def save(run, name, value):
    SAVED.mkdir(parents=True, exist_ok=True)
    (SAVED / f"{run}.json").write_text(json.dumps(saved(run) | {name: value}))


def save_row(run, row):
    """A case that the run has timed on another BLAS kernel keeps the row that is better for its peer."""
    earlier = saved(run).get(row.name)
    rivals = [Row(**earlier)] if earlier and earlier["blas"] != row.blas else []
    save(run, row.name, vars(min([row, *rivals], key=standing)))


def main():
    runs = [json.loads(path.read_text()) for path in sorted(SAVED.glob("*.json"))]
    ranked = [sorted((Row(**run[name]) for run in runs), key=standing) for name in CASES if name in runs[0]]
    rows = [each[(len(each) - 1) // 2] for each in ranked]
    shots = [row for row in rows if row.name.startswith(REAL_SHOT) and row.speedups]
    worst = [each[0] for each in ranked if each[0].best_peer]
    lowest = [row for row in worst if row.case.headline]
    losses = [row for row in worst if row.speedup < 1 and not row.case.headline]
    page, summary = ROOT / "docs" / "performance.md", headlines(lowest + losses)
    replace_results(page, "summary", summary)
    if shots:  # they need data and COLMAP, which few machines have
        replace_results(page, "shots", real_shots(shots))
    table = "\n".join([HEADER, *(row.markdown() for row in rows if row not in shots)])
    replace_results(page, "all", "\n\n".join([describe_machine(), table, runs[0]["start-up"]]))
    draw(lowest + losses, ROOT / "docs" / "images" / "performance.png")


def standing(row):
    """Orders the runs of one case from the worst to the best."""
    return row.speedup if row.best_peer else math.inf, -row.seconds


def replace_results(page, part, text):
    marked = re.compile(rf"(<!-- results: {part} -->\n).*?(<!-- end -->)", re.DOTALL)
    rewritten, count = marked.subn(lambda match: f"{match[1]}{text}\n{match[2]}", page.read_text("utf-8"))
    if not count:
        raise ValueError(f"{page} has no place marked for the results called {part}")
    page.write_text(rewritten, "utf-8")


def headlines(rows):
    lines = (
        line(row.case.headline or row.name, against(1e3 * row.seconds), against(row.speedup), row.best_peer)
        for row in rows
    )
    return "\n".join([header("Job", "ms", "Times faster", "Than"), *lines])


def real_shots(rows):
    def cells(row):
        name, mappers = row.name.removeprefix(REAL_SHOT).replace("_", " "), ["COLMAP global", "COLMAP incremental"]
        figures = [(row.error, row.seconds), *((row.peer_errors[m], row.speedups[m] * row.seconds) for m in mappers)]
        return (
            name,
            *(f"{error:.3f}° in {against(seconds)} s".replace("nan°", "no model") for error, seconds in figures),
            against(row.speedup) if row.best_peer else "",
        )

    mean = against(statistics.geometric_mean(row.speedup for row in rows if row.best_peer), AGAINST_COLMAP)
    headings = header(
        "Shot", "rankthree", "COLMAP, global", "COLMAP, incremental", "Times faster than the faster that succeeds"
    )
    return "\n".join([headings, *(line(*cells(row)) for row in rows), line("geometric mean", "", "", "", mean)])


def describe_machine():
    from asv.machine import Machine

    machine = Machine.get_defaults()
    installed = {package.name.lower(): package.version for package in importlib.metadata.distributions()}
    versions = ", ".join(f"{name} {installed[name]}" for name in PACKAGES if name in installed)
    hardware = f"{machine['num_cpu']} cores of an {machine['cpu']} ({machine['arch']}), under {platform.system()}"
    blas = f"NumPy and SciPy ran on {blas_in_use('internal_api')} {blas_in_use('version')}."
    return f"Measured on {hardware}, with Python {platform.python_version()}, {versions}.\n{blas}"


def draw(rows, path):
    from matplotlib.figure import Figure
    from matplotlib.ticker import ScalarFormatter

    figure = Figure(figsize=(10, 1 + 0.36 * len(rows)), layout="constrained")
    axes, labels = figure.subplots(), [(row.case.headline or row.name).replace("`", "") for row in rows]
    colors = ["#2a6f97" if row.speedup >= 1 else "#c1440e" for row in rows]
    axes.barh(labels, [row.speedup - 1 for row in rows], left=1, color=colors, height=0.6)
    for place, row in enumerate(rows):
        axes.text(
            1.06 * max(row.speedup, 1), place, f"{against(row.speedup)}× {row.best_peer}", va="center", fontsize=9
        )
    axes.axvline(1, color="black", linewidth=0.8)
    limits = 0.8 * min(1, *(row.speedup for row in rows)), 80 * max(row.speedup for row in rows)
    axes.set(xscale="log", xlabel="times faster than the fastest peer", xlim=limits, ylim=(len(rows) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(ScalarFormatter())
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(labelsize=9, left=False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    main()
