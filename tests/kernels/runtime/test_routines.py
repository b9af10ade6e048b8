"""Routines and structs: what crosses between Python and compiled code, and who frees what."""

import copy
import tracemalloc
from typing import NamedTuple

import numpy as np
import pytest

from rankthree._kernels.runtime.heap import copied, zeros
from rankthree._kernels.runtime.parallel import always_parallel
from rankthree._kernels.runtime.routines import (
    NothingFitsError,
    block_routine,
    give_up,
    listening,
    notify,
    routine,
    succeeds,
)
from rankthree._kernels.runtime.span import as_lanes
from rankthree._kernels.runtime.structs import Floats, Floats2, Indices, Mask, struct
from rankthree._kernels.runtime.transpose import gather, scatter_add


class Bounds(NamedTuple):
    low: float
    is_open: bool


@struct
class Inner:
    values: Floats
    count: int = 3


@struct
class Outer:
    inner: Inner
    flags: Mask
    bounds: Bounds

    @property
    def head(self):
        return self.inner.values[: self.inner.count]


@routine
def total(outer: Outer, factor: float = 2.0) -> float:
    result = 0.0
    for k, value in enumerate(outer.head):
        if outer.flags[k]:
            result += value
    return factor * result


@routine
def shortened(outer: Outer) -> Outer:
    outer.inner.count -= 1
    outer.bounds = Bounds(total(outer, factor=1), True)
    other = copy.copy(outer)
    other.inner = Inner(copied(outer.inner.values))
    other.inner.values[1:3] = total(outer)
    return other


@block_routine
def fill_rows(block: int, blocks: int, out: Floats2) -> None:
    scratch = zeros(out.shape[1])
    scratch[:] = block
    out[block] = scratch


@routine
def numbered_rows(count: int, length: int) -> Floats2:
    out = zeros((count, length))
    fill_rows(count, 1, out)
    notify(0.5, 0)
    return out


@routine
def added_back(table: Floats2, picks: Indices) -> Floats:
    lanes = zeros(64)
    gather(as_lanes(table), picks, 1, as_lanes(lanes))
    scatter_add(as_lanes(table), picks, 0, as_lanes(lanes))
    return lanes


def example():
    return Outer(Inner(np.arange(1.0, 6)), np.array([True, True, False]), Bounds(0.0, False))


def test_properties_defaults_and_keywords():
    assert (total(example()), total(example(), factor=1)) == (6, 3)


def test_numbers_are_written_back_and_a_shared_inner_struct_is_left_alone():
    outer = example()
    inner, other = outer.inner, shortened(outer)
    assert (outer.inner.count, inner.count, outer.bounds) == (2, 3, Bounds(3.0, True))
    assert other.inner.values.tolist() == [1, 6, 6, 4, 5]
    assert other.flags is outer.flags


def test_a_wrong_array_is_refused():
    outer = example()
    outer.flags = np.ones(3)
    with pytest.raises(TypeError, match="float64"):
        total(outer)


def test_blocks_run_on_the_pool_or_here():
    with always_parallel():
        assert numbered_rows(5, 3)[:, 2].tolist() == [0, 1, 2, 3, 4]
    assert numbered_rows(5, 3)[:, 2].tolist() == [0, 1, 2, 3, 4]


def test_memory_lasts_as_long_as_its_array_even_if_a_listener_raises():
    numbered_rows(1, 1)
    tracemalloc.start()
    rows = numbered_rows(4, 100_000)[2:]
    held = tracemalloc.get_traced_memory()[0]
    del rows
    with listening(lambda value: 1 / (value - 0.5)), pytest.raises(ZeroDivisionError):
        numbered_rows(4, 100_000)
    left = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert 3.2e6 < held < 3.3e6
    assert left < 1e5


def test_gather_and_scatter(rng):
    table, picks = rng.random((5, 16)), np.array([4, 0, 0, 2, 1, 4, 4, 3], np.int32)
    expected = table.copy()
    np.add.at(expected[:, :8], picks, table[picks, 8:])
    np.testing.assert_array_equal(added_back(table, picks).reshape(8, 8), table[picks, 8:].T)
    np.testing.assert_allclose(table, expected)


@routine
def fill_unless_negative(out: Floats, value: float) -> None:
    if value < 0:
        give_up()
    out[:] = value


@routine
def try_to_fill(out: Floats, value: float) -> bool:
    return succeeds(fill_unless_negative, out, value)


def test_giving_up_raises_unless_a_caller_asks_whether_it_succeeds():
    out = np.zeros(2)
    assert (try_to_fill(out, 3.0), try_to_fill(out, -1.0), out.tolist()) == (True, False, [3, 3])
    with pytest.raises(NothingFitsError):
        fill_unless_negative(out, -1.0)
