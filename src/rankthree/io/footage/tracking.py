"""`track_video`: feature tracks from footage."""

import dataclasses
import functools
import os
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ..._kernels.runtime.jit import Array
from ..._kernels.tracking.align import SIDE
from ...extras import require
from ...scene.report import Progress
from ...scene.tracks import Observations, Tracks
from ...storage.inputs import numeric_array, whole_number
from .frames import EightBits, Frame
from .images import read_image
from .source import open_footage, read_ahead
from .tracker import Picture, Tracker

FEATURES = 800


def track_video(
    path: str | os.PathLike[str],
    *,
    frames: slice | None = None,
    mask: ArrayLike | str | os.PathLike[str] | None = None,
    features: int = FEATURES,
    progress: Progress | None = None,
) -> Tracks:
    """Track corners through a video, each held to its first appearance. It needs the `video` extra.

    Only a few pictures are in memory at a time.

    Args:
        path: A video file, a TIFF stack, or a folder of images, which are taken in the order of their numbers.
        frames: Which frames to use, counted from 0, as in `slice(100, 400)`.
        mask: Where features may be: a boolean picture, or an image file that is black where they may not.
        features: The most corners to follow at a time.
        progress: Called after each frame with the stage's name and the share that is done.

    Returns:
        Tracks whose frames are labelled by number, or by file name. Each track has the colour of the pixel where it
        starts. They hold the picture's size and, as far as the footage tells, the times, the pixels' aspect and a
        guess at the focal length. A video's frames that cannot be decoded are left out, and listed in `undecoded`.

    Raises:
        ValueError: If the footage is damaged, its frames differ in size, or nothing in it can be followed.

    Examples:
        >>> import rankthree as r3
        >>> from rankthree import synthetic
        >>> _ = synthetic.cube_video("cube.avi", frames=5, turn=3)
        >>> r3.track_video("cube.avi", frames=slice(1, 4), features=100).frame_ids
        array([1, 2, 3])
    """
    if whole_number(features, "features") < 1:
        raise ValueError(f"features must be at least 1, not {features}")
    footage = open_footage(Path(path), frames)
    mask = None if mask is None else _as_mask(mask)
    allowed = None if mask is None else _whole_patches(mask)
    tracker, labels, times, shape = Tracker(features, allowed), [], [], None
    for frame, picture in read_ahead(map(functools.partial(_prepared, EightBits()), footage.frames)):
        shape, (height, width) = shape or frame.gray.shape, frame.gray.shape
        if (height, width) != shape:
            raise ValueError(f"frame {frame.label} of {path} is {width}×{height}, unlike those before it")
        _check_mask(mask, shape, path)
        tracker.update(picture)
        labels.append(frame.label)
        times.append(frame.time)
        if progress:
            total = max(footage.length, len(labels))
            progress(f"tracking frame {len(labels):,} of {total:,}", len(labels) / total)
    if shape is None:
        raise ValueError(f"{path} has none of the frames that were asked for")
    tracker.finish()
    observations, lasting = _lasting(tracker)
    if not lasting.any():
        raise ValueError(f"no feature of {path} could be followed: it needs two frames or more, with some texture")
    return Tracks(
        np.array(labels),
        np.arange(lasting.sum()),
        observations,
        colors=np.concatenate(tracker.colors)[lasting],
        size=(shape[1], shape[0]),
        times=None if None in times else np.array(times, float),
        aspect=footage.aspect,
        focal_guess=footage.focal_guess,
        undecoded=tuple(footage.undecoded),
        mask=mask,
    )


def with_footage(tracks: Tracks, path: Path, mask: Path | None) -> Tracks:
    """Another tracker's tracks, with the size and the aspect of the footage that they are of, and its mask."""
    footage = open_footage(path)
    height, width = shape = next(footage.frames).gray.shape
    if (size := tracks.size) and size != (width, height):
        raise ValueError(f"{path} is {width}×{height}, but the tracks are of pictures of {size[0]}×{size[1]}")
    allowed = None if mask is None else _as_mask(mask)
    _check_mask(allowed, shape, path)
    return dataclasses.replace(tracks, size=(width, height), aspect=tracks.aspect or footage.aspect, mask=allowed)


def _prepared(in_eight_bits: EightBits, frame: Frame) -> tuple[Frame, Picture]:
    return frame, Picture.of(in_eight_bits(frame.gray), frame.color)


def _as_mask(mask: ArrayLike | str | os.PathLike[str]) -> Array:
    if isinstance(mask, str | os.PathLike):
        levels = np.atleast_3d(read_image(Path(mask))).max(axis=2)
        mask = levels > levels.max() / 2  # a JPEG's black is not quite 0
    if (picture := numeric_array(mask, "mask")).ndim != 2:
        raise ValueError(f"mask must have the shape (height, width), not {picture.shape}")
    return picture != 0


def _check_mask(mask: Array | None, shape: tuple[int, ...], path: str | os.PathLike[str]) -> None:
    if mask is not None and mask.shape != shape:
        raise ValueError(f"the mask is {mask.shape[1]}×{len(mask)}, but {path} is {shape[1]}×{shape[0]}")


def _whole_patches(mask: Array) -> Array:
    """Where a whole patch lies within the mask."""
    return require("cv2").erode(mask.astype(np.uint8), np.ones((SIDE + 1, SIDE + 1), np.uint8)) > 0


def _lasting(tracker: Tracker) -> tuple[Observations, Array]:
    """The observations of the features that were seen twice or more, and which those are."""
    track, xy = map(np.concatenate, zip(*tracker.sightings, strict=True))
    frame = np.arange(len(tracker.sightings)).repeat([len(sighting.ids) for sighting in tracker.sightings])
    lasting, order = np.bincount(track) >= 2, np.lexsort((track, frame))
    rows = order[lasting[track[order]]]
    return Observations(frame[rows], (lasting.cumsum() - 1)[track[rows]], xy[rows].astype(np.float32)), lasting
