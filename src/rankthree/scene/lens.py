"""`Lens`: a camera's intrinsics, any of which may be unknown."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.runtime.jit import Array
from .._kernels.runtime.memory import frozen
from .._kernels.runtime.parallel import count_blocks
from ..camera import fields
from ..camera.cameras import Cameras
from ..camera.lenses import LENS_MODELS, MODEL_NAMES
from ..camera.rays import POINTS_PER_BLOCK, WORK_PER_POINT, to_pixels, to_rays
from ..storage.inputs import check_choice, real_array

LONGEST_READOUT = 1.0


@dataclass(frozen=True, eq=False)
class Lens:
    """A camera's intrinsics, with OpenCV's distortion. Pixel centres are at whole numbers.

    As `intrinsics`, what is given is held. What is `None` is estimated if the tracks call for it, and otherwise takes
    its usual value: the middle of the picture, no distortion, square pixels, no zoom, a global shutter.
    In a result, every field is set.

    Args:
        focal: The focal length in pixel widths, or one for each frame, (F,).
        center: The principal point, (x, y).
        distortion: OpenCV's (k₁, k₂, p₁, p₂, k₃) or, for a fisheye, its (k₁, k₂, k₃, k₄). The first one, two or
            four will do.
        aspect: A pixel's width over its height, which is fy / fx.
        zoom: Whether the focal length changes during the shot.
        skew: K[0, 1] over the focal length. It is never estimated.
        model: `"pinhole"` or `"fisheye"`. With `None` it is chosen, or is a pinhole if the distortion is given.
        readout: The time that a rolling shutter takes from the first row to the last, as a share of the time between
            frames. A pose is that of the middle row. A sensor's rows run along its longer side, so in an upright
            picture they are the columns. It is negative for a camera that is held upside down.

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
    model: str | None = None
    readout: float | None = None

    def __post_init__(self) -> None:
        if self.model is not None:
            check_choice(self.model, "model", tuple(MODEL_NAMES))
        model = LENS_MODELS[self.code]
        form = f"the first {' or '.join(map(str, model.lengths))} of ({', '.join(model.coefficients)})"
        checked = {
            "focal": _focal(self.focal),
            "center": _numbers(self.center, "center", (2,), "a pair (x, y)"),
            "distortion": _numbers(self.distortion, "distortion", model.lengths, form),
            "aspect": None if self.aspect is None else _positive(self.aspect, "aspect"),
            "skew": _numbers([self.skew], "skew", (1,), "a number")[0],
        }
        if self.readout is not None:
            checked["readout"] = _numbers([self.readout], "readout", (1,), "a number")[0]
            if abs(checked["readout"]) > LONGEST_READOUT:
                raise ValueError(f"readout is a share of the time between frames, from -1 to 1, not {self.readout}")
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

    @property
    def coefficients(self) -> tuple[str, ...]:
        """The names of the numbers in `distortion`."""
        return LENS_MODELS[self.code].coefficients[: len(self.distortion or ())]

    def project(self, rays: ArrayLike) -> Array:
        """The pixels, (..., 2), of directions in the camera's axes, (..., 3). NaN for one that points backwards.

        Examples:
            >>> import rankthree as r3
            >>> r3.Lens(500, (320, 240), model="fisheye").project([1, 0, 1]).round(1).tolist()
            [712.7, 240.0]
        """
        return self._mapped(to_pixels, rays, "rays", 3, 2)

    def unproject(self, pixels: ArrayLike) -> Array:
        """The unit directions, (..., 3), that the lens shows at `pixels`, (..., 2). NaN where it shows none.

        Examples:
            >>> import rankthree as r3
            >>> r3.Lens(400, (320, 240)).unproject([620, 240]).round(6).tolist()
            [0.6, 0.0, 0.8]
        """
        return self._mapped(to_rays, pixels, "pixels", 2, 3)

    def _mapped(self, kernel: Callable[..., None], values: ArrayLike, name: str, before: int, after: int) -> Array:
        if self.focal is None or self.center is None or isinstance(self.focal, np.ndarray):
            raise ValueError(f"mapping {name} needs the lens's center and a single focal length")
        array = real_array(values, name)
        if array.shape[-1:] != (before,):
            raise ValueError(f"{name} must have shape (..., {before}), not {array.shape}")
        rows = frozen(array).reshape(-1, before)
        out, blocks = np.empty((len(rows), after)), count_blocks(len(rows), POINTS_PER_BLOCK)
        kernel(blocks, known_cameras(self)[0], rows, out, work=WORK_PER_POINT * len(rows), types_key=())
        return out.reshape(*array.shape[:-1], after)

    @property
    def code(self) -> int:
        """Its model's place in the list of them."""
        return MODEL_NAMES.index(self.model) if self.model else 0

    def as_fields(self, focal: float, center: Sequence[float]) -> Array:
        """A camera's fields before its pose, at that focal length and centre. What is unknown has its usual value."""
        row = np.zeros(fields.POSE)
        row[fields.LENS_MODEL] = self.code
        row[fields.PERSPECTIVE] = 1 / focal
        row[fields.CENTER] = center
        row[fields.ASPECT] = self.aspect or 1.0
        row[fields.SKEW] = self.skew
        row[list(fields.COEFFICIENTS[: len(self.coefficients)])] = self.distortion or ()
        return row

    @classmethod
    def from_fields(cls, row: Array, focal: Array | float, coefficients: int, readout: float = 0.0) -> "Lens":
        """The inverse of `as_fields`, with so many `coefficients` of distortion."""
        distortion = row[list(fields.COEFFICIENTS[:coefficients])]
        model = MODEL_NAMES[int(row[fields.LENS_MODEL])]
        zoom = bool(np.ndim(focal))
        return cls(focal, row[fields.CENTER], distortion, row[fields.ASPECT], zoom, row[fields.SKEW], model, readout)

    def distort(self, pixels: Array, focal: Array | float) -> Array:
        """Where this lens, at the given `focal` lengths, shows what an ideal one would show at `pixels`, (..., 2)."""
        if not (self.code or np.any(self.distortion)):
            return pixels
        y = (pixels[..., 1] - self.center[1]) / (self.aspect or 1.0)
        x = pixels[..., 0] - self.center[0] - self.skew * y
        rays = np.stack(np.broadcast_arrays(x, y, focal), axis=-1)
        return replace(self, focal=1.0, center=(0, 0), zoom=None).project(rays) * rays[..., 2:] + self.center


@functools.lru_cache(64)
def known_cameras(lens: Lens) -> Array:
    """A camera at the identity for each of the lens's focal lengths. They are shared, so they must not be changed."""
    if lens.focal is None or lens.center is None:
        raise ValueError("the lens must have a focal length and a center")
    table = Cameras.unplaced(np.size(lens.focal), lens.as_fields(1.0, lens.center)).table
    table[:, fields.PERSPECTIVE] = 1 / lens.focal
    return table


def as_lens(intrinsics: Lens | ArrayLike | None) -> Lens:
    if intrinsics is None:
        return UNKNOWN_LENS
    return intrinsics if isinstance(intrinsics, Lens) else Lens.from_matrix(intrinsics)


def _numbers(values: Any, name: str, lengths: Sequence[int], form: str) -> Any:
    if values is None:
        return None
    numbers = tuple(map(float, real_array(values, name).ravel().tolist()))
    if len(numbers) not in lengths or not all(map(math.isfinite, numbers)):
        raise ValueError(f"{name} must be {form}, and finite, not {values!r}")
    return numbers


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
