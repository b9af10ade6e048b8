"""`Lens`: a camera's intrinsics, any of which may be unknown."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.runtime.jit import Array
from ..storage.inputs import real_array


@dataclass(frozen=True, eq=False)
class Lens:
    """A pinhole camera's intrinsics, with OpenCV's distortion. Pixel centres are at whole numbers.

    As `intrinsics`, what is given is held. What is `None` is estimated if the tracks call for it, and otherwise takes
    its usual value: the middle of the picture, no distortion, square pixels, no zoom. In a result, every field is set.

    Args:
        focal: The focal length in pixel widths, or one for each frame, (F,).
        center: The principal point, (x, y).
        distortion: OpenCV's (k₁, k₂), or its longer (k₁, k₂, p₁, p₂) or (k₁, k₂, p₁, p₂, k₃).
        aspect: A pixel's width over its height, which is fy / fx.
        zoom: Whether the focal length changes during the shot.
        skew: K[0, 1] over the focal length. It is never estimated.

    Examples:
        >>> import rankthree as r3
        >>> r3.Lens(focal=800, center=(320, 240), aspect=1.5).K.tolist()
        [[800.0, 0.0, 320.0], [0.0, 1200.0, 240.0], [0.0, 0.0, 1.0]]
    """

    focal: Any = None
    center: Any = None
    distortion: Any = None
    aspect: float | None = None
    zoom: bool | None = None
    skew: float = 0.0

    def __post_init__(self) -> None:
        checked = {
            "focal": _focal(self.focal),
            "center": _numbers(self.center, "center", (2,), "a pair (x, y)"),
            "distortion": _numbers(self.distortion, "distortion", (2, 4, 5), "(k1, k2) or (k1, k2, p1, p2, k3)"),
            "aspect": None if self.aspect is None else _positive(self.aspect, "aspect"),
            "skew": _numbers([self.skew], "skew", (1,), "a number")[0],
        }
        if self.zoom not in (None, False, True):
            raise ValueError(f"zoom must be True, False or None, not {self.zoom!r}")
        if self.focal is not None and self.zoom is not None and self.zoom != bool(np.ndim(self.focal)):
            raise ValueError("a focal length for each frame goes with zoom=True, and a single one with zoom=False")
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @classmethod
    def from_matrix(cls, K: ArrayLike) -> "Lens":
        """The focal length, centre, aspect and skew of a 3×3 K. The distortion stays unknown."""
        K = real_array(K, "intrinsics").astype(np.float64)
        if K.shape != (3, 3) or not np.isfinite(K).all() or np.tril(K, -1).any() or not (K.diagonal() > 0).all():
            raise ValueError(
                "intrinsics must be a Lens, or a 3×3 matrix [[fx, skew, cx], [0, fy, cy], [0, 0, 1]] with fx, fy > 0"
            )
        (fx, skew, cx), (_, fy, cy), _ = K / K[2, 2]
        return cls(fx, (cx, cy), aspect=fy / fx, skew=skew / fx)

    @property
    def K(self) -> Array:
        """The 3×3 intrinsic matrix, or (F, 3, 3) if the lens zooms."""
        if self.focal is None or self.center is None:
            raise ValueError("K needs the lens's focal length and center")
        K = np.multiply.outer(self.focal, np.array([[1.0, self.skew, 0], [0, self.aspect or 1.0, 0], [0, 0, 0]]))
        K[..., 2] = *self.center, 1.0
        return K

    def on_frames(self, frames: Array | slice) -> "Lens":
        """For some of the frames, if each has its own focal length."""
        return replace(self, focal=self.focal[frames]) if np.ndim(self.focal) else self

    def distort(self, pixels: Array, focal: Array | float) -> Array:
        """Where this lens, at the given `focal` lengths, shows what an ideal one would show at `pixels`, (..., 2)."""
        if not np.any(self.distortion):
            return pixels
        (k1, k2, p1, p2, k3), aspect = (*self.distortion, 0, 0, 0)[:5], self.aspect or 1.0
        y = (pixels[..., 1] - self.center[1]) / (aspect * focal)
        x = (pixels[..., 0] - self.center[0]) / focal - self.skew * y
        squared = x * x + y * y
        factor = 1 + squared * (k1 + squared * (k2 + squared * k3)) + 2 * (p2 * x + p1 * y)
        x, y = focal * (x * factor + p2 * squared), focal * (y * factor + p1 * squared)
        return np.stack([x + self.skew * y, aspect * y], axis=-1) + self.center


def as_lens(intrinsics: Lens | ArrayLike | None) -> Lens:
    if intrinsics is None:
        return UNKNOWN_LENS
    return intrinsics if isinstance(intrinsics, Lens) else Lens.from_matrix(intrinsics)


def _numbers(values: Any, name: str, lengths: Sequence[int], form: str) -> Any:
    if values is None:
        return None
    numbers = real_array(values, name).astype(np.float64).ravel()
    if len(numbers) not in lengths or not np.isfinite(numbers).all():
        raise ValueError(f"{name} must be {form}, and finite, not {values!r}")
    return tuple(numbers.tolist())


def _positive(value: Any, name: str) -> float:
    (number,) = _numbers(value, name, (1,), "a number")
    if number <= 0:
        raise ValueError(f"{name} must be positive, not {number}")
    return number


def _focal(value: Any) -> Array | float | None:
    """In a result, a frame that was not placed has NaN."""
    if not np.ndim(value):
        return None if value is None else _positive(value, "focal")
    focals = real_array(value, "focal").astype(np.float64)
    if focals.ndim != 1 or np.isnan(focals).all() or (focals <= 0).any() or np.isinf(focals).any():
        raise ValueError("focal must be a positive number, or one for each frame")
    return focals


UNKNOWN_LENS = Lens()
