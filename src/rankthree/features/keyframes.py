"""The frames that are matched. Their keypoints stay in memory, and their pictures wait in a temporary file."""

import tempfile
import threading
from typing import IO, NamedTuple

import numpy as np

from .._kernels.runtime.jit import Array
from .._kernels.tracking.patches import Pyramid
from .blobs import BlobFinder
from .keypoints import Keypoints, keypoints_of
from .picture import Picture

LEAST_MATCHES = 15  # between two keyframes


class Effort(NamedTuple):
    pixels: int  # to which the picture is scaled
    keypoints: int


class Keyframe(NamedTuple):
    frame: int
    keypoints: Keypoints
    colors: Array  # of the keypoints
    levels: Array  # of its pyramid
    start: int  # of that in the file

    @property
    def side(self) -> int:
        return int(self.levels[0, 1:].max())


class Keyframes(list[Keyframe]):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__()
        self._file = file
        self._find_blobs = BlobFinder()
        self._lock = threading.Lock()

    def add(self, frame: int, picture: Picture, effort: Effort) -> None:
        """Unless it is too bare to be matched."""
        keypoints = keypoints_of(picture, self._find_blobs(picture, effort.pixels), effort.keypoints)
        if len(keypoints.xy) >= LEAST_MATCHES:
            colors = picture.colors(keypoints.xy)
            self.append(Keyframe(frame, keypoints, colors, picture.pyramid.levels, self._file.tell()))
            try:
                self._file.write(picture.pyramid.pixels.data)
            except OSError as error:
                reason = f"{error.strerror}, while storing keyframes. TMPDIR can name another folder"
                raise OSError(error.errno, reason, tempfile.gettempdir()) from None

    def pyramid(self, keyframe: Keyframe) -> Pyramid:
        """Once all have been added. Several threads may ask."""
        start, height, width = keyframe.levels[-1]
        pixels = np.empty(start + height * width, np.uint8)
        with self._lock:
            self._file.seek(keyframe.start)
            self._file.readinto(pixels.data)  # type: ignore[attr-defined]
        return Pyramid(pixels, keyframe.levels)
