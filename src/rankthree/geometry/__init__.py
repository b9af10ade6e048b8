"""Transforms, the pinhole camera, lines and vanishing points. Leading axes are batch axes throughout."""

from .camera import Camera
from .homography import Homography, fit_homography
from .lines import Line, fit_line
from .perspective import PerspectiveCheck, check_perspective
from .resection import Resection, resect
from .transforms import compose, from_homogeneous, reflection, rotation, scaling, to_homogeneous, translation
from .triangulation import Triangulation, triangulate
from .vanishing import Horizon, VanishingPoint, horizon, vanishing_point

__all__ = [
    "Camera",
    "Homography",
    "Horizon",
    "Line",
    "PerspectiveCheck",
    "Resection",
    "Triangulation",
    "VanishingPoint",
    "check_perspective",
    "compose",
    "fit_homography",
    "fit_line",
    "from_homogeneous",
    "horizon",
    "reflection",
    "resect",
    "rotation",
    "scaling",
    "to_homogeneous",
    "translation",
    "triangulate",
    "vanishing_point",
]
