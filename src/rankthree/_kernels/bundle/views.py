"""Observations by track, and one camera's view of one point."""

from typing import NamedTuple

from ..dense.space import Vec3, inner, plus, times, vec3
from ..runtime.jit import Array, inline, kernel
from ..runtime.span import Span

NEAREST = 0.02  # depths are held above this share of the origin's, so a point behind a camera fits badly


class ByTrack(NamedTuple):
    """Track p has the observations `starts[p]` to `starts[p + 1]`, in frame order."""

    starts: Array
    frame: Array
    xy: Array
    perspective: bool  # if not, every camera's last row is (0, 0, 0, 1)


class View(NamedTuple):
    x: float
    y: float
    scale: float  # 1 / w
    x_slope: Vec3  # of x, as the point moves
    y_slope: Vec3


@inline
def times_point(matrix: Span, row: int, point: Vec3) -> float:
    return inner(vec3(matrix[row]), point) + matrix[row, 3]


@inline
def view(camera: Span, point: Vec3, perspective: bool) -> View:
    x, y, i, j = times_point(camera, 0, point), times_point(camera, 1, point), vec3(camera[0]), vec3(camera[1])
    if not perspective:
        return View(x, y, 1.0, i, j)
    scale, k = 1 / max(times_point(camera, 2, point), NEAREST), vec3(camera[2])
    x, y = x * scale, y * scale
    return View(x, y, scale, times(scale, plus(i, -x, k)), times(scale, plus(j, -y, k)))


@inline
def image_shift(seen: View, change: Span, point: Vec3, perspective: bool) -> tuple[float, float]:
    """How far the image of a fixed point moves when its camera changes by the 3×4 `change`."""
    x, y = times_point(change, 0, point), times_point(change, 1, point)
    if not perspective:
        return x, y
    w = times_point(change, 2, point)
    return (x - seen.x * w) * seen.scale, (y - seen.y * w) * seen.scale


@inline
def pull_on_point(total: Vec3, seen: View, x: float, y: float) -> Vec3:
    return plus(plus(total, x, seen.x_slope), y, seen.y_slope)


@kernel
def deal_out(frame: Array, track: Array, xy: Array, places: Array, out: ByTrack) -> None:
    """A counting sort: each observation goes to its track's next place, unless that is negative."""
    for k in range(len(track)):
        place = places[track[k]]
        if place >= 0:
            out.frame[place], out.xy[place, 0], out.xy[place, 1] = frame[k], xy[k, 0], xy[k, 1]
            places[track[k]] += 1
