"""The stages in their order: follow, match, merge."""

import tempfile
from collections.abc import Iterable

import numpy as np

from ..scene.report import Progress
from .following import Following
from .keyframes import Keyframes
from .matched import matched_tracks
from .merging import followed_tracks, merged
from .pairs import find_links
from .picture import Picture, in_footage
from .points import Points

SPOOLED_BYTES = 2**24  # of keyframes, up to which no disk is needed


def find_tracks(
    pictures: Iterable[Picture], most: int, are_photographs: bool, progress: Progress
) -> tuple[Points, bool]:
    """The tracks that are seen twice or more, in the footage's pixels; and whether any picture has texture."""
    with tempfile.SpooledTemporaryFile(SPOOLED_BYTES) as file:
        keyframes, reductions = Keyframes(file), []
        following = Following(most, keyframes, are_photographs)
        for picture in pictures:
            following.add(picture)
            reductions.append(picture.reduction)
        following.finish()
        links = find_links(keyframes, progress)
    progress("joining tracks", 0.0)
    points = followed_tracks(following.sightings, np.vstack(following.tracker.colors))
    extra = following.extra.points(life=float(np.median(np.bincount(points.track, minlength=1))))
    if links:
        points = merged(points, following.sightings, matched_tracks(keyframes, links))
    points = points.followed_by(extra).lasting(2)
    return points._replace(xy=in_footage(points.xy, np.array(reductions)[points.frame, None])), len(keyframes) > 1
