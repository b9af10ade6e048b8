"""The route for short clips with perspective: one compiled loop solves each that is plain, and passes on the rest."""

import functools
from collections.abc import Iterator

import numpy as np

from .._kernels.clip.job import Doubt, Given, Plan, Results
from .._kernels.clip.lens import Beliefs
from .._kernels.clip.solve import solve_clips
from .._kernels.clip.state import KEYFRAMES, LENS_UNKNOWNS, POSE_UNKNOWNS, ZOOM_MODES, Rules
from .._kernels.clip.workspace import workspace_for
from .._kernels.minimal.relative_pose import SAMPLE
from .._kernels.projection.camera import FIELDS, PERSPECTIVE, POSE
from .._kernels.runtime.jit import Array
from .._kernels.runtime.memory import frozen
from .._kernels.runtime.simd import LANES
from .._kernels.runtime.threads import usable_threads
from ..quality.lens_choice import demand
from ..scene.cameras import Cameras
from ..scene.gauge import lens_of, pinholes_in_gauge
from ..scene.model import NONE_REJECTED, Solution
from ..scene.thresholds import THRESHOLDS
from ..scene.tracks import Size
from ..scene.unknowns import Picture, Unknowns
from .request import Request, picture_of

WORK_AT_ONCE = 8_000_000  # of tracks times squared frames, for each thread, between chances to hear Ctrl-C
POSE_BATCHES, BODY_DRAWS, BEND_DRAWS = 3, 24, 8
RULES = Rules._make(getattr(THRESHOLDS, name) for name in Rules._fields)


def solve_short_clips(xy: Array, chosen: Array, request: Request, size: Size | None) -> Iterator[Solution | None]:
    """For each of the `chosen` clips of `xy`, (B, F, P, 2). All get the same random numbers."""
    (_, frames, tracks, _), blocks = xy.shape, min(usable_threads(), len(chosen))
    plan = Plan(*_slots(frames), *_draws(frames, request.seed), RULES)
    memory = workspace_for(blocks, np.linspace(-1, 1, frames)[plan.slots.argsort()], tracks)
    at_once = blocks * (WORK_AT_ONCE // (frames**2 * tracks) + 1)
    for start in range(0, len(chosen), at_once):
        part = frozen(xy[chosen[start : start + at_once]])
        unknowns, rows = zip(*_lenses(part, request, size), strict=True)
        given = Given(part, Beliefs(*np.array(rows).transpose(1, 0, 2).copy()))
        widths = np.array([own.picture.width for own in unknowns])
        out, doubts = _room_for(len(part), frames, tracks), np.empty(len(part), np.int8)
        solve_clips(blocks, plan, given, widths, memory, out, doubts, work=2000 * part.size, types_key=0)
        yield from _solutions(out, doubts, part, unknowns)


@functools.cache
def _slots(frames: int) -> tuple[Array, Array]:
    """Each frame's, and the resections. The two ends come first, and then the other keyframes."""
    keys = np.linspace(0, frames - 1, KEYFRAMES).round().astype(int)
    order = np.concatenate([keys[[0, -1]], keys[1:-1], np.setdiff1d(np.arange(frames), keys)])
    slots = np.argsort(order)
    sources = np.concatenate([keys[:-2], order[KEYFRAMES:] - 1])
    return slots, np.column_stack([np.arange(2, frames), slots[sources]])


def _draws(frames: int, seed: int | None) -> tuple[Array, Array, Array, Array]:
    rng = np.random.default_rng(seed)
    starts = np.zeros((POSE_BATCHES, 5, 3, LANES))
    starts[:, 0], starts[:, 4] = rng.standard_normal((2, POSE_BATCHES, 3, LANES))
    starts[:, 0] *= 0.2
    starts[:, 4] /= np.linalg.norm(starts[:, 4], axis=1, keepdims=True)
    # The lens causes the largest bends, and with Hadamard's signs for its numbers, eight draws give those exactly.
    orthogonal = (-1.0) ** np.bitwise_count(np.arange(BEND_DRAWS)[:, None] & np.arange(1, 1 + LENS_UNKNOWNS))
    signs = np.hstack([orthogonal, rng.choice([-1.0, 1.0], (BEND_DRAWS, ZOOM_MODES + POSE_UNKNOWNS * frames))])
    return (
        rng.random((POSE_BATCHES, SAMPLE, LANES)),
        starts.reshape(POSE_BATCHES, 5, -1),
        rng.random((BODY_DRAWS, 4)),
        signs,
    )


def _lenses(xy: Array, request: Request, size: Size | None) -> list[tuple[Unknowns, Array]]:
    """For each clip, its unknowns, and the rows of its `Beliefs`. Without a `size`, three frames tell the picture."""
    if size is not None:
        return [_beliefs(request, picture_of(np.array([(0.0, 0.0), size]), size))] * len(xy)
    samples = xy[:, [0, len(xy[0]) // 2, -1]].reshape(len(xy), -1, 2)
    seen = (pixels[np.isfinite(pixels.sum(axis=1))] for pixels in samples)
    return [_beliefs(request, picture_of(pixels if len(pixels) else np.zeros((1, 2)), None)) for pixels in seen]


def _beliefs(request: Request, picture: Picture) -> tuple[Unknowns, Array]:
    unknowns, zooms = Unknowns.of("pinhole", request.lens, picture), slice(LENS_UNKNOWNS, None)
    rows = np.array([unknowns.usual, unknowns.leeway, unknowns.allowance, *np.zeros((3, POSE))])
    usual, leeway, allowance, score, offset, _ = rows
    for field in range(PERSPECTIVE + 1, LENS_UNKNOWNS):
        score[field], offset[field] = demand(field, unknowns)
    leeway[zooms], score[zooms] = leeway[PERSPECTIVE] * (request.lens.zoom is None), THRESHOLDS.lens_score
    if request.lens.focal is not None:
        allowance[PERSPECTIVE], score[PERSPECTIVE] = 0.0, THRESHOLDS.lens_score
    if picture.is_normalized:  # its aspect could be anything, so no start succeeds
        usual[:] = np.nan
    return unknowns, rows


def _room_for(clips: int, frames: int, tracks: int) -> Results:
    shapes = (frames, FIELDS), (tracks, 3), (2, frames), (tracks,), (tracks,), (2,)
    flags = np.empty((clips, tracks), np.int8), np.empty((clips, frames, tracks), np.uint8)
    return Results._make([*(np.zeros((clips, *shape)) for shape in shapes), *flags])


def _solutions(out: Results, doubts: Array, xy: Array, unknowns: tuple[Unknowns, ...]) -> Iterator[Solution | None]:
    points, matrices, rotations, scales, units = pinholes_in_gauge(out.cameras, out.points, ~np.isnan(xy[:, 0, :, 0]))
    (counts, squares), has_rejected = out.by_frame.transpose(1, 0, 2), out.is_rejected.max(axis=(1, 2))
    rms, frame_rms = np.sqrt(squares.sum(axis=1) / (2 * counts.sum(axis=1))), np.sqrt(squares / (2 * counts))
    point_errors = units[:, None] * out.point_errors
    for k, (doubt, (depth, focal)) in enumerate(zip(doubts.tolist(), out.uncertainty.tolist(), strict=True)):
        if doubt != Doubt.NONE:
            yield None
            continue
        yield Solution(
            "pinhole",
            points[k],
            matrices[k],
            rotations[k],
            scales[k],
            out.status[k],
            float(rms[k]),
            frame_rms[k],
            out.track_rms[k],
            depth,
            point_errors[k],
            lens_of(Cameras(out.cameras[k]), out.cameras[k, 0], unknowns[k]),
            focal,
            np.argwhere(out.is_rejected[k]) if has_rejected[k] else NONE_REJECTED,
        )
