"""How far one frame's observations lie from the images of their points."""

import math

from ..bundle.points import vec4
from ..runtime.jit import Array, kernel
from ..runtime.span import span
from .camera import project


@kernel
def squared_residuals(camera: Array, position: Array, rows: Array, xy: Array, out: Array) -> None:
    """Observation k is of the homogeneous point `position[rows[k]]`. A row of -1 gives NaN."""
    for k in range(len(rows)):
        out[k] = math.nan
        if rows[k] >= 0:
            u, v = project(span(camera), vec4(span(position)[rows[k]])).pixel
            out[k] = (xy[k, 0] - u) ** 2 + (xy[k, 1] - v) ** 2
