"""A seed for any motion: two frames' relative pose under a guessed focal length, refined with those between."""

import contextlib
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._kernels.bundle.packets import ByFrame
from .._kernels.bundle.robust import START_SLACK
from .._kernels.minimal.relative_pose import SAMPLE, relative_poses
from .._kernels.projection.camera import K1, PERSPECTIVE
from .._kernels.runtime.jit import Array
from .._kernels.runtime.simd import LANES
from ..bundle.resect import resect
from ..quality.outliers import median
from ..quality.selection import NothingFitsError, refine_roughly, select
from ..scene.cameras import Cameras
from ..scene.estimate import Estimate
from ..scene.thresholds import THRESHOLDS
from ..scene.unknowns import Unknowns
from .windows import Window

BATCHES = 4
FOCAL_GUESSES = 1.0, 0.5, 2.5  # times the picture's width
RIVAL = 1.5  # a pose whose loss is within this factor of the best is refined too, as a plane has two


class Seed(NamedTuple):
    estimate: Estimate
    loss: float  # lower as more observations fit, and fit better
    used: int  # points with parallax


def seeds(seen: ByFrame, windows: list[Window], unknowns: Unknowns, rng: np.random.Generator) -> Iterator[list[Seed]]:
    """Each window's seeds, the best first."""
    for window in windows:
        # Distortion would grow without bound to keep a mirror image from turning back.
        blank, found = (
            Estimate.of(
                seen, window.frames, unknowns.holding(K1), Cameras.unplaced(len(window.frames), unknowns.usual)
            ),
            [],
        )
        for focal, pose in _poses(window.pixels, unknowns, rng):
            with contextlib.suppress(NothingFitsError):
                found.append(_refined(blank.copy(), focal, pose, rng))
                found[-1].estimate.unknowns = unknowns
        # A reversed relief can stand in for the missing distortion. With few points, the opposite is as likely.
        if len(found) > 1 and K1 in unknowns.shared and blank.observations > THRESHOLDS.few_observations:
            with contextlib.suppress(NothingFitsError):
                found = [_settled(seed.estimate.copy()) for seed in found]
        if found:
            yield sorted(found, key=lambda seed: seed.loss)


def _poses(pixels: Array, unknowns: Unknowns, rng: np.random.Generator) -> Iterator[tuple[float, Array]]:
    """A focal length, and the last frame's [sR | T] when the first has the identity: the best, and any rival."""
    focals = np.array(FOCAL_GUESSES if unknowns.lens.focal is None else FOCAL_GUESSES[:1]) / unknowns.usual[PERSPECTIVE]
    width = THRESHOLDS.plain_miss * unknowns.picture.width / 2
    found = [_relative_poses(_rays(pixels, focal), width / focal, rng) for focal in focals]
    poses, losses = (np.concatenate(parts) for parts in zip(*found, strict=True))
    best = losses.argmin()
    is_rival = (poses[:, 3] @ poses[best, 3] < 0.9) & (losses < RIVAL * losses[best] + 0.02 * len(pixels))
    for chosen in [best, *([np.where(is_rival, losses, np.inf).argmin()] if is_rival.any() else [])]:
        focal = focals[chosen // (BATCHES * LANES)]
        yield focal, _pose(_rays(pixels, focal), poses[chosen, :3], poses[chosen, 3], focal)


def _relative_poses(rays: Array, width: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """From random starts: each one's R with t below it, (starts, 4, 3), and its loss, of which `width` is the angle."""
    poses, losses = np.zeros((BATCHES, 5, 3, LANES)), np.empty(BATCHES * LANES)
    poses[:, 0], poses[:, 4] = 0.2 * rng.standard_normal((BATCHES, 3, LANES)), rng.standard_normal((BATCHES, 3, LANES))
    poses[:, 0, 2] += _roll(rays)
    poses[:, 4] /= np.linalg.norm(poses[:, 4], axis=1, keepdims=True)
    samples = rng.random((BATCHES, LANES, len(rays))).argsort()[..., np.arange(SAMPLE) % len(rays)].mT.copy()
    relative_poses(rays, samples, width**2, poses.reshape(BATCHES, 5, -1), losses)
    return poses[:, 1:].transpose(0, 3, 1, 2).reshape(-1, 4, 3), np.where(np.isnan(losses), np.inf, losses)


def _rays(pixels: Array, focal: float) -> Array:
    rays = np.concatenate([pixels, np.full((len(pixels), 2, 1), focal)], axis=-1)
    return rays / np.linalg.norm(rays, axis=-1, keepdims=True)


def _roll(rays: Array) -> float:
    """Cayley's parameter for the turn of one picture against the other."""
    a, b = (rays[..., 0] + 1j * rays[..., 1]).T
    return 2 * math.tan(0.499 * np.angle(np.vdot(a - a.mean(), b - b.mean())))


def _pose(rays: Array, rotation: Array, travel: Array, focal: float) -> Array:
    """In a world whose origin lies on the first camera's axis at the scene's median depth, which is made `focal`."""
    a, b = rays[:, 0] @ rotation.T, rays[:, 1]
    normals = np.cross(a, b)
    nearness = np.square(normals).sum(axis=1) / (np.cross(b, travel) * normals).sum(axis=1)
    travel = travel * focal * max(median(np.nan_to_num(nearness / rays[:, 0, 2])), 0.0)
    depth = max(median(focal * a[:, 2] / rays[:, 0, 2]) + travel[2], focal / 4)
    return focal / depth * np.column_stack([rotation, focal * rotation[:, 2] + travel - [0, 0, depth]])


def _refined(estimate: Estimate, focal: float, pose: Array, rng: np.random.Generator) -> Seed:
    cameras, last = estimate.cameras, len(estimate.frames) - 1
    cameras.poses[last], cameras.perspective[:] = pose, 1 / focal
    cameras.mark(np.array([0, last]), True)
    select(estimate, slack=START_SLACK)
    between = np.arange(1, last)
    resect(estimate, cameras, np.column_stack([estimate.frames[between], between, between - 1]), rng, chained=True)
    return _settled(estimate)


def _settled(estimate: Estimate) -> Seed:
    used = refine_roughly(estimate).used
    scale = (THRESHOLDS.plain_miss * estimate.unknowns.picture.width / 8) ** 2
    losses = np.log1p(estimate.points.squares / np.maximum(estimate.freedom, 1) / scale)
    explained = np.maximum(estimate.freedom, 0) * estimate.kept
    return Seed(estimate, float(np.sum(explained * (losses - math.log1p(64)))), int(used.sum()))
