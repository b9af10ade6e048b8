"""A rolling shutter shows a point where it is when its row is read: up to half a frame before or after the middle row.

Where that is follows from the point's pixels under the cameras of the frames around, by a parabola in time.
"""

from .._kernels.runtime.heap import zeros
from .._kernels.runtime.jit import inline
from .._kernels.runtime.routines import routine
from .._kernels.runtime.structs import Floats3, Mask

REACH = 2  # frames to each side. With one, a hand's tremor is underrated by a fifth
SPAN = 2 * REACH + 1

# Weights for the velocity, and for half the acceleration.
_FIVE_POINTS = (1 / 12, -8 / 12, 0.0, 8 / 12, -1 / 12), (-1 / 24, 16 / 24, -30 / 24, 16 / 24, -1 / 24)
_THREE_POINTS = (0.0, -0.5, 0.0, 0.5, 0.0), (0.0, 0.5, -1.0, 0.5, 0.0)


@routine
def stencils(is_placed: Mask) -> Floats3:
    """(F, 2, SPAN): for each frame, the weights of the pixels around it in its velocity and half its acceleration."""
    weights = zeros((len(is_placed), 2, SPAN))
    for frame, own in enumerate(weights):
        before = after = 0
        while before < min(REACH, frame) and is_placed[frame - before - 1]:
            before += 1
        while after < min(REACH, len(is_placed) - 1 - frame) and is_placed[frame + after + 1]:
            after += 1
        if before and after:
            velocity, acceleration = _FIVE_POINTS if before == after == REACH else _THREE_POINTS
            for k in range(SPAN):
                own[0, k] = velocity[k]
                own[1, k] = acceleration[k]
        elif before or after:
            side = 1 if after else -1
            own[0, REACH + side] = side
            own[0, REACH] = -side
    return weights


@inline
def row_of(size: tuple[float, float], x: float, y: float) -> float:
    """From −½ to ½. A sensor's rows run along its longer side. Also for arrays."""
    width, height = size
    return (y + 0.5) / height - 0.5 if width >= height else (x + 0.5) / width - 0.5
