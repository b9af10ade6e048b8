"""Every benchmark case, by name."""

from . import factorization, gaps, geometry, least_squares

CASES = {case.name: case for module in [factorization, gaps, least_squares, geometry] for case in module.CASES}
