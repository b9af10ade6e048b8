"""What a writer is given."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..._kernels.runtime.jit import Array
from ...scene.model import Model
from ...scene.tracks import Observations, Tracks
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

    def pictures(self, frames: Array) -> Iterator[Array]:
        """Red, green and blue, for each of some of the model's frames, which ascend."""
        assert self.footage is not None
        coming = open_footage(self.footage).frames
        for label in self.model.frame_ids[frames].tolist():
            if (frame := next((frame for frame in coming if frame.label == label), None)) is None:
                raise ValueError(f"{self.footage} has no frame {label!r}, so it is not this model's footage")
            if self.model.size not in (None, frame.gray.shape[::-1]):
                raise ValueError(f"the pictures of {self.footage} are not of this model's size, {self.model.size}")
            yield np.ascontiguousarray(frame.color())
