"""`Stream`: the camera and the points, one frame at a time."""

import numpy as np
from numpy.typing import ArrayLike

from ...scene.lens import Lens
from ...scene.tracks import as_size
from ...storage.inputs import check_choice
from ..request import Request
from .frames import Frame, Slots, StreamFrame, StreamState, checked, with_unseen, without_pose
from .opening import Opening, Start
from .shutter import Recent
from .windowed import WindowedFollower

CAMERAS = "auto", "pinhole", "tripod", "scaled"
GRACE_FRAMES = 8  # after a break, within which the old model may still be taken up again


class Stream:
    """Follow a live feed's camera, in constant time and memory for each frame.

    World axes and unit are those of the first frame that the start rests on, and last until a break. A stream whose
    frames do not fix the depth and the lens, such as a pan, stays `STARTING`.

    Args:
        camera: `"auto"` gives pinhole cameras if the start shows perspective, and scaled orthographic ones if not.
            `"pinhole"` and `"scaled"` ask for one model, and `"tripod"` is for a camera that only turns.
        intrinsics: What is known of the lens: a `Lens`, or a 3×3 K. The rest is found. It must not zoom.
        size: The picture's (width, height), whose middle is the likely principal point.
        seed: For the random numbers.

    Examples:
        >>> import rankthree as r3
        >>> from rankthree import synthetic
        >>> walk = synthetic.shot("walk", frames=80)
        >>> stream = r3.Stream(size=walk.size)
        >>> for frame in range(80):
        ...     now = stream.update(walk.track[walk.frame == frame], walk.xy[walk.frame == frame])
        >>> now.state.name, now.center.shape, round(now.lens.focal / walk.lens.focal, 1)
        ('TRACKING', (3,), 1.0)
    """

    def __init__(
        self,
        camera: str = "auto",
        intrinsics: Lens | ArrayLike | None = None,
        size: ArrayLike | None = None,
        seed: int | None = 0,
    ) -> None:
        check_choice(camera, "camera", CAMERAS)
        self._request, self._size = Request.of(camera, intrinsics, seed=seed), as_size(size)
        if self._request.lens.zoom or np.ndim(self._request.lens.focal):
            raise ValueError("a stream cannot follow a lens that zooms; use factorize on the whole shot")
        if self._request.lens.readout and self._size is None:
            raise ValueError("a readout needs the picture's size")
        self._number, self._slots = 0, Slots()
        self._recent = Recent(self._size) if self._size and self._request.lens.readout != 0 else None
        self._opening: Opening | None = Opening(self._request, self._size, self._recent)
        self._follower: WindowedFollower | None = None

    def update(self, track_ids: ArrayLike, xy: ArrayLike) -> StreamFrame:
        """Take the next frame.

        Args:
            track_ids: N distinct labels, numbers or text.
            xy: Their pixels, (N, 2). NaN means unseen.

        Returns:
            The frame's pose and points, as far as they are known.

        Raises:
            ValueError: For a wrong shape, a repeated label or an infinite position. The stream stays as it was.
        """
        labels, pixels, seen = checked(track_ids, xy)
        self._number += 1
        frame = Frame(self._number, self._slots.assign(labels, self._number), pixels)
        if self._recent:
            self._recent.add(frame)
        if self._follower and (found := self._follower.follow(frame)):
            self._opening = None
            return with_unseen(found, seen)
        state = StreamState.STARTING if self._opening else StreamState.BROKEN
        self._opening = self._opening or Opening(self._request, self._size, self._recent)
        self._opening.add(frame)
        if self._opening.count > GRACE_FRAMES:
            self._follower = None
        if (start := self._opening.solve()) and (found := self._begin(start, frame)):
            self._opening = None
            return with_unseen(found, seen)
        return without_pose(StreamState.BROKEN if self._opening.has_changing_lens else state, len(seen))

    def _begin(self, start: Start, frame: Frame) -> StreamFrame | None:
        self._follower = WindowedFollower(start, self._recent)
        found = self._follower.follow(frame)
        self._follower = self._follower if found else None
        return found
