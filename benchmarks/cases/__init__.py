"""Every benchmark case, by name: `CASES` for the table, and `TRACKED` for asv and the gate."""

from . import (
    adjustment,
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
)

_MODULES = pinhole, adjustment, footage, factorization, gaps, least_squares, fitting, geometry, searches
_MODULES += drop_ins, scale, streams
CASES = {case.name: case for module in _MODULES for case in module.CASES}
TRACKED = {case.name: case for case in (*CASES.values(), *gaps.GRID, *fitting.SMALL) if case.tracked}
