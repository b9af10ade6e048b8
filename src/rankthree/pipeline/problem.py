"""`Problem`: the start of a bundle adjustment, which can be read and saved."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from ..io import problems
from ..io.read import DAMAGE
from ..scene.problem import ProblemData


@dataclass(frozen=True, eq=False, repr=False)
class Problem(ProblemData):
    """Observations of P points in F frames, and the cameras, points and lenses that `bundle_adjust` starts from.

    A frame or a point that is wholly NaN is absent: it must have no observations, and stays NaN. The poses and the
    points are copied, and read-only. `dataclasses.replace` gives a problem with other values.

    Args:
        tracks: `Tracks`, or an (F, P, 2) array with NaN where a point is unseen. Or a tuple `(frame, track, xy)` of
            row numbers, (N,), and pixels, (N, 2), in any order, in which a frame may see a point twice.
            The field is always a `Tracks`.
        rotations: (F, 3, 3) world to camera, whose x is to the right, y downwards and z forwards.
        centers: (F, 3) the cameras' positions.
        points: (P, 3).
        lenses: A `Lens` with a focal length and a center, or several. One that zooms becomes a lens for each frame.
            The field is always a tuple.
        lens_of_frame: (F,) each frame's place in `lenses`. It is not needed for one lens, or for one each.

    Raises:
        ValueError: If shapes do not match, an index is out of range, a matrix is no rotation, a value is infinite,
            or something that is observed is NaN.

    Examples:
        >>> import rankthree as r3
        >>> from rankthree import synthetic
        >>> shot = synthetic.shot("orbit", frames=10, in_view=50, life=1e9)
        >>> problem = r3.Problem(shot.tracks, shot.rotations, shot.centers, shot.points, shot.lens)
        >>> problem
        Problem(10 frames, 50 points, 500 observations, 1 lens)
        >>> problem.save("orbit.txt")
        >>> round(r3.Problem.read("orbit.txt").rms, 1)
        0.5
    """

    _origin: problems.Origin | None = field(default=None, kw_only=True)

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "Problem":
        """Read a file of Bundle Adjustment in the Large, or a COLMAP model.

        Args:
            path: A BAL file, which may be compressed as `.bz2`, `.gz` or `.xz`. Or the folder of a COLMAP model or
                project. A model in text needs pycolmap. Its images, points and cameras come in the order of their
                ids, and the tracks are labelled with the images' names and the points' ids.

        Raises:
            ValueError: If it is damaged, or has a rig or a camera model that rankthree lacks.
        """
        try:
            start, origin = problems.read(Path(path))
            values = start.rotations, start.centers, start.points, start.lenses, start.lens_of_frame
            return cls(origin.rows.tracks, *values, _rows=origin.rows, _origin=origin)
        except DAMAGE as error:
            raise ValueError(f"cannot read {path}: {error}") from None

    def save(self, path: str | os.PathLike[str], format: str | None = None) -> None:
        """Write the problem. A failure leaves an old file whole, and other kinds of file are never replaced.

        A problem that was read from a COLMAP model keeps its names, ids, colours, keypoints and camera models.

        Args:
            path: A file for BAL, which is compressed if its name says so, or a folder for a binary COLMAP model.
            format: `"bal"` or `"colmap"`. By default it is BAL for `.txt`, `.bal` and compressed files; else the
                format that the problem was read from; else COLMAP.

        Raises:
            ValueError: If the format cannot hold a lens.
        """
        problems.write(self, Path(path), format, self._origin)
