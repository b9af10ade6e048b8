"""COLMAP's camera models, to and from `Lens`."""

from collections.abc import Iterable
from typing import NamedTuple

from ...camera.lenses import LENS_MODELS
from ...scene.lens import Lens
from ...scene.tracks import Size

HALF_PIXEL = 0.5  # COLMAP's first pixel has its centre there, and ours at 0

# For each of our lens models, OpenCV's coefficients in their order, and the fewest of them that a `Lens` has.
COEFFICIENTS = {model.name: model.coefficients for model in LENS_MODELS}
_LEAST_COEFFICIENTS = {"fisheye": 4}


class CameraModel(NamedTuple):
    """Its numbers are the focal lengths, the principal point, and the coefficients of distortion."""

    name: str
    numbers: int
    focals: int = 0
    lens_model: str = ""  # ours, if we have it

    @property
    def coefficients(self) -> tuple[str, ...]:
        """Those that our lens has too."""
        return COEFFICIENTS[self.lens_model][: self.numbers - self.focals - 2]

    @property
    def further_numbers(self) -> int:
        """How many coefficients follow, which our lens lacks."""
        return self.numbers - self.focals - 2 - len(self.coefficients)

    def holds(self, lens: Lens) -> bool:
        if self.lens_model != (lens.model or "pinhole") or lens.skew:
            return False
        has_square_pixels = lens.aspect in (None, 1)
        return (has_square_pixels or self.focals == 2) and not any((lens.distortion or ())[len(self.coefficients) :])


MODELS = (  # by COLMAP's number for each
    CameraModel("SIMPLE_PINHOLE", 3, 1, "pinhole"),
    CameraModel("PINHOLE", 4, 2, "pinhole"),
    CameraModel("SIMPLE_RADIAL", 4, 1, "pinhole"),
    CameraModel("RADIAL", 5, 1, "pinhole"),
    CameraModel("OPENCV", 8, 2, "pinhole"),
    CameraModel("OPENCV_FISHEYE", 8, 2, "fisheye"),
    CameraModel("FULL_OPENCV", 12, 2, "pinhole"),
    CameraModel("FOV", 5),
    CameraModel("SIMPLE_RADIAL_FISHEYE", 4, 1, "fisheye"),
    CameraModel("RADIAL_FISHEYE", 5, 1, "fisheye"),
    CameraModel("THIN_PRISM_FISHEYE", 12),
    CameraModel("RAD_TAN_THIN_PRISM_FISHEYE", 16),
    CameraModel("SIMPLE_DIVISION", 4),
    CameraModel("DIVISION", 5),
    CameraModel("SIMPLE_FISHEYE", 3, 1, "fisheye"),
    CameraModel("FISHEYE", 4, 2, "fisheye"),
    CameraModel("EUCM", 6),
    CameraModel("EQUIRECTANGULAR", 2),
)
_OURS = [model for model in MODELS if model.lens_model]


class Camera(NamedTuple):
    model: CameraModel
    size: Size
    numbers: tuple[float, ...]

    @classmethod
    def of(cls, lens: Lens, size: Size, models: Iterable[CameraModel]) -> "Camera":
        """In the first of the `models` that holds the lens."""
        model = next((model for model in models if model.holds(lens)), None)
        if model is None:
            raise ValueError(f"COLMAP has no camera for a {'lens with skew' if lens.skew else f'{lens.model} lens'}")
        focals = (lens.focal, lens.focal * (lens.aspect or 1.0))[: model.focals]
        center = lens.center[0] + HALF_PIXEL, lens.center[1] + HALF_PIXEL
        padded = *focals, *center, *(lens.distortion or ()), *[0.0] * model.numbers
        return cls(model, size, padded[: model.numbers])

    def lens(self) -> Lens:
        model = self.model
        if not model.lens_model:
            raise ValueError(f"rankthree has no lens like COLMAP's {model.name}")
        focals = self.numbers[: model.focals]
        x, y, *distortion = self.numbers[model.focals :]
        if any(distortion[len(model.coefficients) :]):
            raise ValueError(f"rankthree has no lens like COLMAP's {model.name}, unless its k4, k5 and k6 are zero")
        if not min(focals) > 0:
            raise ValueError(f"a camera's focal length is {min(focals)}, but must be positive")
        distortion = distortion[: len(model.coefficients)]
        distortion += [0.0] * (_LEAST_COEFFICIENTS.get(model.lens_model, 0) - len(distortion))
        center = x - HALF_PIXEL, y - HALF_PIXEL
        return Lens(focals[0], center, distortion or None, focals[-1] / focals[0], model=model.lens_model)


def models_for(lens: Lens) -> list[CameraModel]:
    """Those that have all of the lens's coefficients, even if they are zero. The simplest is first."""
    fitting = (model for model in _OURS if set(lens.coefficients) <= set(model.coefficients))
    return sorted(fitting, key=lambda model: model.numbers)
