"""A video's frames in their order, with gaps where one cannot be decoded, and an error if the file is cut short."""

import contextlib
import heapq
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...extras import require

COMPLETE, SPARE_FRAMES = 0.95, 2  # of the length that a container states, which is only an estimate
LEAST_STEP = 0.75  # of a frame's time. A packet that follows sooner holds a frame's second field


@contextlib.contextmanager
def opened(path: Path) -> Iterator[tuple[Any, Any]]:
    """PyAV's container, and its main video stream."""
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


def frame_rate(stream: Any) -> float:
    return float(stream.guessed_rate or 25)


def stated_length(container: Any, stream: Any) -> float:
    """In seconds. FFmpeg shortens an AVI file's to fit what is left of it, but keeps its count of frames."""
    if container.format.name == "avi":
        return float(stream.frames * stream.time_base)
    if _states_each_length(container):
        return float((stream.duration or 0) * stream.time_base)
    return (container.duration or 0) / require("av").time_base


def _states_each_length(container: Any) -> bool:
    """MOV and MP4 do. Others state only that of their longest stream, which may be the sound."""
    return container.format.name.startswith("mov,")


class Decoding:
    """One pass over a video stream. After `pictures`, call `check_complete`."""

    def __init__(self, container: Any, stream: Any) -> None:
        self._container = container
        self._stream = stream
        self._awaited: list[int] = []  # a heap of the times of the packets whose pictures have not come
        self._failures = 0  # of the decoder, that no gap accounts for yet
        self._last_time: int | None = None
        self._count = 0
        self._reached = 0.0  # seconds
        self._ends_within_a_packet = False
        stream.codec_context.thread_type = "AUTO"

    def pictures(self) -> Iterator[Any]:
        """PyAV's frames, and `None` in the place of each that is lost, so that the others keep their numbers."""
        for packet in self._packets():
            for picture in self._decoded(packet):
                gap = self._gap_before(picture)
                self._count += gap + 1
                yield from [None] * gap
                yield picture
        if not self._is_cut():
            yield from [None] * self._gap_at_the_end()

    def check_complete(self, path: Path) -> None:
        if self._is_cut():
            stated, count = stated_length(self._container, self._stream), self._count
            raise ValueError(
                f"cannot read {path}: it breaks off after {count} frames, at {self._reached:.3g} of its "
                f"{stated:.3g} s. To use those, give frames=slice({count}) (--frames :{count})"
            )

    def _is_cut(self) -> bool:
        reached = self._reached + SPARE_FRAMES / frame_rate(self._stream)
        return self._ends_within_a_packet or reached < COMPLETE * stated_length(self._container, self._stream)

    def _packets(self) -> Iterator[Any]:
        """Those of the video. Meanwhile it times all that count towards the stated length."""
        only_video_counts = _states_each_length(self._container)
        for packet in self._container.demux():
            is_video = packet.stream is self._stream
            if packet.size:
                self._ends_within_a_packet = packet.is_corrupt
            if packet.size and (is_video or not only_video_counts):
                start = packet.dts if packet.pts is None else packet.pts
                self._reached = max(self._reached, float(((start or 0) + (packet.duration or 0)) * packet.time_base))
            if is_video:
                yield packet

    def _decoded(self, packet: Any) -> list[Any]:
        if packet.size and packet.pts is not None and not packet.is_discard:
            heapq.heappush(self._awaited, packet.pts)
        if not (packet.size and packet.is_corrupt):
            with contextlib.suppress(require("av").FFmpegError):
                return packet.decode()
        self._failures += 1
        return []

    def _gap_before(self, picture: Any) -> int:
        """An error comes some packets late and out of order, so the times tell which frames it has cost."""
        passed = self._failures if picture.pts is None else 0
        while picture.pts is not None and self._awaited and self._awaited[0] <= picture.pts:
            passed += heapq.heappop(self._awaited) < picture.pts
        gap = passed if self._failures else 0  # whole files too have packets that give no picture
        self._failures = max(self._failures - gap, 0)
        self._last_time = picture.pts
        return gap

    def _gap_at_the_end(self) -> int:
        """PyAV keeps quiet about an error in the last few packets."""
        if self._last_time is None:
            return self._failures
        step = LEAST_STEP / frame_rate(self._stream) / self._stream.time_base
        return sum(time >= self._last_time + step for time in self._awaited)
