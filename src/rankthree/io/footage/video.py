"""Video files, through PyAV, as a player shows them."""

import collections
import itertools
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from ..._kernels.runtime.jit import Array
from ...extras import require
from .appearance import Orientation
from .decoding import Decoding, frame_rate, opened, stated_length
from .frames import Footage, Frame, chosen_frames
from .video_pixels import Colors, luma

Timed = tuple[Any, float | None]  # PyAV's frame, or `None` if it is lost; and its time in seconds


def open_video(path: Path, frames: slice | None) -> Footage:
    with opened(path) as (container, stream):
        aspect = float(stream.sample_aspect_ratio or 1)
        count = stream.frames or round(stated_length(container, stream) * frame_rate(stream))
        first = next(filter(None, Decoding(container, stream).pictures()), None)
    if first is None:
        raise ValueError(f"cannot read {path}: it is damaged, or no video")
    matrix = first.side_data.get("DISPLAYMATRIX")
    orientation = Orientation.of_matrix(np.frombuffer(matrix, np.int32).reshape(3, 3)) if matrix else Orientation()
    frames = chosen_frames(frames, lambda: sum(1 for _ in _pictures(path)))
    undecoded: list[int] = []
    aspect = 1 / aspect if orientation.transposes else aspect
    length = len(range(count)[frames])
    return Footage(_frames(path, frames, orientation, undecoded), length, None if aspect == 1 else aspect, undecoded)


def _frames(path: Path, frames: slice, orientation: Orientation, undecoded: list[int]) -> Iterator[Frame]:
    colors = Colors()
    for number, (picture, time) in itertools.islice(enumerate(_pictures(path)), frames.start, frames.stop, frames.step):
        if picture is None:
            undecoded.append(number)
        else:
            yield _as_frame(number, picture, time, orientation, colors)


def _pictures(path: Path) -> Iterator[Timed]:
    with opened(path) as (container, stream):
        decoding = Decoding(container, stream)
        for layout, run in itertools.groupby(decoding.pictures(), _interlaced_layout):
            if layout:
                yield from _deinterlaced(run, *layout)
            else:
                yield from ((picture, picture and picture.time) for picture in run)
        decoding.check_complete(path)


def _interlaced_layout(picture: Any) -> tuple[int, int, str] | None:
    return (picture.width, picture.height, picture.format.name) if picture and picture.interlaced_frame else None


def _deinterlaced(pictures: Iterator[Any], width: int, height: int, pixel_format: str) -> Iterator[Timed]:
    """Each frame at the moment of its first field."""
    av = require("av")
    graph = av.filter.Graph()
    source = graph.add_buffer(width=width, height=height, format=pixel_format, time_base=Fraction(1))
    graph.link_nodes(source, graph.add("bwdif", "mode=send_frame"), graph.add("buffersink")).configure()
    times: collections.deque[float | None] = collections.deque()  # the filter changes them
    for picture in pictures:
        times.append(picture.time)
        graph.push(picture)
        if len(times) > 1:  # it looks one frame ahead
            yield graph.pull(), times.popleft()
    graph.push(None)
    yield graph.pull(), times.popleft()


def _as_frame(number: int, picture: Any, time: float | None, orientation: Orientation, colors: Colors) -> Frame:
    gray = orientation.upright(luma(picture))

    def color() -> Array:
        return orientation.upright(colors.whole(picture))

    def colors_at(xy: Array) -> Array:
        return colors.at(picture, orientation.stored(xy, gray.shape))

    def alpha() -> Array | None:
        has_alpha = any(component.is_alpha for component in picture.format.components)
        return orientation.upright(picture.to_ndarray(format="rgba")[..., 3]) if has_alpha else None

    return Frame(number, number, gray, color, colors_at, alpha, time)
