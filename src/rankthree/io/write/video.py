"""Pictures as an MP4 file that any player opens."""

import contextlib
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

from ..._kernels.runtime.jit import Array
from ...extras import require

TICK = Fraction(1, 90_000)  # of a second


def write_video(
    file: BinaryIO, pictures: Iterable[Array], times: Array, aspect: float = 1.0, comment: str = ""
) -> None:
    """From red, green and blue. H.264 needs even sides, so an odd last row or column is left out."""
    av, rate = require("av"), (len(times) - 1) / (times[-1] - times[0]) if len(times) > 1 else 25
    # By name: through a Python file, PyAV hides why a write failed, and prints tracebacks.
    with av.open(f"file:{file.name}", "w", "mp4") as container:
        container.metadata["comment"] = comment
        stream = container.add_stream(
            "h264", Fraction(rate).limit_denominator(1001), {"crf": "17", "preset": "veryfast"}
        )
        context = stream.codec_context
        context.time_base, context.sample_aspect_ratio = TICK, Fraction(aspect).limit_denominator(1000)
        for picture, time in zip(pictures, times - times[0], strict=True):
            frame = av.VideoFrame.from_ndarray(picture[: len(picture) & -2, : picture.shape[1] & -2].copy(), "rgb24")
            if not context.is_open:
                context.width, context.height = frame.width, frame.height
            frame.pts, frame.time_base = round(time / TICK), TICK
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def is_ours(path: Path, comment: str) -> bool:
    """Whether `write_video` wrote it with that `comment`."""
    av = require("av")
    with contextlib.suppress(av.FFmpegError), path.open("rb") as file, av.open(file, format="mp4") as container:
        return container.metadata.get("comment") == comment
    return False
