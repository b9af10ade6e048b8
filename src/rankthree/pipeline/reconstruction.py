"""`Reconstruction`: a model that can be saved, loaded and drawn."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from numpy.typing import ArrayLike

from ..io.write import Output, npz
from ..io.write.figure import figure
from ..scene.model import Model
from ..scene.problem import Rows
from ..scene.tracks import Tracks
from .problem import Problem


class Reconstruction(Model):
    """The points and cameras that explain a set of F frames and P tracks.

    World axes are the first placed camera's: x right, y down, z away. The origin is the centroid of the points, and
    the unit is one pixel of that frame, at the centroid's depth. An `"affine"` model has arbitrary axes, and `None`
    for all that needs a metric.

    Attributes:
        frame_ids: (F,) the frames' labels.
        track_ids: (P,) the tracks' labels.
        model: What was fitted: `"pinhole"`, `"fisheye"`, `"tripod"`, `"scaled"`, `"orthographic"` or
            `"affine"`.
        points: (P, 3), NaN for a track that was not used. For `"tripod"`, unit directions.
        cameras: (F, 3, 4) projection matrices. With perspective they are K[R t], before distortion.
        rotations: (F, 3, 3) world to camera.
        scales: (F,) pixels per world unit at the centroid; NaN where that is behind the camera.
        track_status: (P,) values of `TrackStatus`.
        rms: The reprojection error in pixels, with x and y counted apart, over the observations that were fitted.
        frame_rms: (F,) the same for each frame.
        track_rms: (P,) the same for each track. For one that was dropped, it is over all its observations.
        depth_uncertainty: The relative standard error of the shape.
        colors: (P, 3) red, green and blue from 0 to 255, or `None`.
        point_uncertainty: (P,) each point's standard error along its worst direction, in world units.
        lens: A `Lens` with every field set, or `None` without perspective. Of several, it is that of most frames.
        more_lenses: The others. `lenses` has them all.
        lens_of_frame: (F,) each frame's place in `lenses`, or `None` without perspective.
        focal_uncertainty: The focal length's relative standard error: 0 if it was given, `None` without perspective.
        path_uncertainty: The standard error of the cameras' positions over the path's size, after the best shift, turn
            and change of scale. It is `None` without positions.
        rotation_uncertainty: (F,) the standard error of each rotation in degrees, after the best turn of the world.
        outside: How many observations lay outside the picture, and count as unseen.
        refusal: Why this model cannot be trusted, if it is that of a `DegenerateSceneError`. It has no uncertainties.
        rejected: (N, 2) the frame's and the track's row of each observation that was left out of a used track.
        size: The picture's width and height, or (F, 2), if the tracks had them.
        others: The other rigid bodies and the other pieces of the footage in the tracks, each in words.
            `factorize_all` solves them too.
        times: (F,) the frames' times in seconds, if the tracks had them.
        is_aligned: Whether `aligned` has given it real axes and units, which exports then keep.

    Examples:
        >>> import rankthree as r3
        >>> from rankthree import synthetic
        >>> model = r3.factorize(synthetic.scene(frames=20, points=50).xy)
        >>> model.save("model.npz")
        >>> r3.Reconstruction.load("model.npz").project().shape
        (20, 50, 2)
    """

    _tracks: Tracks | None = None  # that it was fitted to. They are no field, and are neither saved nor pickled

    def save(
        self,
        path: str | os.PathLike[str],
        format: str | None = None,
        *,
        tracks: Tracks | None = None,
        footage: str | os.PathLike[str] | None = None,
    ) -> None:
        """Write the model. A failure leaves an old file whole, and tracks or footage are never replaced.

        Args:
            path: An `.html`, `.png`, `.glb`, `.ply`, `.csv`, `.mp4`, or `.npz`, which holds everything. A `.csv` holds
                the points or, if its name ends in `cameras.csv`, the cameras.
            format: `"colmap"` or `"nerfstudio"`, for which `path` is a folder.
            tracks: The observations, for COLMAP and `.mp4`. A model that comes straight from `factorize` has them.
            footage: The video or the images that were tracked. An `.mp4` is drawn on them, and a folder gets the
                keyframes' pictures.

        Raises:
            ValueError: If the format cannot hold this model.
        """
        Output(Path(path), format).write([self], tracks or self._tracks, Path(footage) if footage else None)

    def problem(self, tracks: Tracks | ArrayLike | None = None) -> Problem:
        """This model as a start for `bundle_adjust`, with the same rows, and the observations that it was fitted to.

        Frames that were not placed and tracks that were not used stay NaN, and rejected observations are left out.
        The others are corrected for any rolling shutter.

        Args:
            tracks: `Tracks`, which are matched by label, or an (F, P, 2) array. A model that comes straight from
                `factorize` has its own.

        Raises:
            ValueError: If the model has no perspective, or its points are only directions.
        """
        if self.lens is None or self.model == "tripod":
            lack = "its points are only directions" if self.lens else "its cameras have no perspective"
            raise ValueError(f"this {self.model} model is no problem for bundle_adjust: {lack}")
        given = self._tracks if tracks is None else tracks
        if given is None:
            raise ValueError("this model does not have its tracks any more, so give them: model.problem(tracks)")
        assert self.rotations is not None and self.centers is not None  # noqa: PT018
        frame, track, xy = seen = self.fitted_observations(given)
        if self.lens.readout:
            seen = seen._replace(xy=xy - self.pixels(frame, track) + self.global_pixels(frame, track))
        rows = Rows.of(self.frame_ids, self.track_ids, seen, size=self.size, colors=self.colors, times=self.times)
        lenses, lens_of_frame = self.fixed_lenses()
        lenses = [replace(lens, readout=0.0) for lens in lenses]
        return Problem(rows.tracks, self.rotations, self.centers, self.points, lenses, lens_of_frame)

    def fitted_to(self, tracks: Tracks | None) -> Self:
        """Remember the tracks, uncopied, for `save`."""
        object.__setattr__(self, "_tracks", tracks)
        return self

    def mirrored(self) -> Self:
        return super().mirrored().fitted_to(self._tracks)

    def aligned(self, centers: ArrayLike | None = None, points: ArrayLike | None = None) -> Self:
        return super().aligned(centers, points).fitted_to(self._tracks)

    def relative_to(self, frame_id: Any) -> Self:
        return super().relative_to(frame_id).fitted_to(self._tracks)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_tracks": None}

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Reconstruction":
        """Read a `.npz` file that `save` wrote."""
        return Reconstruction(**npz.read_fields(path))

    def figure(self, title: str = "Reconstruction") -> Any:
        """The points, the camera's path and the residuals as a Plotly figure, for a notebook."""
        return figure(self, title)
