"""Every benchmark case, by name."""

from . import factorization, least_squares

CASES = {case.name: case for module in [factorization, least_squares] for case in module.CASES}
