"""What a writer is given."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..._kernels.runtime.jit import Array
from ...scene.model import Model
from ...scene.tracks import Observations, Tracks
from ..footage.frames import Frame
from ..footage.source import open_footage


class Job(NamedTuple):
    bodies: list[Model]  # of the same tracks. Only some formats hold more than one
    name: str  # of the file, less its extension
    tracks: Tracks | None
    footage: Path | None

    @property
    def model(self) -> Model:
        return self.bodies[0]

    def observations(self, model: Model) -> Observations:
        """Those that the model was fitted to, with its own row numbers; none without the tracks."""
        if self.tracks is None:
            return Observations(np.zeros(0, int), np.zeros(0, int), np.zeros((0, 2)))
        return model.fitted_observations(self.tracks)

    def frames(self, rows: Array) -> Iterator[Frame]:
        """For some of the model's rows, which ascend. A frame's label is its name in the footage, or its number."""
        assert self.footage is not None
        coming = enumerate(open_footage(self.footage).frames)
        for row, label in zip(rows, self.model.frame_ids[rows].tolist(), strict=True):
            found = (frame for place, frame in coming if _is_meant(label, frame, place))
            if (frame := next(found, None)) is None:
                raise ValueError(
                    f"{self.footage} has no frame {label!r}, or not in the tracks' order, so it is not this model's "
                    "footage. Frames go by their file names, or by their numbers from 0"
                )
            if (size := self.model.size_at(row)) not in (None, frame.gray.shape[::-1]):
                raise ValueError(f"the pictures of {self.footage} are not of this model's size, {size}")
            yield frame


def _is_meant(label: object, frame: Frame, place: int) -> bool:
    return label == frame.label or (isinstance(frame.label, str) and label == place)
