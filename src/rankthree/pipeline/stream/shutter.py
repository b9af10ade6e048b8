"""A rolling shutter in a stream. No cameras are known for what comes next, so velocities are the tracks' own."""

import collections
from dataclasses import replace

import numpy as np

from ..._kernels.runtime.jit import Array
from ...bundle.solver import undamped_solver
from ...bundle.system import system_of
from ...camera.shutter import REACH, SPAN, row_of, stencils
from ...judge.readout import Readout, readout_along
from ...scene.estimate import Estimate
from ...scene.tiles import tiles_of
from ...scene.tracks import Size
from .frames import Frame, find

# The stencil of the velocity, for each pattern of the frames around in which a track is seen, as the bits of a number.
_WEIGHTS = np.array([stencils(pattern >> np.arange(SPAN) & 1 > 0)[REACH, 0] for pattern in range(2**SPAN)])


class Recent:
    """The last frames, as they came."""

    def __init__(self, size: Size) -> None:
        self._size = size
        self._frames: collections.deque[Frame] = collections.deque(maxlen=2 * SPAN)

    def add(self, frame: Frame) -> None:
        self._frames.append(frame)

    def shifts(self, frame: Frame) -> Array:
        """(N, 2), for a readout of 1. They are best once `REACH` more frames have come."""
        moves, patterns = np.zeros((len(frame.xy), SPAN, 2)), np.zeros(len(frame.xy), int)
        for other in self._frames:
            if abs(other.number - frame.number) <= REACH and len(other.xy):
                k, other = other.number - frame.number + REACH, other.sorted()
                rows = find(other.serials, frame.serials)
                moves[:, k], patterns = other.xy[rows] - frame.xy, patterns | (rows >= 0) << k
        return np.einsum("n,nk,nki->ni", row_of(self._size, *frame.xy.T), _WEIGHTS[patterns], moves)


def fit_readout_to(estimate: Estimate, shifts: Array) -> Readout:
    """`shifts` follow the rows of the observations."""
    slopes = np.nan_to_num(tiles_of(replace(estimate.seen, xy=shifts), estimate.frames)[0].xy)
    solver = undamped_solver(system_of(estimate, estimate.unknowns), 1)
    return readout_along(solver, slopes, np.zeros_like(solver.is_free))
