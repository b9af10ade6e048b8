"""What a photograph's header says of its lens."""

import contextlib
import math
from typing import Any, NamedTuple

FILM_DIAGONAL = math.hypot(36, 24)  # millimetres
# In the picture's longer side: from a circular fisheye to the longest zoom. Cameras write 0, 1 or 65535 for "unknown".
LEAST_FOCAL, MOST_FOCAL = 0.15, 100.0

_MAKE, _MODEL, _DETAILS = 0x010F, 0x0110, 0x8769
_FOCAL, _FOCAL_ON_FILM, _DIGITAL_ZOOM, _LENS_MODEL = 0x920A, 0xA405, 0xA404, 0xA434
_PIXELS_PER_UNIT, _UNIT, _FULL_WIDTH, _FULL_HEIGHT = 0xA20E, 0xA210, 0xA002, 0xA003
_MILLIMETRES = {2: 25.4, 3: 10.0, 4: 1.0}


class Exif(NamedTuple):
    camera: tuple[str, ...] = ()  # equal for the same camera, lens and zoom
    focal: float | None = None  # in pixels

    @classmethod
    def of(cls, image: Any) -> "Exif":
        """From Pillow's image. Tags that make no sense count as absent."""
        with contextlib.suppress(OSError, ValueError, SyntaxError):
            tags = dict(image.getexif()) | image.getexif().get_ifd(_DETAILS)
            names = [str(tags.get(tag, "")) for tag in (_MAKE, _MODEL, _LENS_MODEL)]
            settings = [_number(tags, _FOCAL), _number(tags, _FOCAL_ON_FILM), max(_number(tags, _DIGITAL_ZOOM), 1)]
            return cls((*names, *(f"{value:.3g}" for value in settings)), _focal(tags, image.size))
        return cls()


def _focal(tags: dict[int, Any], size: tuple[int, int]) -> float | None:
    by_film = _number(tags, _FOCAL_ON_FILM) * math.hypot(*size) / FILM_DIAGONAL
    resized = max(size) / (max(_number(tags, _FULL_WIDTH), _number(tags, _FULL_HEIGHT)) or max(size))
    per_millimetre = _number(tags, _PIXELS_PER_UNIT) / _MILLIMETRES.get(int(_number(tags, _UNIT)), 25.4)
    by_sensor = resized * _number(tags, _FOCAL) * per_millimetre
    return next((focal for focal in (by_film, by_sensor) if LEAST_FOCAL < focal / max(size) < MOST_FOCAL), None)


def _number(tags: dict[int, Any], tag: int) -> float:
    """Or else 0."""
    with contextlib.suppress(TypeError, ValueError, ZeroDivisionError):
        if math.isfinite(value := float(tags.get(tag, 0))):
            return value
    return 0.0
