"""Every benchmark case, by name."""

from . import factorization

CASES = {case.name: case for module in [factorization] for case in module.CASES}
