"""Random problems for `benchmarks.sweep`.

Each function takes a generator, and gives a call with its peers. Its docstring names it in the README.
"""

from functools import partial

import numpy as np

from ..case import Case
from . import drop_ins, geometry, solvers

DRAWS = *solvers.DRAWS, *geometry.DRAWS, *drop_ins.DRAWS


def draw_number(number, seed, makers=DRAWS):
    return makers[number % len(makers)](np.random.default_rng([seed, number]))


def _inputs(number):
    return (draw_number(number, 0),)


# The gate has the first draw of each kind. An error of 1 is at the draw's tolerance.
CASES = [
    Case(
        f"a draw of {make.__name__}",
        partial(_inputs, number),
        lambda draw: draw.run(),
        lambda x, draw: draw.error(x),
        1,
    )
    for number, make in enumerate(DRAWS)
]
