"""Every benchmark case, by name: `CASES` for the table, and `TRACKED` for asv and the gate."""

import os
import runpy
from pathlib import Path

from . import (
    adjustment,
    datasets,
    draws,
    drop_ins,
    factorization,
    fitting,
    footage,
    gaps,
    geometry,
    least_squares,
    pinhole,
    scale,
    searches,
    streams,
    workloads,
)

_MODULES = pinhole, adjustment, footage, factorization, gaps, least_squares, fitting, geometry, searches
_MODULES += drop_ins, scale, streams
_USERS = (
    runpy.run_path(str(Path(os.environ["RANKTHREE_CASES"]).expanduser()))["CASES"]
    if os.environ.get("RANKTHREE_CASES")
    else []
)
_ONLY_TRACKED = *gaps.GRID, *fitting.SMALL, *workloads.CASES, *draws.CASES, *datasets.CASES

CASES = {case.name: case for cases in (*(module.CASES for module in _MODULES), _USERS) for case in cases}
TRACKED = {case.name: case for case in (*CASES.values(), *_ONLY_TRACKED) if case.tracked}
