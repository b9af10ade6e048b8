"""Products with the reduced camera system S = Jᵀ(I − projection on the points' own moves)J, which is never formed."""

from ..dense.space import ZERO, Vec3, apply, inner, mat3, vec3
from ..runtime.jit import Array, inline
from ..runtime.parallel import block_kernel, share
from ..runtime.span import Span, span
from .views import ByTrack, View, image_shift, pull_on_point, view

State = tuple[Array, Array, Array]  # cameras, points, and the points' covariances


@block_kernel
def reduced_product(
    block: int, blocks: int, tracks: ByTrack, state: State, changes: Array, out: tuple[Array, Array]
) -> None:
    """Add S · `changes` to this block's (F, 3, 4) sums, and give the moves by which the points would follow."""
    cameras, frames, perspective = span(state[0]), span(tracks.frame), tracks.perspective
    sums, moves = span(out[0])[block], span(out[1])
    first, last = share(len(moves), block, blocks)
    for p in range(first, last):
        point, pull = vec3(span(state[1])[p]), ZERO[0]
        for k in range(tracks.starts[p], tracks.starts[p + 1]):
            seen = view(cameras[frames[k]], point, perspective)
            x, y = image_shift(seen, span(changes)[frames[k]], point, perspective)
            pull = pull_on_point(pull, seen, -x, -y)
        moves[p, 0], moves[p, 1], moves[p, 2] = move = apply(pull, mat3(span(state[2])[p]))
        for k in range(tracks.starts[p], tracks.starts[p + 1]):
            seen = view(cameras[frames[k]], point, perspective)
            x, y = image_shift(seen, span(changes)[frames[k]], point, perspective)
            x, y = x + inner(seen.x_slope, move), y + inner(seen.y_slope, move)
            _pull_on_camera(sums[frames[k]], seen, point, x, y, perspective)


@block_kernel
def descent(block: int, blocks: int, tracks: ByTrack, state: State, weights: Array, out: Array) -> None:
    """Add Jᵀr, with a weight for each track, to this block's (F, 3, 4) sums."""
    cameras, frames, xy, sums = span(state[0]), span(tracks.frame), span(tracks.xy), span(out)[block]
    first, last = share(len(weights), block, blocks)
    for p in range(first, last):
        point, weight = vec3(span(state[1])[p]), weights[p]
        for k in range(tracks.starts[p], tracks.starts[p + 1]):
            seen = view(cameras[frames[k]], point, tracks.perspective)
            x, y = weight * (xy[k, 0] - seen.x), weight * (xy[k, 1] - seen.y)
            _pull_on_camera(sums[frames[k]], seen, point, x, y, tracks.perspective)


@inline
def _pull_on_camera(sums: Span, seen: View, point: Vec3, x: float, y: float, perspective: bool) -> None:
    """The transpose of `image_shift`."""
    _add_row(sums[0], x * seen.scale, point)
    _add_row(sums[1], y * seen.scale, point)
    if perspective:
        _add_row(sums[2], -(x * seen.x + y * seen.y) * seen.scale, point)


@inline
def _add_row(row: Span, factor: float, point: Vec3) -> None:
    for k in range(3):
        row[k] += factor * point[k]
    row[3] += factor
