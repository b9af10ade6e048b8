"""What the caller asked for, checked, and the tracks as the refinement reads them."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.runtime.jit import Array
from ..scene.lens import Lens, as_lens
from ..scene.observations import ByFrame
from ..scene.picture import NORMALIZED_REACH, Picture, picture_of, seems_normalized
from ..scene.tracks import Size, Tracks
from ..scene.unknowns import Unknowns
from ..storage.inputs import check_choice

CAMERAS = "auto", "pinhole", "tripod", "scaled", "orthographic", "affine"
WITHOUT_PERSPECTIVE = CAMERAS[3:]
SMALLEST_SPAN, LARGEST_SPAN = 1e-9, 1e30  # of the coordinates


class Request(NamedTuple):
    camera: str
    lens: Lens
    robust: bool
    seed: int | None
    lens_of_frame: Array | None = None  # for pictures from several cameras

    @classmethod
    def of(
        cls, camera: str, intrinsics: Lens | ArrayLike | None, robust: bool = True, seed: int | None = 0
    ) -> "Request":
        """A focal length asks for pinhole cameras, even beside `camera="scaled"`."""
        check_choice(camera, "camera", CAMERAS)
        lens = as_lens(intrinsics)
        if lens.focal is not None and camera in ("orthographic", "affine"):
            raise ValueError(f"a focal length asks for pinhole cameras, so it does not go with camera={camera!r}")
        return cls("pinhole" if lens.focal is not None and camera != "tripod" else camera, lens, bool(robust), seed)

    @property
    def first_model(self) -> str:
        """What is fitted until the tracks show perspective."""
        return "scaled" if self.expects_perspective else self.camera

    @property
    def allows_factorization(self) -> bool:
        """Whether Tomasi–Kanade's answer could be the one that is asked for."""
        return self.camera not in ("pinhole", "tripod") and self.lens.aspect in (None, 1.0) and not self.lens.skew

    @property
    def expects_perspective(self) -> bool:
        """Whether a moving camera with perspective is an answer that is asked for."""
        return self.camera in ("auto", "pinhole")

    def may_be_normalized(self, cameras: Array, points: Array) -> Any:
        """For one factorization or a batch, whether the aspect is in doubt."""
        middle = np.maximum(abs(cameras[..., 0, 0, 3]), abs(cameras[..., 0, 1, 3]))
        is_open = (middle < NORMALIZED_REACH) & (self.lens.aspect is None and self.camera != "affine")
        if not np.count_nonzero(is_open):
            return is_open
        radius = np.abs(points[..., :16, :2]).max(axis=(-2, -1))
        return is_open & seems_normalized(middle + radius / 2, 2 * radius)

    def check_frames(self, frames: int) -> None:
        if np.ndim(self.lens.focal) and len(self.lens.focal) != frames:
            raise ValueError(f"the lens has {len(self.lens.focal)} focal lengths, but there are {frames} frames")

    def on_frames(self, frames: Array | slice) -> "Request":
        of_frame = None if self.lens_of_frame is None else self.lens_of_frame[frames]
        return self._replace(lens=self.lens.on_frames(frames), lens_of_frame=of_frame)

    def with_global_shutter(self) -> "Request":
        """For frames that do not follow each other in time."""
        return self._replace(lens=replace(self.lens, readout=0.0))

    def unknowns(self, picture: Picture) -> Unknowns:
        return Unknowns.of(self.first_model, self.lens, picture)


def by_frame(tracks: Tracks) -> ByFrame:
    frame, track, xy = tracks.observations()
    if not len(xy):
        raise ValueError("the tracks are empty: no point is seen in any frame")
    extent = float(xy.max()) - float(xy.min())
    if not math.isfinite(extent):
        row = np.isinf(xy).any(axis=1).argmax()
        raise ValueError(
            f"track {tracks.track_ids[track[row]]} is infinite in frame {tracks.frame_ids[frame[row]]}; "
            "coordinates must be finite"
        )
    if extent and not SMALLEST_SPAN < extent < LARGEST_SPAN:
        raise ValueError(f"the tracks span {extent:.3g} units, too far from pixels to compute with; rescale them")
    starts = np.searchsorted(frame, np.arange(len(tracks.frame_ids) + 1))
    return ByFrame(starts, track.astype(np.int32), np.ascontiguousarray(xy, np.float64), len(tracks.track_ids), len(xy))


def picture_around(xy: Array, size: Size | None, focal_guess: float | None = None) -> Picture:
    return picture_of(xy, size or (0, 0), focal_guess or 0.0)
