"""The best point for each track under fixed cameras: the inner problem of variable projection."""

from ..dense.space import ZERO, Mat3, Vec3, apply, inverse, plus, plus_outer, ridged, store, vec3
from ..runtime.jit import Array, inline, step
from ..runtime.parallel import block_kernel, share
from ..runtime.span import Span, span
from .views import ByTrack, pull_on_point, view

PERSPECTIVE_STEPS = 3


@block_kernel
def triangulate(block: int, blocks: int, tracks: ByTrack, cameras: Array, out: tuple[Array, Array, Array]) -> None:
    """Fill in the points, their covariances under unit noise, and each observation's squared residual."""
    points, covariances, squares = out
    frames, xy, matrices = span(tracks.frame), span(tracks.xy), span(cameras)
    first, last = share(len(points), block, blocks)
    for p in range(first, last):
        start, stop = tracks.starts[p], tracks.starts[p + 1]
        point, covariance = _linear_point(frames, xy, matrices, start, stop)
        for _ in range(PERSPECTIVE_STEPS if tracks.perspective else 0):
            point, covariance = _better_point(frames, xy, matrices, start, stop, point)
        points[p, 0], points[p, 1], points[p, 2] = point
        store(span(covariances)[p], covariance)
        for k in range(start, stop):
            seen = view(matrices[frames[k]], point, tracks.perspective)
            span(squares)[k] = (xy[k, 0] - seen.x) ** 2 + (xy[k, 1] - seen.y) ** 2


@inline
def _linear_point(frames: Span, xy: Span, cameras: Span, start: int, stop: int) -> tuple[Vec3, Mat3]:
    """With the division multiplied out, which is exact for cameras without perspective."""
    information, pull = ZERO, ZERO[0]
    for k in range(start, stop):
        camera = cameras[frames[k]]
        for axis in range(2):
            row = plus(vec3(camera[axis]), -xy[k, axis], vec3(camera[2]))
            information = plus_outer(information, row)
            pull = plus(pull, xy[k, axis] * camera[2, 3] - camera[axis, 3], row)
    covariance = inverse(ridged(information))
    return apply(pull, covariance), covariance


@step
def _better_point(frames: Span, xy: Span, cameras: Span, start: int, stop: int, point: Vec3) -> tuple[Vec3, Mat3]:
    information, pull = ZERO, ZERO[0]
    for k in range(start, stop):
        seen = view(cameras[frames[k]], point, True)
        information = plus_outer(plus_outer(information, seen.x_slope), seen.y_slope)
        pull = pull_on_point(pull, seen, xy[k, 0] - seen.x, xy[k, 1] - seen.y)
    covariance = inverse(ridged(information))
    return plus(point, 1.0, apply(pull, covariance)), covariance
