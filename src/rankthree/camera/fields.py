"""A camera as a row of `FIELDS` numbers, the codes of its unknowns, and sets of those as the bits of an integer."""

import numpy as np

from .._kernels.runtime.heap import zeros
from .._kernels.runtime.jit import Array, compact, inline
from .._kernels.runtime.simd import LANES

# The lens, then the rows of [sR | T], then 1 if the frame has a camera at all. The first `LANES` fields hardly ever
# differ between the frames of one lens, which saves loading them for each.
LENS_MODEL, CENTER_X, CENTER_Y, ASPECT, SKEW, _THIRD, _FOURTH, _FIFTH, PERSPECTIVE, K1, K2, POSE = range(12)
PLACED = POSE + 12
FIELDS = PLACED + 1
assert FIELDS % LANES == 0

CENTER = [CENTER_X, CENTER_Y]
COEFFICIENTS = K1, K2, _THIRD, _FOURTH, _FIFTH  # of the distortion, in the order that its model gives them

# The unknowns: the lens's fields; three turns about the look-at point, two shifts, and the relative change of s; and
# the perspective again, but with the camera's position held in the place of its scale.
TURN, SHIFT, SCALE, FOCAL, UNKNOWNS = POSE, POSE + 3, POSE + 5, POSE + 6, POSE + 7
POSE_SIZE = FOCAL - TURN
MOST_PRIVATE = LANES - POSE_SIZE  # unknowns of the lens that a frame can have to itself


def field_set(*fields: int) -> int:
    return sum(1 << field for field in set(fields))


@inline
def has(fields: int, field: int) -> bool:
    return fields >> field & 1 == 1


@compact
def listed(fields: int) -> Array:
    found, count = zeros(UNKNOWNS, np.int64), 0
    for field in range(UNKNOWNS):
        if has(fields, field):
            found[count] = field
            count += 1
    return found[:count]


@compact
def place_of(fields: int, field: int) -> int:
    """In `listed(fields)`. For `UNKNOWNS`, that is how many there are."""
    place = 0
    for earlier in range(field):
        place += has(fields, earlier)
    return place
