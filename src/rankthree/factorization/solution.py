"""What each route through `factorize` hands back."""

from collections.abc import Callable
from typing import NamedTuple

from .._kernels.runtime.jit import Array

Progress = Callable[[str, float], object]


class Solution(NamedTuple):
    """The fields of a `Reconstruction` that the fit decides, in the package's axes."""

    points: Array
    cameras: Array
    rotations: Array | None
    scales: Array | None
    track_status: Array
    rms: float
    frame_rms: Array
    track_rms: Array
    depth_uncertainty: float | None
