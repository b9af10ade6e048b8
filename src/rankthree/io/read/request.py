"""What a reader is asked for, and the names under which trackers save each role."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..._kernels.runtime.jit import Array
from ...storage.inputs import check_choice, whole_number

MAX_BYTES = 2**30
MIN_CONFIDENCE = 0.6  # DeepLabCut's own `pcutoff`

SURELY_TRACKS = "xy tracks predtracks trajectories trajs targetpoints"

# For each role, groups of names from the surest to the loosest. Two names of one group are ambiguous.
_NAMES = {
    "frame": [
        "frame frames frameid frameids frameno framenr framenum framenumber frameidx frameindex",
        "slice slicen image imageid view f",
        "t time positiont timestamp",
    ],
    "track": [
        "track trackid trackids trackno trackn tracknr tracknumber trackidx trackindex particle particleid "
        "trajectory trajectoryid",
        "point pointid feature featureid marker markerid bodypart keypoint landmark",
        "id label name",
    ],
    "x": ["x xs positionx posx xpos xposition xcoord xcoordinate xpx xpixel pixelx centroidx", "u"],
    "y": ["y ys positiony posy ypos yposition ycoord ycoordinate ypx ypixel pixely centroidy", "v"],
    "xy": [SURELY_TRACKS, "points m", "w"],
    "visible": ["visible visibles visibility visibilities predvisibility visibs vis", "valid valids"],
    "occluded": ["occluded occlusion occlusions"],
    "confidence": ["confidence conf likelihood probability"],
    "table": [],  # one of several in a file
}
MASKS = "visible", "occluded", "confidence"
EMPTY_ROWS = "missing", "skip"


@dataclass(frozen=True)
class Request:
    path: Path
    layout: str | None
    names: Mapping[str, str]
    visible: Path | None
    min_confidence: float | None
    max_bytes: int
    skip_columns: int | None
    empty_rows: str | None
    text_labels: bool

    def __post_init__(self) -> None:
        if unknown := set(self.names) - set(_NAMES):
            raise ValueError(f"{unknown.pop()!r} is no role of a column or variable; use one of {', '.join(_NAMES)}")
        if self.min_confidence is not None and not np.isfinite(self.min_confidence):
            raise ValueError(f"min_confidence must be a number, not {self.min_confidence}")
        if self.empty_rows is not None:
            check_choice(self.empty_rows, "empty_rows", EMPTY_ROWS)
        if self.skip_columns is not None and whole_number(self.skip_columns, "skip_columns") < 0:
            raise ValueError(f"skip_columns must not be negative, not {self.skip_columns}")

    def check_size(self, size: int, what: str) -> None:
        if size > self.max_bytes:
            raise ValueError(
                f"{what} takes {size:,} bytes, over the limit of {self.max_bytes:,}; raise max_bytes (--max-bytes)"
            )

    def candidates(self, role: str, names: Iterable[str], groups: int | None = None) -> list[str]:
        """Those of `names` that the user gave for `role`, or else those in the surest of its first `groups`."""
        names = list(dict.fromkeys(names))
        if role in self.names:
            wanted = self.names[role]
            alike = [name for name in names if wanted and name.casefold() == wanted.casefold()]
            return [name for name in alike if name == wanted] or alike
        names = [name for name in names if name not in self.names.values()]
        # A score can be on any scale, so it counts only against a threshold that the user chose.
        known = _NAMES[role][:groups] + ["score scores"] * (role == "confidence" and self.min_confidence is not None)
        found = ([name for name in names if plain(name) in group.split()] for group in known)
        return next(filter(None, found), [])

    def find(self, role: str, names: Iterable[str], kind: str, required: bool = False) -> str | None:
        """The one name for `role`. `kind` is "column" or "variable"."""
        names = [name for name in names if name]
        found = self.candidates(role, names)
        if len(found) > 1:
            raise ValueError(f"{' and '.join(map(repr, found))} could each be the {role} {kind}; {hint(role, kind)}")
        if not found and (required or self.names.get(role)):
            wanted = f"{kind} {self.names[role]!r}" if role in self.names else f"{role} {kind}"
            raise ValueError(f"it has no {wanted} among {', '.join(map(repr, names[:40]))}; {hint(role, kind)}")
        return found[0] if found else None

    def check_unnamed_mask(self, name: str, values: Array, is_present: Array, kind: str) -> None:
        """`mask` means seen to some trackers, and hidden to `numpy.ma`. It does not matter if those points are NaN."""
        if not any(np.array_equal(is_present, values == flag) for flag in (0, 1)):
            raise ValueError(
                f"{name!r} may say where points are visible, or occluded; {hint('visible', kind)}, "
                "or as occluded. An empty NAME ignores it"
            )

    def check_confidence(self, has_any: bool) -> None:
        if self.min_confidence is not None and not has_any:
            raise ValueError(f"min_confidence is given, but it has no confidence; {hint('confidence', 'column')}")

    def hide(self, xy: Array, masks: Mapping[str, Array]) -> tuple[Array, int]:
        """The pixels with NaN where the `masks`, by role, rule them out; and how many were only too unsure."""
        self.check_confidence(any(role == "confidence" or not _is_binary(mask) for role, mask in masks.items()))
        unsure = 0
        for role in (role for role in MASKS if role in masks):
            is_present = ~np.isnan(xy[..., 0])
            is_hidden = is_present & ~self._is_seen(role, masks[role], is_present)
            unsure += int(is_hidden.sum()) * (role == "confidence")
            xy = np.where(is_hidden[..., None], np.nan, xy) if is_hidden.any() else xy
        return xy, unsure

    def _is_seen(self, role: str, values: Array, is_present: Array) -> Array:
        least = MIN_CONFIDENCE if self.min_confidence is None else self.min_confidence
        if role == "confidence":
            return ~(values < least)
        is_set, is_clear, is_blank = values == 1, values == 0, np.isnan(values)
        if _is_binary(values):  # a blank is whichever of the two is never written
            if is_set.any() and is_clear.any() and (is_blank & is_present).any():
                raise ValueError(f"the {role} values are 0, 1 and blank, so a blank could be either; fill them in")
            if not (is_set | is_clear).any():
                return np.ones(values.shape, bool)
            return (is_set if is_set.any() else is_blank) == (role == "visible")
        if self.min_confidence is None or values.min() < 0 or values.max() > 1:
            raise ValueError(
                f"the {role} values are scores, not 0 or 1. Threshold them or, if they are probabilities, "
                "give min_confidence (--min-confidence)"
            )
        return (values if role == "visible" else 1 - values) >= least


def _is_binary(values: Array) -> bool:
    return bool(((values == 0) | (values == 1) | np.isnan(values)).all())


def hint(role: str, kind: str) -> str:
    return f"name it with {kind}s={{{role!r}: NAME}} (--{kind} {role}=NAME)"


def plain(name: str) -> str:
    """A name without its case, its unit, its punctuation and its HDF5 group."""
    return re.sub(r"^[^(\[]*/|[(\[].*|[^a-z0-9]", "", name.casefold())
