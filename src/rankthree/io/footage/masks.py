"""Where features may be: by one picture for all frames, or by a folder with one for each."""

import os
import re
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ..._kernels.runtime.jit import Array
from ...storage.inputs import numeric_array
from .frames import Frame
from .images import image_files, read_image

Mask = Array | Path  # booleans, or a folder


def as_mask(mask: ArrayLike | str | os.PathLike[str] | None) -> Mask | None:
    if mask is None:
        return None
    if isinstance(mask, str | os.PathLike):
        return Path(mask).resolve() if Path(mask).is_dir() else _read_mask(Path(mask))
    if (picture := numeric_array(mask, "mask")).ndim != 2:
        raise ValueError(f"mask must have the shape (height, width), not {picture.shape}")
    return picture != 0


class Masks:
    """A folder's mask has its frame's name, with any extension, or else the frame's number, from 0 or from 1."""

    def __init__(self, mask: Mask | None) -> None:
        self._mask = mask
        files = image_files(mask) if isinstance(mask, Path) else []
        self._by_name = {path.stem: path for path in files}
        numbers = {path: int(digits[-1]) for path in files if (digits := re.findall(r"\d+", path.stem))}
        first = 1 if min(numbers.values(), default=0) == 1 else 0
        is_clear = len(set(numbers.values())) == len(numbers)
        self._by_number = {number - first: path for path, number in numbers.items() if is_clear}
        self._goes_by_name: bool | None = None

    def of(self, frame: Frame) -> Array | None:
        if self._mask is None:
            return None
        mask = _read_mask(self._file_for(frame)) if isinstance(self._mask, Path) else self._mask
        if mask.shape != frame.gray.shape:
            height, width = frame.gray.shape
            raise ValueError(f"the mask is {mask.shape[1]}×{len(mask)}, but frame {frame.label} is {width}×{height}")
        return mask

    def _file_for(self, frame: Frame) -> Path:
        """The first frame settles which way the masks are named, so that a missing one is never filled in."""
        names = [frame.label, Path(frame.label).stem] if isinstance(frame.label, str) else []
        named = next((self._by_name[name] for name in names if name in self._by_name), None)
        if self._goes_by_name is None:
            self._goes_by_name = named is not None
        if path := named if self._goes_by_name else self._by_number.get(frame.number):
            return path
        raise ValueError(
            f"{self._mask} has no mask for frame {frame.label}. Give each its picture's name, or its frame's number"
        )


def _read_mask(path: Path) -> Array:
    levels = np.atleast_3d(read_image(path)).max(axis=2)
    return levels > levels.max() / 2  # a JPEG's black is not quite 0
