"""The used points as a binary PLY cloud."""

from typing import BinaryIO

import numpy as np

from .job import Job


def write(job: Job, file: BinaryIO) -> None:
    """Coordinates are floats, since PCL does not load doubles."""
    model = job.model
    columns = list(model.points[model.used].T.astype("<f4"))
    properties = [f"float {axis}" for axis in "xyz"]
    if model.colors is not None:
        columns += list(model.colors[model.used].T.astype(np.uint8))
        properties += [f"uchar {color}" for color in ("red", "green", "blue")]
    header = ["ply", "format binary_little_endian 1.0"]
    if model.refusal:
        header.append("comment refused: this model cannot be trusted")
    header.append(f"element vertex {len(columns[0])}")
    file.write("\n".join([*header, *(f"property {item}" for item in properties), "end_header", ""]).encode("ascii"))
    file.write(np.rec.fromarrays(columns).tobytes())
