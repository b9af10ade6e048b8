"""Scenes with known truth, for demonstrations, tests and benchmarks."""

from ..judge.shape import rotation_errors, shape_error
from .collection import Photographs, photographs
from .footage import cube_pictures, cube_video
from .kinds import KINDS, kind
from .orthographic import IMAGE_CENTER as IMAGE_CENTER
from .orthographic import Orbit, Scene, film, knot, orbit, scene
from .pinhole import Shot, loop, shot
from .room import Clip, room_video
from .street import street

__all__ = [
    "KINDS",
    "Clip",
    "Orbit",
    "Photographs",
    "Scene",
    "Shot",
    "cube_pictures",
    "cube_video",
    "film",
    "kind",
    "knot",
    "loop",
    "orbit",
    "photographs",
    "room_video",
    "rotation_errors",
    "scene",
    "shape_error",
    "shot",
    "street",
]
