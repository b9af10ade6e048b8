"""Every benchmark case, by name."""

from . import factorization, geometry, least_squares

CASES = {case.name: case for module in [factorization, least_squares, geometry] for case in module.CASES}
