"""Random problems for `benchmarks.sweep`. Each function takes a generator, and gives a call with its peers."""

from . import drop_ins, geometry, solvers

DRAWS = *solvers.DRAWS, *geometry.DRAWS, *drop_ins.DRAWS
