"""Scenes with known truth, for demonstrations, tests and benchmarks."""

from ..judge.shape import shape_error
from .collection import Photographs, photographs
from .errors import rotation_errors
from .footage import cube_pictures, cube_video
from .orthographic import IMAGE_CENTER as IMAGE_CENTER
from .orthographic import Orbit, Scene, film, knot, orbit, scene
from .pinhole import Shot, loop, shot
from .room import Clip, room_video

__all__ = [
    "Clip",
    "Orbit",
    "Photographs",
    "Scene",
    "Shot",
    "cube_pictures",
    "cube_video",
    "film",
    "knot",
    "loop",
    "orbit",
    "photographs",
    "room_video",
    "rotation_errors",
    "scene",
    "shape_error",
    "shot",
]
