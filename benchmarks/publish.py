"""Put a run's results into docs/performance.md, its chart, and the README's headline table."""

import importlib.metadata
import platform
import re
from pathlib import Path

from .table import HEADER, against

ROOT = Path(__file__).parents[1]
PACKAGES = ["numba", "numpy", "scipy", "scikit-learn", "opencv-python-headless", "fbpca", "torch", "dask"]


def rewrite_docs(rows, start_up):
    table = "\n".join([HEADER, *(row.markdown() for row in rows)])
    chart = "![Each case's speed against its best peer, and the machine's limit](images/performance.png)"
    replace_results(ROOT / "docs" / "performance.md", "\n\n".join([describe_machine(), chart, table, start_up]))
    replace_results(ROOT / "README.md", headlines(rows))
    draw([row for row in rows if row.best_peer], ROOT / "docs" / "images" / "performance.png")


def replace_results(page, text):
    marked = re.compile(r"(<!-- make bench -->\n).*?(<!-- end -->)", re.DOTALL)
    page.write_text(marked.sub(lambda match: f"{match[1]}{text}\n{match[2]}", page.read_text("utf-8")), "utf-8")


def headlines(rows):
    lines = ["| Job | ms | Times faster | Than |", "|---|---|---|---|"]
    for row in rows:
        if row.case.headline and row.best_peer:
            figures = against(1e3 * row.seconds), against(row.speedups[row.best_peer])
            lines.append(f"| {row.case.headline} | {' | '.join(figures)} | {row.best_peer} |")
    return "\n".join(lines)


def describe_machine():
    from asv.machine import Machine

    machine = Machine.get_defaults()
    installed = {package.name.lower(): package.version for package in importlib.metadata.distributions()}
    versions = ", ".join(f"{name} {installed[name]}" for name in PACKAGES if name in installed)
    hardware = f"{machine['num_cpu']} cores of an {machine['cpu']} ({machine['arch']}), under {platform.system()}"
    return f"Measured on {hardware}, with Python {platform.python_version()}, {versions}."


def draw(rows, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 1 + 0.24 * len(rows)), layout="constrained")
    axes, speedups = figure.subplots(), [row.speedups[row.best_peer] for row in rows]
    labels = [f"{row.case.name}  vs {row.best_peer}" for row in rows]
    colors = ["#2a6f97" if speedup >= 1 else "#c1440e" for speedup in speedups]
    bars = axes.barh(labels, [speedup - 1 for speedup in speedups], left=1, color=colors, height=0.6)
    axes.bar_label(bars, map(against, speedups), padding=2, fontsize=7)
    limits = [
        (speedup * row.reads, place)
        for place, (row, speedup) in enumerate(zip(rows, speedups, strict=True))
        if row.reads
    ]
    axes.scatter(*zip(*limits, strict=True), marker="|", color="black", label="one read of the input")
    axes.set(xscale="log", xlabel="times faster than the best peer", ylim=(len(rows), -1))
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", frameon=False)
    figure.savefig(path, dpi=110)
