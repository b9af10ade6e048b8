"""The cases as asv benchmarks."""

import rankthree as r3

from .cases import CASES
from .cases.gaps import make_orbit


class Cases:
    params = (list(CASES),)
    param_names = ("case",)
    timeout = 300

    def setup(self, name):
        self.case = CASES[name]
        self.inputs = self.case.make()
        self.case.run(*self.inputs)  # keeps compiling out of the timings

    def time_run(self, _):
        self.case.run(*self.inputs)

    def peakmem_run(self, _):
        self.case.run(*self.inputs)


class Gaps:
    params = ((200, 2_000), (100, 500), (0.5, 0.9))
    param_names = ("frames", "points in view", "share of gaps")
    timeout = 300

    def setup(self, frames, in_view, gaps):
        # With F/life + 1 tracks for each place in view, that share of all entries is missing.
        self.tracks, _ = make_orbit(frames, in_view, life=frames * (1 - gaps) / gaps)
        r3.factorize(make_orbit(300, 100)[0])

    def time_factorize(self, *_):
        r3.factorize(self.tracks)

    def peakmem_factorize(self, *_):
        r3.factorize(self.tracks)
