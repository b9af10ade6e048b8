"""The cases and their peers under pytest-benchmark: `pytest benchmarks`."""

from .cases import CASES


def pytest_generate_tests(metafunc):
    # A hook rather than a mark: asv imports this file too, where pytest may be absent.
    entries = {}
    for case in CASES.values():
        entries[f"{case.name}: rankthree"] = case, case.run
        entries |= {f"{case.name}: {p.name}": (case, p.run) for p in case.peers + case.shown if p.available}
    metafunc.parametrize(("case", "run"), entries.values(), ids=entries.keys())


def test_speed(benchmark, case, run):
    benchmark.group = case.name
    assert benchmark(run, *case.make()) is not None
