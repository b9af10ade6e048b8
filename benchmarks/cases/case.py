"""What a row of the benchmark table holds."""

import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numba
import numpy as np


@dataclass(frozen=True)
class Peer:
    """A rival, called with the case's inputs. `needs` names a package, or a file, that may be absent."""

    name: str
    run: Callable
    needs: str = "numpy"
    share: float = 1.0  # of the batch that a slow loop covers; its time is scaled up to the whole
    error: Callable | None = None  # for its result, if the case's own function does not take that
    is_comparable: bool = True  # false if it does only a part of the job, and so has no such error
    prepare: Callable = lambda *_: None  # untimed, with the inputs
    job: str | None = None  # peers with the same job get the same input, and are timed once
    speedup: float | None = None  # a target against this peer alone

    @property
    def available(self):
        return Path(self.needs).exists() if "/" in self.needs else importlib.util.find_spec(self.needs) is not None


@dataclass(frozen=True)
class Case:
    name: str
    make: Callable  # () -> the inputs, as a tuple
    run: Callable  # (*inputs) -> our result
    error: Callable  # (result, *inputs) -> a number, so that speed is never bought with accuracy
    tolerance: float  # errors below this count as equal
    peers: tuple[Peer, ...] = ()  # the target is against the fastest of these
    shown: tuple[Peer, ...] = ()  # no rivals: limits of the machine, other jobs, or our own other calls
    speedup: float | None = None
    max_reads: float | None = None
    max_ratio: tuple[str, float] | None = None  # of our time, to that of the `shown` peer of this name
    max_bytes: float | None = None  # of memory, for each observation
    max_seconds: float | None = None
    tracked: bool = True  # by asv, whose environment has only the video extra and scikit-learn
    gated: bool = True  # whether `make regressions` runs it; a quicker case covers the kernels of those it skips
    is_coarse: bool = False  # whether the gate times one call only, and so finds only large slowdowns
    headline: str = ""  # the job in words, if the summary shows it
    calls: int = 1  # in one of asv's samples


def read(*inputs):
    """The machine's limit: a threaded sum over the input arrays."""
    arrays = [item.ravel(order="K") for item in inputs if isinstance(item, np.ndarray)]
    return [_sum(array if array.dtype.kind == "f" else array[: array.size // 8 * 8].view(float)) for array in arrays]


@numba.njit(parallel=True, fastmath=True)
def _sum(values):
    total = values.dtype.type(0)
    for index in numba.prange(len(values)):
        total += values[index]
    return total
