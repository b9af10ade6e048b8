"""Unordered photographs of a street or a site."""

from dataclasses import dataclass, replace

import numpy as np

from .._kernels.runtime.jit import Array
from ..pipeline.problem import Problem
from ..scene.lens import Lens
from ..scene.tracks import Tracks
from ..storage.inputs import check_choice, whole_number
from .orthographic import about

LAYOUTS = "street", "site"
DISTANCE, RELIEF = 10.0, 2.5  # in metres: from a camera to the wall or the ground, and of the points from that
SPACING = {"street": 0.2, "site": 1.2}  # between the places that the cameras aim at
TILT = 25.0  # the most that a camera is turned from facing the wall or the ground, in degrees about each axis
FEWEST_VIEWS, MOST_VIEWS, MEAN_VIEWS = 4, 40, 10
NEIGHBOURS = 64  # cameras that are tried for each point
POINTS_AT_A_TIME = 4096


@dataclass(frozen=True, eq=False)
class Photographs:
    """Observations by frame, and the truth behind them. The wall or the ground is at z = 0, and a street is along x.

    Attributes:
        frame: (N,) the photograph of each observation.
        track: (N,) its track.
        xy: (N, 2) its pixel.
        size: The pictures' width and height.
        lenses: The true lenses.
        lens_of_frame: (F,) each photograph's place among them.
        points: (P, 3) the true points.
        rotations: (F, 3, 3) world to camera.
        centers: (F, 3) the cameras' positions.

    Examples:
        >>> from rankthree import synthetic
        >>> street = synthetic.photographs(20)
        >>> street.tracks.size, street.problem(error=0).rms < 0.6
        ((1280, 960), True)
    """

    frame: Array
    track: Array
    xy: Array
    size: tuple[int, int]
    lenses: tuple[Lens, ...]
    lens_of_frame: Array
    points: Array
    rotations: Array
    centers: Array

    @property
    def tracks(self) -> Tracks:
        """The observations, with the pictures' size."""
        return Tracks.from_observations(self.frame, self.track, self.xy, size=self.size)

    def problem(self, error: float = 1.0, seed: int = 0) -> Problem:
        """A start near the truth, for `bundle_adjust`.

        Args:
            error: A factor on its errors, which are about 0.2° in the rotations, 2 cm in the cameras and the points,
                and 1% in the focal lengths.
            seed: For the random numbers.
        """
        from scipy.spatial.transform import Rotation

        rng = np.random.default_rng(seed)
        turns = Rotation.from_rotvec(rng.normal(0, 0.002 * error, self.centers.shape)).as_matrix()
        centers = rng.normal(self.centers, 0.02 * error)
        points = rng.normal(self.points, 0.02 * error)
        lenses = [replace(lens, focal=lens.focal * rng.lognormal(0, 0.01 * error)) for lens in self.lenses]
        return Problem(self.tracks, turns @ self.rotations, centers, points, lenses, self.lens_of_frame)


def photographs(
    count: int = 300,
    layout: str = "street",
    *,
    in_view: int = 300,
    lenses: int | None = 1,
    shuffled: bool = True,
    fov: float = 60.0,
    distortion: float = 0.0,
    noise: float = 0.5,
    size: tuple[int, int] = (1280, 960),
    seed: int = 0,
) -> Photographs:
    """Photograph a rigid scene from many places. A point is matched in 4 to 40 pictures, and in about 10 on average.

    Args:
        count: The number of photographs, at least 4.
        layout: Along a `"street"`, a picture shares points with those to its left and right. Over a `"site"`, which
            is photographed row by row, it shares them with those all around it.
        in_view: About how many points each picture has.
        lenses: How many lenses the photographs are shared among, or `None` for one each. The focal lengths of
            several differ by up to 20% from that of `fov`.
        shuffled: Whether the photographs come in random order. The scene and the pixels are the same either way.
        fov: The horizontal field of view in degrees.
        distortion: OpenCV's k₁.
        noise: The standard deviation of each coordinate, in pixels.
        size: The pictures' width and height.
        seed: For the random numbers.

    Examples:
        >>> from rankthree import synthetic
        >>> site = synthetic.photographs(100, "site", lenses=None)
        >>> site.centers.shape, len(site.lenses)
        ((100, 3), 100)
    """
    check_choice(layout, "layout", LAYOUTS)
    if whole_number(count, "count") < FEWEST_VIEWS:
        raise ValueError(f"count must be at least {FEWEST_VIEWS}, not {count}")
    kinds = count if lenses is None else whole_number(lenses, "lenses")
    if not 1 <= kinds <= count:
        raise ValueError(f"lenses must be from 1 to {count}, or None, not {lenses}")
    rng = np.random.default_rng(seed)
    aims = _aims(count, layout)
    pitch, yaw, roll = np.radians(TILT) * rng.uniform(-1, 1, (3, count))
    rotations = about(2, roll / 3) @ about(0, pitch) @ about(1, yaw)
    centers = aims - DISTANCE * rng.uniform(0.8, 1.2, (count, 1)) * rotations[:, 2]
    focals = np.full(kinds, size[0] / 2 / np.tan(np.radians(fov) / 2))
    if kinds > 1:
        focals *= rng.uniform(0.8, 1.2, kinds)
    lens_of_frame = np.arange(count) % kinds
    middle = (np.array(size) - 1) / 2
    cameras = _Cameras(aims, rotations, centers, focals[lens_of_frame], middle, distortion)

    total = count * in_view // min(MEAN_VIEWS, count)
    reach = DISTANCE * middle / focals.mean()
    points = aims[rng.integers(count, size=total)] + rng.uniform(-1, 1, (total, 3)) * (*0.8 * reach, RELIEF)
    starts = range(0, total, POINTS_AT_A_TIME)
    parts = [cameras.observe(points[start : start + POINTS_AT_A_TIME], start, rng) for start in starts]
    frame, track, xy = map(np.concatenate, zip(*parts, strict=True))
    if len(np.unique(frame)) < count:
        raise ValueError(f"a photograph sees no point; raise in_view, which is {in_view}, or fov")
    seen, track = np.unique(track, return_inverse=True)
    xy = rng.normal(xy, noise)

    order = rng.permutation(count) if shuffled else np.arange(count)
    frame = np.argsort(order)[frame]
    rows = np.argsort(frame, kind="stable")
    truth = tuple(Lens(focal, middle, (distortion, 0.0), 1.0, False) for focal in focals.tolist())
    poses = rotations[order], centers[order]
    return Photographs(frame[rows], track[rows], xy[rows], size, truth, lens_of_frame[order], points[seen], *poses)


def _aims(count: int, layout: str) -> Array:
    per_row = count if layout == "street" else int(np.ceil(np.sqrt(count)))
    row, column = np.divmod(np.arange(count), per_row)
    column = np.where(row % 2, per_row - 1 - column, column)  # back and forth
    return SPACING[layout] * np.column_stack([column, row, np.zeros(count)])


class _Cameras:
    def __init__(self, aims: Array, rotations: Array, centers: Array, focals: Array, middle: Array, k1: float) -> None:
        from scipy.spatial import KDTree

        self.aims = KDTree(aims)
        self.rotations = rotations
        self.centers = centers
        self.focals = focals
        self.middle = middle
        self.k1 = k1

    def observe(self, points: Array, first: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """The frame, track and pixel of a random few of the views of each point. Tracks count from `first`."""
        frames = self.aims.query(points, min(NEIGHBOURS, len(self.centers)))[1]
        frames = rng.permuted(frames, axis=1)
        seen = np.einsum("pkij,pkj->pki", self.rotations[frames], points[:, None] - self.centers[frames])
        rays = seen[..., :2] / seen[..., 2:]
        bending = self.k1 * np.square(rays).sum(axis=-1)
        offsets = rays * (self.focals[frames] * (1 + bending))[..., None]
        is_unfolded = 1 + 3 * bending > 0.2  # barrel distortion folds back far from the axis
        is_seen = (seen[..., 2] > 0) & is_unfolded & (np.abs(offsets) <= self.middle).all(axis=-1)
        wanted = FEWEST_VIEWS + rng.exponential(MEAN_VIEWS - FEWEST_VIEWS + 0.5, (len(points), 1))
        is_seen &= is_seen.cumsum(axis=1) <= np.minimum(wanted, MOST_VIEWS)
        is_seen &= is_seen.sum(axis=1, keepdims=True) >= FEWEST_VIEWS
        return frames[is_seen], first + is_seen.nonzero()[0], offsets[is_seen] + self.middle
