"""The cases as asv benchmarks."""

from .cases import CASES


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
