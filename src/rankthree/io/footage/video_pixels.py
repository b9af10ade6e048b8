"""The grey levels and the colours of PyAV's frames."""

import re
from typing import Any

import numpy as np

from ..._kernels.runtime.jit import Array
from ...extras import require

# The codes of ITU-T H.273, which FFmpeg uses.
_SRGB_CURVE, _HDR_CURVES = 13, (16, 18)
_BT709_PRIMARIES, _BT2020_PRIMARIES = 1, 9
_PLANAR_YUV = re.compile(r"yuv(j?)4\d\dp(\d+le|)")
_PROPERTIES = "colorspace", "color_range", "color_trc", "color_primaries"
SWATCH = 32  # the side of the picture in which single pixels are converted


def luma(picture: Any) -> Array:
    """Of any depth, and in place if it can be."""
    if _PLANAR_YUV.fullmatch(picture.format.name):
        return _plane(picture, 0)
    return picture.to_ndarray(format="gray16le" if _is_deep(picture) else "gray")


class Colors:
    """Red, green and blue in 8 bits, as a player shows them."""

    def __init__(self) -> None:
        reformatter = require("av.video.reformatter").VideoReformatter  # it takes seconds to set one up for HDR
        self._for_pictures, self._for_swatches = reformatter(), reformatter()

    def whole(self, picture: Any) -> Array:
        return _converted(picture, self._for_pictures, threads=0)

    def at(self, picture: Any, xy: Array) -> Array:
        """Of some pixels, (N, 2). Converting all would take longer than tracking does."""
        if not (layout := _PLANAR_YUV.fullmatch(picture.format.name)):
            return self.whole(picture)[xy[:, 1], xy[:, 0]]
        swatch = require("av").VideoFrame(SWATCH, SWATCH, "yuv{}444p{}".format(*layout.groups()))
        for name in _PROPERTIES:
            setattr(swatch, name, getattr(picture, name))
        colors = []
        for x, y in (xy[start : start + SWATCH**2].T for start in range(0, len(xy), SWATCH**2)):
            for number in range(3):
                plane = _plane(picture, number)
                values = plane[y * len(plane) // picture.height, x * plane.shape[1] // picture.width]
                _plane(swatch, number)[:] = np.pad(values, (0, SWATCH**2 - len(x))).reshape(SWATCH, SWATCH)
            colors.append(_converted(swatch, self._for_swatches, threads=1).reshape(-1, 3)[: len(x)])
        return np.vstack(colors)


def _is_deep(picture: Any) -> bool:
    return picture.format.components[0].bits > 8


def _plane(picture: Any, number: int) -> Array:
    plane = picture.planes[number]
    return np.frombuffer(plane, "<u2" if _is_deep(picture) else np.uint8).reshape(plane.height, -1)[:, : plane.width]


def _converted(picture: Any, reformatter: Any, threads: int) -> Array:
    """With 0 threads, FFmpeg takes as many as it likes."""
    # Straight to 8 bits, FFmpeg makes deep video two or three levels too dark.
    layout = "rgb48le" if _is_deep(picture) else "rgb24"
    rgb = reformatter.reformat(picture, format=layout, threads=threads, **_to_srgb(picture)).to_ndarray()
    return require("cv2").convertScaleAbs(rgb, alpha=1 / 257) if _is_deep(picture) else rgb


def _to_srgb(picture: Any) -> dict[str, int]:
    """Ordinary video is left as it is, as players leave it."""
    if picture.color_trc in _HDR_CURVES:
        return {"dst_color_trc": _SRGB_CURVE, "dst_color_primaries": _BT709_PRIMARIES}
    return {"dst_color_primaries": _BT709_PRIMARIES} if picture.color_primaries == _BT2020_PRIMARIES else {}
