"""The used points as a binary PLY cloud."""

from typing import BinaryIO

import numpy as np

from ...scene.model import Model


def write(model: Model, file: BinaryIO, _: str) -> None:
    columns = list(model.points[model.used].T.astype("<f8"))
    properties = [f"double {axis}" for axis in "xyz"]
    if model.colors is not None:
        columns += list(model.colors[model.used].T.astype(np.uint8))
        properties += [f"uchar {color}" for color in ("red", "green", "blue")]
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(columns[0])}"]
    file.write("\n".join([*header, *(f"property {item}" for item in properties), "end_header", ""]).encode("ascii"))
    file.write(np.rec.fromarrays(columns).tobytes())
