"""Shots through a real lens: an orbit, a walk, a dolly or a pan."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._kernels.runtime.jit import Array
from ..scene.lens import Lens
from ..scene.tracks import Tracks
from ..storage.inputs import check_choice
from .orthographic import about

MOTIONS = ("orbit", "walk", "dolly", "pan")
DEPTHS = 3.0, 30.0  # of the points around a walk, a dolly or a pan, in metres
MOST_SCATTERS = 1000
MARGIN = 0.02  # of the picture's size, in which no track starts
MOMENTS = np.array([[-0.5], [0.0], [0.5]])  # in frames
TREMOR_PERIODS = 5.3, 7.1, 6.2


@dataclass(frozen=True, eq=False)
class Shot:
    """Observations by frame, and the truth behind them, in the first camera's axes.

    Attributes:
        frame: (N,) the frame of each observation.
        track: (N,) its track.
        xy: (N, 2) its pixel.
        age: (N,) the frames since its track began.
        size: The picture's width and height, or (F, 2).
        lens: The true lens.
        points: (P, 3) the true points.
        rotations: (F, 3, 3) world to camera.
        centers: (F, 3) the cameras' positions.

    Examples:
        >>> from rankthree import synthetic
        >>> synthetic.shot("walk", frames=20).tracks.size
        (1280, 720)
    """

    frame: Array
    track: Array
    xy: Array
    age: Array
    size: Any
    lens: Lens
    points: Array
    rotations: Array
    centers: Array

    @property
    def tracks(self) -> Tracks:
        """The observations, with the picture's size."""
        return Tracks.from_observations(self.frame, self.track, self.xy, size=self.size)


class _Path(NamedTuple):
    rotations: Array  # (3, F, 3, 3): half a frame before each one's middle row is read, then, and half a frame after
    centers: Array


def shot(
    motion: str = "orbit",
    frames: int = 300,
    in_view: int | Array = 200,
    *,
    fov: float | tuple[float, float] = 65.0,
    life: float = 60.0,
    speed: float | Array = 1.0,
    shake: float = 1.0,
    depth: float = 1.0,
    distortion: float = 0.0,
    center: tuple[float, float] | None = None,
    aspect: float = 1.0,
    fisheye: bool = False,
    tremor: float = 0.0,
    readout: float = 0.0,
    stabilized: bool = False,
    noise: float = 0.5,
    drift: float = 0.0,
    size: tuple[int, int] = (1280, 720),
    seed: int = 0,
) -> Shot:
    """Film a rigid scene with a hand-held camera. A track that ends is replaced at once.

    Args:
        motion: `"orbit"` circles a cloud by 0.5° a frame. `"walk"` goes forwards and `"dolly"` sideways, by 5 cm a
            frame, among points 3 to 30 m away. `"pan"` turns on the spot by 0.3° a frame.
        frames: The number of frames.
        in_view: The number of points in each frame; or, for an orbit, the points themselves, (P, 3), each of
            which starts a new track when its old one ends.
        fov: The horizontal field of view in degrees, or its first and last values for a zoom.
        life: The mean length of a track that stays in view. With `inf`, an orbit's tracks are complete.
        speed: A factor on the motion, or one for each frame. 0 is a pause.
        shake: A factor on the hand's swaying, which turns the camera by a few degrees. 0 is a camera on rails.
        depth: A factor on the scene's thickness. 0 is a flat scene.
        distortion: OpenCV's k₁.
        center: The principal point, by default the middle of the picture.
        aspect: A pixel's width over its height.
        fisheye: Whether the lens is equidistant. `fov` may then reach 170.
        tremor: The amplitude of a fast shaking, in degrees about each axis.
        readout: The time that a rolling shutter takes from the first row to the last, in frames.
        stabilized: Whether each picture is shifted to hide the tremor. The true rotations keep it.
        noise: The standard deviation of each coordinate, in pixels.
        drift: The step of a random walk that each track adds, in pixels.
        size: The picture's width and height.
        seed: For the random numbers.

    Examples:
        >>> from rankthree import synthetic
        >>> walk = synthetic.shot("walk", frames=50, in_view=100, fov=90)
        >>> walk.xy.shape, round(walk.lens.focal)
        ((5000, 2), 640)
    """
    check_choice(motion, "motion", MOTIONS)
    rng, half_angles = (
        np.random.default_rng(seed),
        np.radians(np.linspace(np.ravel(fov)[0], np.ravel(fov)[-1], frames)) / 2,
    )
    focals = size[0] / 2 / (half_angles if fisheye else np.tan(half_angles))
    middle = ((size[0] - 1) / 2, (size[1] - 1) / 2) if center is None else center
    zooms, model = bool(np.ptp(focals)), "fisheye" if fisheye else "pinhole"
    lens = Lens(focals if zooms else float(focals[0]), middle, (distortion, 0.0), aspect, zooms, 0.0, model, readout)
    speeds = np.broadcast_to(speed, frames)
    progress = speeds.cumsum() - speeds[0] + MOMENTS * speeds
    half_view = np.arctan(min(size[0], size[1] / aspect) / 2 / focals.max())
    radius = 0.8 * np.sin(half_view)  # of an orbit's cloud, at distance 1
    steady = _path(motion, progress.ravel(), shake, radius, rng)
    shaking = _shaking(frames, tremor, seed)
    path = _Path(shaking @ steady.rotations.reshape(3, frames, 3, 3), steady.centers.reshape(3, frames, 3))
    crops = stabilized * focals[:, None] * shaking[1, :, :2, 2] / shaking[1, :, 2:, 2]
    camera = _Camera(path, focals, lens, size, crops)

    def new_points(frame: int, count: int) -> Array:
        if motion != "orbit":
            return camera.scatter(frame, count, depth, rng)
        directions = rng.standard_normal((count, 3))
        return (
            directions
            * (1, 1, depth)
            * (radius * rng.random(count) ** (1 / 3) / np.linalg.norm(directions, axis=1))[:, None]
        )

    if isinstance(in_view, np.ndarray):
        first = (in_view - in_view.mean(axis=0)) * (
            radius / np.linalg.norm(in_view - in_view.mean(axis=0), axis=1).max()
        )
    else:
        first = new_points(0, in_view)
    points, count = [first], len(first)
    current, ids, ages, wander = first.copy(), np.arange(count), np.zeros(count, int), np.zeros((count, 2))
    rows = []
    for frame in range(frames):
        ended = (rng.random(count) < (frame > 0) / life) | ~(camera.sees(frame, current) | (motion == "orbit"))
        points.append(
            fresh := current[ended] if isinstance(in_view, np.ndarray) else new_points(frame, int(ended.sum()))
        )
        current[ended], ids[ended], ages[ended], wander[ended] = fresh, ids.max() + 1 + np.arange(len(fresh)), 0, 0.0
        order = ids.argsort()
        rows.append((ids[order], (camera.pixels(frame, current) + wander)[order], ages[order]))
        ages, wander = ages + 1, wander + rng.normal(0, drift, wander.shape)
    track, xy, age = map(np.concatenate, zip(*rows, strict=True))
    seen, track = np.unique(track, return_inverse=True)
    axes = path.rotations[1, 0].T
    truth = np.concatenate(points)[seen] @ axes, path.rotations[1] @ axes, path.centers[1] @ axes
    return Shot(np.arange(frames).repeat(count), track, xy + rng.normal(0, noise, xy.shape), age, size, lens, *truth)


def _path(motion: str, progress: Array, shake: float, radius: float, rng: np.random.Generator) -> _Path:
    def sway(periods: tuple[float, ...]) -> Array:
        phases = rng.uniform(0, 2 * np.pi, (len(periods), 1))
        return shake * np.sin(2 * np.pi * progress / np.array(periods)[:, None] + phases)

    yaw, pitch, roll = np.radians([[5], [2], [2]]) * sway((190, 130, 160)) + np.radians(0.3) * sway((17, 13, 23))
    centers = 0.03 * sway((37, 19, 43)).T
    if motion == "orbit":
        around = about(0, 0.15 * sway((230,))[0]) @ about(1, np.radians(0.5) * progress)
        aim = about(2, roll) @ about(0, radius * pitch) @ about(1, radius * yaw)
        return _Path(aim @ around, (radius * centers[:, 2:] - 1) * around[:, 2])
    if motion == "pan":
        yaw, centers = yaw + np.radians(0.3) * progress, 0 * centers
    else:
        centers[:, 2 if motion == "walk" else 0] += 0.05 * progress
    return _Path(about(2, roll) @ about(0, pitch) @ about(1, yaw), centers)


def _shaking(frames: int, tremor: float, seed: int) -> Array:
    phases = np.random.default_rng([seed, 1]).uniform(0, 2 * np.pi, 3)
    times = (np.arange(frames) + MOMENTS).reshape(-1, 1)
    pitch, yaw, roll = (np.radians(tremor) * np.sin(2 * np.pi * times / TREMOR_PERIODS + phases)).T
    return (about(2, roll / 2) @ about(0, pitch) @ about(1, yaw)).reshape(3, frames, 3, 3)


class _Camera(NamedTuple):
    path: _Path
    focals: Array
    lens: Lens
    size: tuple[int, int]
    crops: Array  # (F, 2): how far a stabiliser shifts each picture

    def _rays(self, frame: int, points: Array, moment: int = 1) -> tuple[Array, Array]:
        seen = (points - self.path.centers[moment, frame]) @ self.path.rotations[moment, frame].T
        rays = seen[:, :2] / seen[:, 2:]
        if self.lens.model == "fisheye":
            radii = np.linalg.norm(rays, axis=1, keepdims=True)
            rays = rays * np.arctan(radii) / radii
        return rays, seen[:, 2]

    def _pixels_at(self, frame: int, points: Array, moment: int) -> Array:
        rays, lens = self._rays(frame, points, moment)[0], self.lens
        bent = rays * (1 + np.asarray(lens.distortion)[0] * np.square(rays).sum(axis=1, keepdims=True))
        return self.focals[frame] * bent * (1, lens.aspect) + lens.center - self.crops[frame]

    def pixels(self, frame: int, points: Array) -> Array:
        """A rolling shutter shows a point where it is when its own row is read."""
        pixels = middle = self._pixels_at(frame, points, 1)
        if self.lens.readout:
            before, after = self._pixels_at(frame, points, 0), self._pixels_at(frame, points, 2)
            for _ in range(4):
                time = self.lens.readout * np.clip((pixels[:, 1:] + 0.5) / self.size[1] - 0.5, -1, 1)
                pixels = middle + time * (after - before) + 2 * time**2 * (after - 2 * middle + before)
        return pixels

    def sees(self, frame: int, points: Array) -> Array:
        """Barrel distortion folds back far from the axis, where no real lens sees."""
        (rays, depths), pixels = self._rays(frame, points), self.pixels(frame, points)
        unfolded = 1 + 3 * np.asarray(self.lens.distortion)[0] * np.square(rays).sum(axis=1) > 0.2
        return (depths > 0.5) & unfolded & ((pixels >= 0) & (pixels <= np.array(self.size) - 1)).all(axis=1)

    def scatter(self, frame: int, count: int, depth: float, rng: np.random.Generator) -> Array:
        """Points in view. With no `depth`, they lie on a floor that slopes up ahead."""
        found = np.empty((0, 3))
        for _ in range(MOST_SCATTERS):
            if len(found) >= count:
                return found[:count]
            pixels = rng.uniform(MARGIN, 1 - MARGIN, (2 * count, 2)) * self.size
            rays = (pixels - self.lens.center) / (1, self.lens.aspect) / self.focals[frame]
            if self.lens.model == "fisheye":
                angles = np.linalg.norm(rays, axis=1, keepdims=True)
                rays = np.column_stack([rays * np.sin(angles) / angles, np.cos(angles)])
            else:
                rays = np.column_stack([rays, np.ones(len(rays))])
            rays, center = rays @ self.path.rotations[1, frame], self.path.centers[1, frame]
            normal = np.array([0.0, 0.6, 0.8])
            to_floor = (20 - center @ normal) / np.maximum(rays @ normal, 0.05)
            distances = to_floor ** (1 - depth) * np.exp(
                depth * rng.uniform(np.log(DEPTHS[0]), np.log(DEPTHS[1]), len(rays))
            )
            points = (center + distances[:, None] * rays)[rays @ normal > 0.05 * (depth < 1) - (depth >= 1)]
            found = np.concatenate([found, points[self.sees(frame, points)]])
        raise ValueError(f"in frame {frame} the camera has passed the scene; lower the speed, or raise the depth")


def loop(frames: int = 720, in_view: int = 200, *, closed: bool = True, seed: int = 0) -> Shot:
    """One whole orbit, filmed as by `shot`.

    Args:
        frames: The number of frames.
        in_view: The number of points, each of which starts a new track when its old one ends.
        closed: Whether each point's last track carries the number of its first one.
        seed: For the random numbers.

    Examples:
        >>> from rankthree import synthetic
        >>> shot = synthetic.loop(100, 20)
        >>> set(shot.track[:20]) == set(shot.track[-20:])
        True
    """
    points = np.random.default_rng(seed).uniform(-1, 1, (in_view, 3))
    orbit = shot("orbit", frames, points, speed=720 / frames, seed=seed)
    if not closed:
        return orbit
    first, last, numbers = orbit.track[:in_view], orbit.track[-in_view:], np.arange(len(orbit.points))
    numbers[last] = first[np.linalg.norm(orbit.points[last, None] - orbit.points[first], axis=2).argmin(axis=1)]
    kept, track = np.unique(numbers[orbit.track], return_inverse=True)
    return replace(orbit, track=track, points=orbit.points[kept])
