"""What the caller asked for, checked, and the tracks as the refinement reads them."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.affine.outliers import rounding_variance
from .._kernels.bundle.packets import ByFrame
from .._kernels.runtime.jit import Array
from .._kernels.runtime.memory import frozen
from ..scene.lens import Lens, as_lens
from ..scene.tracks import Size, Tracks
from ..scene.unknowns import Picture, Unknowns
from ..storage.inputs import check_choice

CAMERAS = "auto", "pinhole", "tripod", "scaled", "orthographic", "affine"
WITHOUT_PERSPECTIVE = CAMERAS[3:]
# A short clip's time grows with its tracks times the square of its frames, so both are bounded.
SHORT_FRAMES, SHORT_TRACKS = range(6, 65), range(16, 513)
NORMALIZED_REACH = 1.25


class Request(NamedTuple):
    camera: str
    lens: Lens
    robust: bool
    seed: int | None
    may_be_short: bool = True  # false once `short_clips` has passed the clip on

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
        return "scaled" if self.camera in ("auto", "pinhole") else self.camera

    @property
    def allows_factorization(self) -> bool:
        """Whether Tomasi–Kanade's answer could be the one that is asked for."""
        return self.camera not in ("pinhole", "tripod") and self.lens.aspect in (None, 1.0) and not self.lens.skew

    def allows_short_route(self, frames: int, tracks: int) -> bool:
        """Whether `short_clips` could give the answer that is asked for."""
        is_plain = (
            self.camera in ("auto", "pinhole") and self.robust and not (self.lens.zoom or np.ndim(self.lens.focal))
        )
        return is_plain and self.may_be_short and frames in SHORT_FRAMES and tracks in SHORT_TRACKS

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
        return self._replace(lens=self.lens.on_frames(frames))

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
    if extent and not 1e-9 < extent < 1e30:
        raise ValueError(f"the tracks span {extent:.3g} units, too far from pixels to compute with; rescale them")
    starts = np.searchsorted(frame, np.arange(len(tracks.frame_ids) + 1))
    return ByFrame(starts, frozen(track, np.int32), frozen(xy), len(tracks.track_ids), len(xy))


def picture_of(xy: Array, size: Size | None) -> Picture:
    """From observations, (N, 2). One wild value must not set the scale."""
    some = xy[:: len(xy) // 2_000 + 1]
    ranks = [len(some) // 100, len(some) - 1 - len(some) // 100]
    low, high = np.partition(some, ranks, axis=0)[ranks]
    largest, extent = float(max(-low.min(), high.max())), float((high - low).max())
    rounding = rounding_variance(largest)
    if size is not None and (not seems_normalized(largest, extent) or max(size) <= 2):
        return Picture(((size[0] - 1) / 2, (size[1] - 1) / 2), float(max(size)), True, False, rounding)
    x, y = (low + high) / 2
    return Picture((x, y), extent or 1.0, False, bool(seems_normalized(largest, extent)), rounding)


def seems_normalized(largest: Array | float, extent: Array | float) -> Array | bool:
    """Whether coordinates look like shares of the picture's width and height, from 0 or −1 to 1."""
    return (largest < NORMALIZED_REACH) & (extent > 0.05)
