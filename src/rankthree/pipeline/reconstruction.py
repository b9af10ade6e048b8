"""`Reconstruction`: the points and cameras that explain a set of tracks."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.runtime.jit import Array
from .._kernels.status import TrackStatus
from ..linalg.transform import transform
from ..scene.tracks import Tracks, as_tracks

_MIRROR = np.array([1.0, 1.0, -1.0])


WHY_DROPPED: dict[int, str] = {
    TrackStatus.TOO_FEW_VIEWS: "too few views",
    TrackStatus.NO_PARALLAX: "too little parallax",
    TrackStatus.OUTLIER: "a poor fit",
}


@dataclass(frozen=True, eq=False, repr=False)
class Reconstruction:
    """World axes are the first camera's (x right, y down, z away), the origin is the centroid of the
    points, and the unit is one pixel of the first frame. An `"affine"` model has arbitrary axes, and
    `None` for all that needs a metric.
    """

    frame_ids: Array
    track_ids: Array
    model: str
    points: Array  # (P, 3); NaN for a track that was not used
    cameras: Array  # (F, 3, 4) projection matrices
    rotations: Array | None  # (F, 3, 3), world to camera
    scales: Array | None  # (F,)
    track_status: Array  # (P,) values of TrackStatus
    rms: float  # pixels per coordinate
    frame_rms: Array
    track_rms: Array
    depth_uncertainty: float | None  # relative standard error of the scene's depth
    colors: Array | None = None  # (P, 3) red, green and blue, from 0 to 255

    @property
    def used(self) -> Array:
        return self.track_status == TrackStatus.USED

    @property
    def frame_turns(self) -> Array | None:
        """Each frame's rotation from the first, in degrees."""
        return None if self.rotations is None else frame_turns(self.rotations)

    @property
    def turn_degrees(self) -> float | None:
        """The largest rotation from the first frame."""
        return None if (turns := self.frame_turns) is None else float(turns.max())

    def project(self) -> Array:
        """Every point in every frame, (F, P, 2)."""
        return transform(self.cameras, self.points)

    def residuals(self, tracks: Tracks | ArrayLike) -> Array:
        """Observed less projected, (N, 2), by frame and then by track. `Tracks` are matched by label."""
        given = as_tracks(tracks)
        frame, track, xy = given.observations()
        if isinstance(tracks, Tracks):
            frame = _places(given.frame_ids, self.frame_ids, "frame")[frame]
            track = _places(given.track_ids, self.track_ids, "track")[track]
        elif (shape := (len(given.frame_ids), len(given.track_ids))) != (len(self.cameras), len(self.points)):
            raise ValueError(
                f"the model has {len(self.cameras)} frames of {len(self.points)} points, but the array has {shape}"
            )
        return xy - transform(self.cameras[frame], self.points[track, None])[:, 0]

    def mirrored(self) -> "Reconstruction":
        """The depth-reversed twin, which fits the tracks equally well."""
        if self.model == "pinhole":
            raise ValueError("a pinhole model has no mirror: perspective tells the two apart, and this is the better")
        return replace(
            self,
            points=self.points * _MIRROR,
            cameras=self.cameras * np.append(_MIRROR, 1.0),
            rotations=None if self.rotations is None else self.rotations * np.outer(_MIRROR, _MIRROR),
        )

    def relative_to(self, frame_id: Any) -> "Reconstruction":
        """The same model in the axes of another frame's camera. The origin and the unit stay."""
        if self.rotations is None:
            raise ValueError("an affine model has no camera axes; reconstruct with camera='scaled'")
        to_world = self.rotations[_places(np.array([frame_id]), self.frame_ids, "frame")[0]].T
        cameras = np.concatenate([self.cameras[..., :3] @ to_world, self.cameras[..., 3:]], axis=-1)
        return replace(self, points=self.points @ to_world, cameras=cameras, rotations=self.rotations @ to_world)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `.html`, `.png`, `.ply`, `.csv`, or `.npz`, which holds everything. A failure leaves an old file whole.

        A `.csv` holds the points or, if its name ends in `cameras.csv`, the cameras.
        """
        from ..io.write import save

        save(self, path)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Reconstruction":
        """Read a `.npz` file that `save` wrote."""
        from ..io.write.npz import load

        return load(path)

    def figure(self, title: str = "Reconstruction") -> Any:
        """The Plotly figure that a saved `.html` shows."""
        from ..io.write.page import figure

        return figure(self, title)

    def summary(self) -> dict[str, str]:
        """The main figures, in words."""
        lines = {
            "frames": f"{len(self.cameras):,}",
            "points": f"{self.used.sum():,} used of {len(self.points):,}",
            "camera": self.model,
            "rms": f"{self.rms:.3g} px",
        }
        counts = np.bincount(self.track_status, minlength=len(TrackStatus))
        if dropped := [f"{counts[status]:,} with {why}" for status, why in WHY_DROPPED.items() if counts[status]]:
            lines["dropped"] = ", ".join(dropped)
        if self.depth_uncertainty is not None:
            lines["turn"] = f"{self.turn_degrees:.1f} degrees"
            lines["depth uncertainty"] = f"{100 * self.depth_uncertainty:.2g}%"
        return lines

    def __repr__(self) -> str:
        return "\n".join(["Reconstruction", *(f"  {name:<18} {value}" for name, value in self.summary().items())])


def frame_turns(rotations: Array) -> Array:
    chords = np.sqrt(np.square(rotations - rotations[..., :1, :, :]).sum(axis=(-2, -1)) / 8)
    return np.degrees(2 * np.arcsin(np.minimum(chords, 1.0)))


def _places(wanted: Array, labels: Array, kind: str) -> Array:
    index = {label: place for place, label in enumerate(labels.tolist())}
    try:
        return np.array([index[label] for label in wanted.tolist()], np.intp)
    except KeyError as error:
        raise ValueError(f"the model has no {kind} {error.args[0]!r}") from None
