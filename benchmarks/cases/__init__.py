"""Every benchmark case, by name."""

from . import drop_ins, factorization, gaps, geometry, least_squares, pinhole, scale, streams
from .gaps import GRID

__all__ = ["CASES", "GRID"]

_MODULES = pinhole, factorization, gaps, least_squares, geometry, drop_ins, scale, streams
CASES = {case.name: case for module in _MODULES for case in module.CASES}
