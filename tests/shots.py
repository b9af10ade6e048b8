"""Synthetic shots as the tests need them: spoiled, and refined from the truth."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

import rankthree as r3
from rankthree import synthetic
from rankthree.bundle.adjust import adjust
from rankthree.bundle.triangulate import triangulate
from rankthree.camera.cameras import Cameras
from rankthree.camera.fields import K1, PERSPECTIVE
from rankthree.pipeline.request import by_frame, picture_around
from rankthree.scene.estimate import estimate_of
from rankthree.scene.unknowns import Unknowns


def tracks_of(shot, xy=None, rows=slice(None), **options):
    xy = shot.xy if xy is None else xy
    return r3.Tracks.from_observations(shot.frame[rows], shot.track[rows], xy[rows], **{"size": shot.size} | options)


def spoiled(shot, rng, share=0.2):
    """The pixels with a share of the tracks jumping, creeping or sliding, and which tracks are still good."""
    lengths, age = np.bincount(shot.track), shot.age[:, None]
    bad, angle, kind = (
        rng.random(len(lengths)) < share,
        rng.uniform(0, 7, len(lengths)),
        rng.integers(0, 3, len(lengths)),
    )
    jumped = age >= (lengths * rng.uniform(0.2, 0.8, len(lengths)))[shot.track, None]
    size = np.choose(kind[shot.track, None], [15 * jumped, 6 * (age / 40) ** 2, 0.3 * age])
    return shot.xy + size * (bad[:, None] * np.column_stack([np.cos(angle), np.sin(angle)]))[shot.track], ~bad


def at_the_truth(shot, tracks=None, lens=None):
    """An estimate with the true cameras, the best points for them, and every track that has two views."""
    seen, frames = by_frame(tracks or shot.tracks), len(shot.rotations)
    unknowns = Unknowns.of("pinhole", lens or r3.Lens(), picture_around(seen.xy, shot.size))
    depths = ((shot.points[shot.track] - shot.centers[shot.frame]) * shot.rotations[shot.frame, 2]).sum(axis=1)
    typical = np.bincount(shot.frame) / np.bincount(shot.frame, 1 / depths)
    lenses, unit = np.tile(unknowns.usual, (frames, 1)), shot.lens.focal / typical[0]
    lenses[:, PERSPECTIVE] = 1 / shot.lens.focal
    lenses[:, K1] += shot.lens.distortion[0]
    cameras = Cameras.at(lenses, shot.rotations, unit * shot.centers, unit * typical)
    estimate = estimate_of(seen, np.arange(frames), unknowns, cameras)
    estimate.variance = 1e-6
    triangulate(estimate, cut=np.inf)
    estimate.kept = estimate.points.inliers >= 2
    return estimate


class Optimum(NamedTuple):
    rotations: np.ndarray
    centers: np.ndarray
    focal: float
    points: np.ndarray  # by the labels of the tracks; NaN without two views
    rms: float


@np.errstate(all="ignore")
def optimum(shot, tracks=None, lens=None):
    """What bundle adjustment reaches from the truth, with the focal length and k₁ free. A test holds it to SciPy's."""
    estimate = at_the_truth(shot, tracks, lens)
    adjust(estimate, 60, 1e-8)
    cameras, found, points = estimate.cameras, estimate.points, np.full(shot.points.shape, np.nan)
    points[(tracks or shot.tracks).track_ids[estimate.tracks]] = found.position[:, :3] / found.position[:, 3:]
    rms = np.sqrt(found.squares.sum() / (2 * found.inliers[estimate.kept].sum()))
    return Optimum(cameras.rotations, cameras.centers, 1 / cameras.perspective[0], points, rms)


def errors(rotations, centers, focal, shot):
    """Of the rotations, in degrees; of the path and of the focal length, in percent."""
    turns = np.sqrt(np.mean(synthetic.rotation_errors(rotations, shot.rotations) ** 2))
    return turns, 100 * synthetic.shape_error(centers, shot.centers), 100 * abs(focal / shot.lens.focal - 1)


def around_a_room(fov, rng, frames=300, count=3000):
    """Tracks from a camera that looks outwards at arm's length, with its rotations and the points. A fifth are bad."""
    size, time = np.array([1920, 1080]), np.linspace(0, 1, frames)[:, None]
    sway, bob = np.sin(time * rng.uniform(4, 25, (2, 1, 3)) + rng.uniform(0, 7, (2, 1, 3)))
    rotations = Rotation.from_rotvec(time * [0, 5, 0] + 0.03 * sway).as_matrix()
    points = rng.uniform(-1, 1, (count, 3))
    points *= [4, 1.5, 3] / np.abs(points).max(axis=1, keepdims=True)
    seen = (points - (0.5 * rotations[:, 2] + 0.05 * bob)[:, None]) @ rotations.mT
    rays = seen[..., :2] / seen[..., 2:]
    squares = np.square(rays).sum(axis=2)
    xy = rays * (1 - 0.1 * squares[..., None]) * size[0] / 2 / np.tan(np.radians(fov / 2)) + (size - 1) / 2
    is_seen = (seen[..., 2] > 0) & (squares < 1.5) & ((xy > 0) & (xy < size)).all(axis=2)
    frame, track = np.nonzero(is_seen & (rng.random(count) < 200 / is_seen.sum(axis=1).mean()))
    xy += rng.normal(0, 0.5, xy.shape)
    xy[:, ::10] = rng.uniform(0, size, xy[:, ::10].shape)
    xy[:, 1::10] += rng.normal(0, 1.5, xy[:, 1::10].shape).cumsum(axis=0)
    tracks = r3.Tracks.from_observations(frame, track, xy[frame, track], size=size)
    return tracks, rotations, points[tracks.track_ids]


def bodies(shares, seed, *, frames=100, in_view=300, life=60, first="orbit", fov=65):
    """Tracks of several bodies that overlap in the picture, each track's body, and each body's own shot."""
    rng = np.random.default_rng(seed)
    speeds = rng.permutation([1.0, -1.3, 0.6, -0.7])
    shots = []
    for body, share in enumerate(shares):
        motion = "orbit" if body else first
        options = {"fov": fov, "life": life, "speed": speeds[body] * 100 / frames, "seed": 10 * seed + body}
        shots.append(synthetic.shot(motion, frames, round(share * in_view), **options))
    counts = [len(shot.points) for shot in shots]
    track = np.concatenate([shot.track + start for shot, start in zip(shots, np.cumsum([0, *counts]), strict=False)])
    frame, xy = (np.concatenate([getattr(shot, name) for shot in shots]) for name in ("frame", "xy"))
    tracks = r3.Tracks.from_observations(frame, track, xy, size=shots[0].size)
    return tracks, np.arange(len(shots)).repeat(counts), shots


GROUND = np.random.default_rng(0).uniform((-8, 3.85, 1), (8, 4.15, 14), (900, 3))  # 4 below the origin


def filmed_from(points, centers, pitch, yaw=0):
    """Tracks, their lens and their rotations, for cameras that look `pitch` degrees down. `yaw` is in radians."""
    rng, lens = np.random.default_rng(1), r3.Lens(500, (319.5, 239.5), (0, 0))
    angles = np.column_stack(np.broadcast_arrays(yaw, np.full(len(centers), -np.radians(pitch)), 0))
    rotations = Rotation.from_euler("YXZ", angles + rng.normal(0, 0.005, angles.shape)).as_matrix().mT
    xy = lens.project(np.einsum("fij,fpj->fpi", rotations, points - centers[:, None]))
    xy[~((xy >= 0) & (xy < (640, 480))).all(axis=2)] = np.nan
    return r3.Tracks.from_array(xy + rng.normal(0, 0.2, xy.shape), size=(640, 480)), lens, rotations
