"""`Model`: the points and cameras that explain a set of tracks."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.runtime.jit import Array
from .._kernels.status import TrackStatus
from ..camera.cameras import MIRROR
from ..camera.shutter import REACH, row_of, stencils
from ..linalg.similarity import Similarity
from ..linalg.transform import transform
from .alignment import best_similarity
from .labels import describe_runs, places_of
from .lens import Lens
from .tracks import Observations, Size, Tracks, as_size, as_tracks

WHY_DROPPED: dict[int, str] = {
    TrackStatus.TOO_FEW_VIEWS: "too few views",
    TrackStatus.NO_PARALLAX: "too little parallax",
    TrackStatus.OUTLIER: "a poor fit",
    TrackStatus.STILL: "no motion in the picture",
}

LEAST_STRIDE, LONGEST_STRIDE = 20.0, 5_000  # degrees and frames, in adding up the angle travelled
SHUTTER_STEPS = 3  # towards the row in which a rolling shutter meets a point
LEAST_PIECE = 3  # frames
PIECE = "a piece with "  # begins the name of other frames, in `others`

NONE_REJECTED = np.zeros((0, 2), np.int64)
NONE_REJECTED.flags.writeable = False


class Solution(NamedTuple):
    """The fields of a `Model` that the fit decides."""

    model: str
    points: Array
    cameras: Array
    rotations: Array | None
    scales: Array | None
    track_status: Array
    rms: float
    frame_rms: Array
    track_rms: Array
    depth_uncertainty: float | None
    point_uncertainty: Array | None = None
    lens: Lens | None = None
    focal_uncertainty: float | None = None
    path_uncertainty: float | None = None
    rotation_uncertainty: Array | None = None
    rejected: Array = NONE_REJECTED
    others: tuple[str, ...] = ()
    more_lenses: tuple[Lens, ...] = ()
    lens_of_frame: Array | None = None
    outside: int = 0


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """`Reconstruction`, which documents the fields, adds files and figures to this."""

    frame_ids: Array
    track_ids: Array
    model: str
    points: Array
    cameras: Array
    rotations: Array | None
    scales: Array | None
    track_status: Array
    rms: float
    frame_rms: Array
    track_rms: Array
    depth_uncertainty: float | None
    colors: Array | None = None
    point_uncertainty: Array | None = None
    lens: Lens | None = None
    focal_uncertainty: float | None = None
    rejected: Array = field(default_factory=lambda: NONE_REJECTED)
    size: Any = None
    others: tuple[str, ...] = ()
    times: Array | None = None
    is_aligned: bool = False
    path_uncertainty: float | None = None
    rotation_uncertainty: Array | None = None
    more_lenses: tuple[Lens, ...] = ()
    lens_of_frame: Array | None = None
    outside: int = 0
    refusal: str | None = None

    def __post_init__(self) -> None:
        if self.lens is not None and self.lens_of_frame is None:
            object.__setattr__(self, "lens_of_frame", np.zeros(len(self.cameras), np.int64))

    @property
    def lenses(self) -> tuple[Lens, ...]:
        """`lens`, and any that fewer frames have. It is empty without perspective."""
        return () if self.lens is None else (self.lens, *self.more_lenses)

    def lens_at(self, frame: int) -> Lens:
        """That of a placed frame, by its row, with a single focal length."""
        if self.lens_of_frame is None:
            raise ValueError(f"this {self.model} model has no lens")
        lens = self.lenses[self.lens_of_frame[frame]]
        return replace(lens, focal=lens.focal[frame], zoom=False) if np.ndim(lens.focal) else lens

    def fixed_lenses(self) -> tuple[list[Lens], Array]:
        """Lenses that do not zoom, and each frame's place among them. A zoom becomes a lens for each frame."""
        if self.lens is None or self.lens_of_frame is None:
            raise ValueError(f"this {self.model} model has no lens")
        if not self.lens.zoom:
            return list(self.lenses), self.lens_of_frame
        rows = np.arange(len(self.cameras))
        return [*map(self.lens_at, np.where(self.placed, rows, self.placed.argmax()))], rows

    def size_at(self, frame: int) -> Size | None:
        """The width and the height of a frame, by its row."""
        return as_size(self.size[frame]) if np.ndim(self.size) == 2 else self.size

    @property
    def used(self) -> Array:
        """(P,) which tracks have a point."""
        return self.track_status == TrackStatus.USED

    @property
    def placed(self) -> Array:
        """(F,) which frames have a camera. The others' rows are NaN."""
        return np.isfinite(self.cameras[:, 0, 0])

    @property
    def centers(self) -> Array | None:
        """(F, 3) the cameras' positions, or `None` without perspective."""
        return None if self.lens is None else camera_centers(self.cameras)

    @property
    def frame_turns(self) -> Array | None:
        """(F,) each frame's rotation from the first that is placed, in degrees."""
        return None if self.rotations is None else frame_turns(self.rotations)

    @property
    def turn_degrees(self) -> float | None:
        """The largest of `frame_turns`."""
        return None if (turns := self.frame_turns) is None else float(np.nanmax(turns))

    @property
    def travel_degrees(self) -> float | None:
        """The whole angle that the camera turns through: 360 for a full circle. A hand's swaying does not add up."""
        if self.rotations is None:
            return None
        rotations, total = self.rotations[self.placed], 0.0
        while len(rotations) > 1:
            turns = frame_turns(rotations[:LONGEST_STRIDE])
            stride = int((turns >= LEAST_STRIDE).argmax()) or len(turns) - 1
            rotations, total = rotations[stride:], total + turns[stride]
        widest = self.turn_degrees or 0.0
        return float(total) if total > widest + LEAST_STRIDE / 2 else widest

    def project(self) -> Array:
        """Every point in every frame, (F, P, 2), as the lens shows it. NaN for a point behind the camera."""
        if self.lens is None:
            return transform(self.cameras, self.points)
        frames, tracks = np.indices((len(self.cameras), len(self.points))).reshape(2, -1)
        return self.pixels(frames, tracks).reshape(len(self.cameras), -1, 2)

    def residuals(self, tracks: Tracks | ArrayLike) -> Array:
        """Observed less projected, (N, 2), by frame and then by track. `Tracks` are matched by label."""
        frame, track, xy = self._in_own_rows(tracks)
        return xy - self.pixels(frame, track)

    def fitted_observations(self, tracks: Tracks | ArrayLike) -> Observations:
        """Those that the model was fitted to, by frame, with the model's own row numbers."""
        frame, track, xy = self._in_own_rows(tracks)
        count = len(self.points)
        fitted = self.placed[frame] & self.used[track] & ~np.isin(frame * count + track, self.rejected @ [count, 1])
        rows = np.flatnonzero(fitted)[np.argsort(frame[fitted], kind="stable")]
        return Observations(frame[rows], track[rows], xy[rows])

    def _in_own_rows(self, tracks: Tracks | ArrayLike) -> Observations:
        given = as_tracks(tracks)
        frame, track, xy = given.observations()
        if isinstance(tracks, Tracks):
            frame = places_of(given.frame_ids, self.frame_ids, "frame")[frame]
            track = places_of(given.track_ids, self.track_ids, "track")[track]
        elif (shape := (len(given.frame_ids), len(given.track_ids))) != (len(self.cameras), len(self.points)):
            raise ValueError(
                f"the model has {len(self.cameras)} frames of {len(self.points)} points, but the array has {shape}"
            )
        return Observations(frame, track, xy)

    def pixels(self, frames: Array, tracks: Array) -> Array:
        """Where some points project in as many frames, (N, 2)."""
        pixels = still = self.global_pixels(frames, tracks)
        if self.lens is None or not self.lens.readout:
            return still
        rates, weights = np.zeros((2, *still.shape)), stencils(self.placed)[frames].T[..., None]
        for k, weight in enumerate(weights):
            around = self.global_pixels(np.clip(frames + k - REACH, 0, len(self.cameras) - 1), tracks)
            rates += weight * np.nan_to_num(around - still)
        for _ in range(SHUTTER_STEPS):
            time = self.lens.readout * np.clip(row_of(self.size, *pixels.T), -1, 1)[:, None]
            pixels = still + time * (rates[0] + time * rates[1])
        return pixels

    def global_pixels(self, frames: Array, tracks: Array) -> Array:
        """The same under a global shutter, which sees every row when a rolling one sees the middle one."""
        seen = np.einsum("nij,nj->ni", self.cameras[frames, :, :3], self.points[tracks]) + self.cameras[frames, :, 3]
        if self.lens_of_frame is None:
            return seen[:, :2]
        pixels, lens_of_row = seen[:, :2] / np.where(seen[:, 2:] > 0, seen[:, 2:], np.nan), self.lens_of_frame[frames]
        for lens, rows in zip(self.lenses, rows_by_lens(lens_of_row, len(self.lenses)), strict=True):
            pixels[rows] = lens.distort(pixels[rows], lens.focal[frames[rows]] if np.ndim(lens.focal) else lens.focal)
        return pixels

    def mirrored(self) -> Self:
        """The depth-reversed twin, which fits the tracks equally well. Only a model without perspective has one."""
        if self.lens is not None:
            raise ValueError(
                f"a {self.model} model has no mirror: perspective tells the two apart, and this is the better"
            )
        return replace(
            self,
            points=self.points * MIRROR,
            cameras=self.cameras * np.append(MIRROR, 1.0),
            rotations=None if self.rotations is None else self.rotations * np.outer(MIRROR, MIRROR),
        )

    def relative_to(self, frame_id: Any) -> Self:
        """The same model in the axes of another frame's camera. The origin and the unit stay."""
        if self.rotations is None:
            raise ValueError("an affine model has no camera axes; reconstruct with camera='auto'")
        (frame,) = places_of(np.array([frame_id]), self.frame_ids, "frame")
        if not self.placed[frame]:
            raise ValueError(f"frame {frame_id!r} was not placed, so it has no axes")
        to_world = self.rotations[frame].T
        cameras = np.concatenate([self.cameras[..., :3] @ to_world, self.cameras[..., 3:]], axis=-1)
        return replace(self, points=self.points @ to_world, cameras=cameras, rotations=self.rotations @ to_world)

    def aligned(self, centers: ArrayLike | None = None, points: ArrayLike | None = None) -> Self:
        """The same model after the shift, turn and change of scale that best fit what is known. Exports keep them.

        Args:
            centers: (F, 3) the cameras' positions, as from GPS, with NaN rows where they are not known.
            points: (P, 3) the same for the points. With `centers`, three or more must be known, not all on a line.
        """
        if self.rotations is None or self.model == "tripod":
            lack = "its points are only directions" if self.lens else "its shape is skewed by an unknown amount"
            raise ValueError(f"this {self.model} model cannot be aligned: {lack}")
        if centers is not None and self.centers is None:
            raise ValueError(f"the cameras of this {self.model} model have no positions, so align it by points")
        move = best_similarity({"centers": (self.centers, centers), "points": (self.points, points)})
        return replace(self.moved(move), is_aligned=True)

    def moved(self, move: Similarity) -> Self:
        """The same model in other axes and another unit."""
        turned = self.cameras[..., :3] @ move.rotation.T
        shifts = move.scale * self.cameras[..., 3] - turned @ move.shift
        cameras = np.concatenate([turned, shifts[..., None]], axis=-1)
        return replace(
            self,
            points=move(self.points),
            cameras=cameras if self.lens else cameras / move.scale,
            rotations=None if self.rotations is None else self.rotations @ move.rotation.T,
            scales=None if self.scales is None else self.scales / move.scale,
            point_uncertainty=None if self.point_uncertainty is None else self.point_uncertainty * move.scale,
        )

    def summary(self) -> dict[str, str]:
        """The main figures, in words."""
        placed, counts = self.placed, np.bincount(self.track_status, minlength=len(TrackStatus))
        dropped = [f"{counts[status]:,} with {why}" for status, why in WHY_DROPPED.items() if counts[status]]
        pieces = [other.removeprefix(PIECE) for other in self.others if other.startswith(PIECE)]
        lines = {
            "refused": self.refusal or "",
            "frames": f"{len(placed):,}" if placed.all() else f"{placed.sum():,} placed of {len(placed):,}",
            "not placed": describe_runs(~placed, self.frame_ids),
            "points": f"{self.used.sum():,} used of {len(self.points):,}",
            "camera": self.model,
            **self._lens_lines(),
            "rms": f"{self.rms:.3g} px",
            "dropped": ", ".join(dropped),
            "rejected": f"{len(self.rejected):,} observations of used tracks" * bool(len(self.rejected)),
            "outside": f"{self.outside:,} observations lie outside the picture, and count as unseen"
            * bool(self.outside),
            "turn": "" if self.rotations is None else f"{self.travel_degrees:.1f} degrees",
            "depth uncertainty": _percent(self.depth_uncertainty),
            "path uncertainty": _percent(self.path_uncertainty),
            "turn uncertainty": ""
            if (turns := self.rotation_uncertainty) is None
            else f"{np.nanmedian(turns):.2g} degrees",
            "other pieces": "; ".join(piece.rstrip(".") for piece in pieces),
            "other bodies": "; ".join(other.rstrip(".") for other in self.others if not other.startswith(PIECE)),
        }
        return {name: value for name, value in lines.items() if value}

    def _lens_lines(self) -> dict[str, str]:
        if (lens := self.lens) is None:
            across, down = np.linalg.norm(self.cameras[self.placed.argmax(), :2, :3], axis=1)
            is_square = self.rotations is None or np.isclose(across, down)
            return {} if is_square else {"pixel aspect": f"{down / across:.4g}"}
        focal = f"{np.nanmin(lens.focal):,.0f} to {np.nanmax(lens.focal):,.0f}" if lens.zoom else f"{lens.focal:,.5g}"
        precision = (
            f" ± {_percent(self.focal_uncertainty)}" if self.focal_uncertainty else ", given" * (not self.refusal)
        )
        return {
            "lens": str(lens.model) if lens.code else "",
            "lenses": self._lens_count(),
            "focal length": f"{focal} px{precision}",
            "center": "{:.5g}, {:.5g}".format(*lens.center),
            "distortion": ", ".join(f"{k:.3g}" for k in np.trim_zeros(lens.distortion, "b")),
            "pixel aspect": f"{lens.aspect:.4g}" * (lens.aspect != 1),
            "readout": f"{lens.readout:.2f} of the time between frames, by a rolling shutter" if lens.readout else "",
        }

    def _lens_count(self) -> str:
        if not self.more_lenses:
            return ""
        if np.ndim(self.size) < 2 and len({lens.center for lens in self.lenses}) == self.placed.sum():
            return "one for each frame, as a stabiliser moves the picture; the first is below"
        return f"{len(self.lenses):,}, of which the most used is below"

    def __repr__(self) -> str:
        return "\n".join([type(self).__name__, *(f"  {name:<18} {value}" for name, value in self.summary().items())])


def _percent(share: float | None) -> str:
    return "" if share is None else f"{100 * share:.2g}%"


def rows_by_lens(lens_of_row: Array, count: int) -> list[Any]:
    """An index of its rows for each of so many lenses."""
    if count == 1:
        return [slice(None)]
    order = np.argsort(lens_of_row, kind="stable")
    return np.split(order, lens_of_row[order].searchsorted(np.arange(1, count)))


def by_use(keys: Array, is_placed: Array) -> tuple[Array, Array]:
    """Number the distinct rows of the placed frames' `keys`, the commonest first.

    Gives a frame of each, and every frame's number. One that is not placed has that of its like, or else 0.
    """
    kind = np.unique(np.nan_to_num(keys), axis=0, return_inverse=True)[1]
    kinds, firsts, counts = np.unique(kind[is_placed], return_index=True, return_counts=True)
    order, numbers = np.lexsort((firsts, -counts)), np.zeros(len(keys), np.int64)
    numbers[kinds[order]] = np.arange(len(kinds))
    return np.flatnonzero(is_placed)[firsts[order]], numbers[kind]


def frame_turns(rotations: Array) -> Array:
    first = np.isfinite(rotations[..., :1, :1]).argmax(axis=-3, keepdims=True)
    chords = np.sqrt(np.square(rotations - np.take_along_axis(rotations, first, axis=-3)).sum(axis=(-2, -1)) / 8)
    return np.degrees(2 * np.arcsin(np.minimum(chords, 1.0)))


def camera_centers(cameras: Array) -> Array:
    """Of (..., 3, 4) matrices. NaN where there is no finite camera."""
    a, b, c, shifts = np.moveaxis(cameras, -1, 0)
    cofactors = np.stack([np.cross(b, c), np.cross(c, a), np.cross(a, b)], axis=-2)
    volumes = (a * cofactors[..., 0, :]).sum(axis=-1, keepdims=True)
    return 0.0 - np.einsum("...ij,...j->...i", cofactors, shifts) / np.where(volumes == 0, np.nan, volumes)
