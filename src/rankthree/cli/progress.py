"""What the user sees while waiting."""

import contextlib
import sys
from collections.abc import Iterator

from .._kernels.helper_process import helped
from .._kernels.runtime.jit import on_first_compile
from ..scene.report import Progress


@contextlib.contextmanager
def showing_progress() -> Iterator[Progress]:
    """Say so when kernels have to be compiled and, on a terminal, show a bar with the time that is left."""
    notice = "Compiling kernels for this machine, which takes up to half a minute; later runs will skip this."
    with on_first_compile(lambda: print(notice, file=sys.stderr)), helped():
        if not sys.stderr.isatty():
            yield lambda *_: None
            return
        from rich import console, progress  # a twentieth of a second that pipes need not pay

        times = progress.TimeElapsedColumn(), "gone,", progress.TimeRemainingColumn(), "left"
        columns = progress.SpinnerColumn(), "{task.description}", progress.BarColumn(), *times
        with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
            task = bar.add_task("", total=1.0)

            def report(stage: str, fraction: float) -> None:
                if fraction < bar.tasks[0].completed:  # another stage begins
                    bar.reset(task)
                bar.update(task, description=stage, completed=fraction)

            yield report
