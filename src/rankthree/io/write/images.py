"""The folders of pictures and masks that a trainer reads, at full size and reduced."""

import itertools
import re
import unicodedata
from pathlib import Path, PurePosixPath

import numpy as np

from ..._kernels.runtime.jit import Array
from ...extras import require

REDUCTIONS = 1, 2, 4, 8
JPEG_QUALITY = 97


def image_name(label: int | str, has_alpha: bool, taken: set[str]) -> str:
    """In ASCII. Its stem, which names its mask too, differs from all that are `taken`, and joins them."""
    original = f"{label:06}" if isinstance(label, int) else label
    letters = "".join(letter for letter in unicodedata.normalize("NFD", original) if not unicodedata.combining(letter))
    suffixes = (".png",) if has_alpha else (".jpg", ".jpeg")
    name = re.sub(r"[^ -~]", "_", letters)
    path = PurePosixPath(name if name.lower().endswith(suffixes) else name + suffixes[0])
    stems = itertools.chain([path.stem], (f"{path.stem}-{number}" for number in itertools.count(2)))
    stem = next(stem for stem in stems if stem.lower() not in taken)
    taken.add(stem.lower())
    return stem + path.suffix


def mask_name(image: str) -> str:
    return PurePosixPath(image).with_suffix(".png").name


def write_image(picture: Array, project: Path, name: str) -> None:
    """From red, green, blue and any alpha."""
    cv2 = require("cv2")
    picture = cv2.cvtColor(picture, cv2.COLOR_RGBA2BGRA if picture.shape[2] == 4 else cv2.COLOR_RGB2BGR)
    for reduction in REDUCTIONS:
        _write(_reduced(picture, reduction), project / _folder("images", reduction) / name)


def write_mask(mask: Array, project: Path, image: str) -> None:
    """From levels of 0 to 255, to black and white."""
    for reduction in REDUCTIONS:
        is_allowed = _reduced(mask, reduction) > 127
        _write(255 * is_allowed.astype(np.uint8), project / _folder("masks", reduction) / mask_name(image))


def _folder(kind: str, reduction: int) -> str:
    return kind if reduction == 1 else f"{kind}_{reduction}"


def _reduced(picture: Array, reduction: int) -> Array:
    cv2, size = require("cv2"), [max(side // reduction, 1) for side in picture.shape[1::-1]]
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)


def _write(picture: Array, path: Path) -> None:
    cv2 = require("cv2")
    options = [] if path.suffix.lower() == ".png" else [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY]
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix, picture, options)[1])
