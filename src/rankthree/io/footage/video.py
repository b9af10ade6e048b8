"""Video files, through PyAV."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..._kernels.runtime.jit import Array
from ...extras import require
from .frames import Footage, Frame, chosen_frames, take

COMPLETE, SPARE_FRAMES = 0.95, 2  # of the length that a container states, which is only an estimate


def open_video(path: Path, frames: slice | None) -> Footage:
    with _opened(path) as (container, stream):
        rate, aspect = float(stream.guessed_rate or 25), float(stream.sample_aspect_ratio or 1)
        count = stream.frames or round(_stated_length(container, stream) * rate)
        first = next(container.decode(stream), None)
    if first is None:
        raise ValueError(f"cannot read {path}: it is damaged, or no video")
    frames = chosen_frames(frames, lambda: sum(1 for _ in _decoded(path)))
    pictures = (_as_frame(number, picture) for number, picture in enumerate(_decoded(path)))
    aspect = 1 / aspect if _quarter_turns(first) % 2 else aspect
    return Footage(take(pictures, frames), len(range(count)[frames]), None if aspect == 1 else aspect)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    av = require("av")
    # Before version 19, PyAV raises on a tag that is not UTF-8, unless it is told not to.
    lenient = {"metadata_errors": "replace"} if int(av.__version__.partition(".")[0]) < 19 else {}
    try:  # a playlist or a name that looks like a URL must not reach the network
        with av.open(str(path.resolve()), options={"protocol_whitelist": "file"}, **lenient) as container:
            if (stream := container.streams.best("video")) is None:
                raise ValueError(f"cannot read {path}: it holds no video")
            yield container, stream
    except av.FFmpegError as error:
        raise ValueError(f"cannot read {path}: it is damaged, or no video ({error.strerror})") from None


def _stated_length(container: Any, stream: Any) -> float:
    """In seconds. FFmpeg shortens an AVI file's to fit what is left of it, but keeps its count of frames."""
    if container.format.name == "avi":
        return float(stream.frames * stream.time_base)
    return (container.duration or 0) / require("av").time_base


def _decoded(path: Path) -> Iterator[Any]:
    """The stated length is that of the longest stream, which may be the sound, so every packet is timed."""
    with _opened(path) as (container, stream):
        stream.codec_context.thread_type, reached, count, is_cut = "AUTO", 0.0, 0, False
        for packet in container.demux():
            if packet.size:
                start = packet.dts if packet.pts is None else packet.pts
                reached, is_cut = (
                    max(reached, ((start or 0) + (packet.duration or 0)) * packet.time_base),
                    packet.is_corrupt,
                )
            if packet.stream is stream and not (is_cut and packet.size):
                for picture in packet.decode():
                    yield picture
                    count += 1
        stated, spare = _stated_length(container, stream), SPARE_FRAMES / float(stream.guessed_rate or 25)
        if is_cut or reached + spare < COMPLETE * stated:
            raise ValueError(
                f"cannot read {path}: it breaks off after {count} frames, at {float(reached):.3g} of its "
                f"{stated:.3g} s. To use those, give frames=slice({count}) (--frames :{count})"
            )


def _quarter_turns(picture: Any) -> int:
    return round(picture.rotation / 90)


def _as_frame(number: int, picture: Any) -> Frame:
    is_deep = picture.format.components[0].bits > 8

    def upright(array: Array) -> Array:
        return np.rot90(array, _quarter_turns(picture))

    def color() -> Array:
        return upright(picture.to_ndarray(format="rgb48le" if is_deep else "rgb24"))

    if picture.format.name.startswith("yuv") and picture.format.is_planar and not is_deep:  # the luma, in place
        gray = np.frombuffer(picture.planes[0], np.uint8).reshape(picture.height, -1)[:, : picture.width]
    else:
        gray = picture.to_ndarray(format="gray16le" if is_deep else "gray")
    return Frame(number, upright(gray), color, picture.time)
