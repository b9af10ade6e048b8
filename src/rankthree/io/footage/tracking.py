"""`track_video`: feature tracks from footage."""

import dataclasses
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...features.finding import find_tracks
from ...features.picture import Picture
from ...scene.report import Progress
from ...scene.tracks import Observations, Tracks, numbered_tracks
from ...storage.inputs import whole_number
from .frames import EightBits, Footage, Frame, Header
from .images import read_headers
from .masks import Masks, as_mask
from .source import open_footage, read_ahead

FEATURES = 800
DECIMALS = 3  # of a position, so that a file of tracks holds it exactly


def track_video(
    path: str | os.PathLike[str],
    *,
    frames: slice | None = None,
    mask: ArrayLike | str | os.PathLike[str] | None = None,
    features: int = FEATURES,
    progress: Progress | None = None,
) -> Tracks:
    """Find the tracks in a video or in photographs. It needs the `video` extra.

    Features are followed where frames are close. They are matched where frames are not, and wherever a place is seen
    again. Only a few pictures are in memory at a time; the keyframes wait in a temporary file.

    Args:
        path: A video file, a TIFF stack, or a folder of images, which may be in any order and of any sizes.
        frames: Which frames to use, counted from 0, as in `slice(100, 400)`.
        mask: Where features may be: a boolean picture, an image file that is black where they may not, or a folder
            with such a file for each frame. Nor are features sought where a picture is transparent.
        features: The most corners to follow at a time. Matches come on top of these.
        progress: Called with the stage's name and the share of that stage that is done.

    Returns:
        Tracks whose frames are labelled by number, or by file name. Each track has the colour of the pixel where it
        starts. They hold the pictures' size and, as far as the footage tells, the times, the pixels' aspect, the
        cameras and a guess at the focal length. A video's frames that cannot be decoded are left out, and listed in
        `undecoded`.

    Raises:
        ValueError: If the footage is damaged, has no texture, or its pictures have nothing in common.

    Examples:
        >>> import rankthree as r3
        >>> from rankthree import synthetic
        >>> _ = synthetic.cube_video("cube.avi", frames=5, turn=3)
        >>> r3.track_video("cube.avi", frames=slice(1, 4), features=100).frame_ids
        array([1, 2, 3])
    """
    if whole_number(features, "features") < 1:
        raise ValueError(f"features must be at least 1, not {features}")
    footage, allowed = open_footage(Path(path), frames), as_mask(mask)
    report: Progress = progress or (lambda *_: None)
    headers: list[Header] = []
    pictures = _pictures(footage, Masks(allowed), headers, report)
    if (first := next(pictures, None)) is None:
        raise ValueError(f"{path} has none of the frames that were asked for")
    found, has_texture = find_tracks(itertools.chain([first], pictures), features, Path(path).is_dir(), report)
    if not len(found.xy) and has_texture:
        raise ValueError(
            f"the pictures of {path} have nothing in common: no two show the same place from near enough. "
            "Each should overlap another by half or more, and be turned from it by under 30°"
        )
    if not len(found.xy):
        raise ValueError(f"no feature of {path} could be followed: it needs two frames or more, with some texture")
    labels, times = np.array([header.label for header in headers]), [header.time for header in headers]
    rows = Observations(found.frame, found.track, found.xy.round(DECIMALS))
    return dataclasses.replace(
        numbered_tracks(labels, np.arange(len(found.colors)), rows),
        colors=found.colors,
        times=None if None in times else np.array(times, float),
        aspect=footage.aspect,
        undecoded=tuple(footage.undecoded),
        mask=allowed,
        **_lens_fields(headers),
    )


def with_footage(tracks: Tracks, path: Path, mask: Path | None) -> Tracks:
    """Another tracker's tracks, with what the footage that they are of tells about its lenses, and with its mask."""
    footage, allowed = open_footage(path), as_mask(mask)
    first = next(footage.frames)
    Masks(allowed).of(first)
    headers = read_headers(path) if path.is_dir() else [first.header]
    if len({(header.size, header.exif) for header in headers}) > 1:
        headers = _headers_of(tracks.frame_ids.tolist(), headers, path)
    fields = _lens_fields(headers if len(headers) == len(tracks.frame_ids) else headers[:1])
    sizes, given = np.broadcast_arrays(fields["size"], fields["size"] if tracks.size is None else tracks.size)
    if len(wrong := np.flatnonzero((sizes != given).any(axis=1))):
        actual, stated = ("{}×{}".format(*each[wrong[0]]) for each in (sizes, given))
        raise ValueError(f"{path} is {actual}, but the tracks are of pictures of {stated}")
    fields = {name: value for name, value in fields.items() if getattr(tracks, name) is None}
    if "size" in fields:
        fields["size"] = np.broadcast_to(sizes, (len(tracks.frame_ids), 2))
    return dataclasses.replace(tracks, aspect=tracks.aspect or footage.aspect, mask=allowed, **fields)


def _pictures(footage: Footage, masks: Masks, headers: list[Header], progress: Progress) -> Iterator[Picture]:
    """Meanwhile each frame's header is added to the list."""
    in_eight_bits = EightBits()

    def prepared(frame: Frame) -> tuple[Header, Picture]:
        mask, alpha = masks.of(frame), frame.alpha()
        if alpha is not None and alpha.min() < 128:
            mask = (alpha >= 128) if mask is None else mask & (alpha >= 128)
        return frame.header, Picture.of(in_eight_bits(frame.gray), mask, frame.colors_at)

    for header, picture in read_ahead(map(prepared, footage.frames)):
        headers.append(header)
        yield picture
        total = max(footage.length, len(headers))
        progress(f"tracking frame {len(headers):,} of {total:,}", len(headers) / total)


def _lens_fields(headers: Sequence[Header]) -> dict[str, Any]:
    """Those of `Tracks`. The focal length is one number if all frames share it."""
    focals = [header.exif.focal for header in headers]
    numbers: dict[tuple[str, ...], int] = {}
    cameras = np.array([numbers.setdefault(header.exif.camera, len(numbers)) for header in headers])
    return {
        "size": np.array([header.size for header in headers]),
        "focal_guess": focals[0] if len(set(focals)) == 1 else np.array(focals, float),
        "camera_of_frame": cameras if len(numbers) > 1 else None,
    }


def _headers_of(labels: list[Any], headers: list[Header], folder: Path) -> list[Header]:
    known: dict[Any, Header] = dict(enumerate(headers)) | {header.label: header for header in headers}
    if missing := [label for label in labels if label not in known]:
        raise ValueError(
            f"{folder} has no frame {missing[0]!r}. Frames go by their file names, or by their numbers from 0"
        )
    return [known[label] for label in labels]
