"""How alike two frames are: the tracks that they share, and how far those have moved."""

from ..bundle.packets import ByFrame
from ..runtime.jit import Array, kernel, step
from ..runtime.span import span


@step
def _compare(seen: ByFrame, first: int, second: int, limit: float) -> tuple[int, float]:
    """The number of shared tracks, and their mean motion as a share of `limit`, beyond which none counts."""
    track, xy = span(seen.track), span(seen.xy)
    i, j, shared, motion = seen.starts[first], seen.starts[second], 0, 0.0
    i_stop, j_stop = seen.starts[first + 1], seen.starts[second + 1]
    while i < i_stop and j < j_stop:
        a, b = track[i], track[j]
        if a == b:
            shared, motion = shared + 1, motion + min(abs(xy[i, 0] - xy[j, 0]) + abs(xy[i, 1] - xy[j, 1]), limit)
        i, j = i + (a <= b), j + (b <= a)
    return shared, motion / (limit * max(shared, 1))


@kernel
def compare_frames(seen: ByFrame, first: Array, second: Array, limit: float, shared: Array, motion: Array) -> None:
    for k in range(len(first)):
        shared[k], motion[k] = _compare(seen, first[k], second[k], limit)


@kernel
def choose_keyframes(
    seen: ByFrame, order: Array, overlap: float, motion: float, most_apart: int, is_key: Array
) -> None:
    """Each keyframe is the last in `order` to move less than `motion` from the one before, and to share `overlap` of
    the tracks that the next frame does."""
    key, frames = 0, len(order)
    while key < frames - 1:
        is_key[key] = True
        at_first, last, stride = _compare(seen, order[key], order[key + 1], motion)[0], key + 1, 1
        while stride:  # gallop, and then bisect
            trial, shared, moved = last + stride, 0, 1.0
            if trial < min(frames, key + most_apart + 1):
                shared, moved = _compare(seen, order[key], order[trial], 2 * motion)
            if shared and shared >= overlap * at_first and moved < 0.5:
                last, stride = trial, 2 * stride if trial - key == 2 * stride else stride // 2
            else:
                stride //= 2
        key = last
    is_key[frames - 1] = True
