"""The kinds of scene that people bring, most of which break an assumption of the plain model."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._kernels.runtime.jit import Array
from ..scene.lens import Lens
from ..storage.inputs import check_choice
from .collection import photographs
from .orthographic import about
from .pinhole import Shot, shot

Random = np.random.Generator


def _filmed(motions: str, frames: int, rng: Random, **options: float | bool | Array | tuple[float, float]) -> Shot:
    """With one of some motions, through a lens of any usual width."""
    usual = {"in_view": int(rng.integers(80, 200)), "fov": rng.uniform(45, 85), "speed": rng.uniform(1, 2)}
    return shot(rng.choice(motions.split()), frames, seed=int(rng.integers(2**31)), **usual | options)  # type: ignore[arg-type]


def _plain(rng: Random) -> Shot:
    return _filmed("orbit walk dolly", int(rng.integers(30, 150)), rng, distortion=rng.uniform(-0.1, 0.05))


def _drift(rng: Random) -> Shot:
    return _filmed("orbit walk dolly", 100, rng, noise=0.15, drift=0.1)


def _short_tracks(rng: Random) -> Shot:
    return _filmed("orbit walk dolly", 150, rng, life=6, noise=0.2, drift=0.2)


def _few_frames(rng: Random) -> Shot:
    return _filmed("orbit walk dolly", int(rng.integers(5, 12)), rng, in_view=40, speed=10, depth=rng.choice([0, 1]))


def _zoom(rng: Random) -> Shot:
    return _filmed("orbit walk dolly", 120, rng, fov=(rng.uniform(55, 70), rng.uniform(35, 50)))


def _stop(rng: Random) -> Shot:
    """A drive that stands for longer than most tracks live."""
    frames, pause = np.arange(400), rng.uniform(100, 240)
    speed = 4 * np.clip((np.abs(frames - 200) - pause / 2) / 20, 0, 1)
    return _filmed("walk", len(frames), rng, speed=speed, life=rng.uniform(30, 60), in_view=120)


def _passer_by(rng: Random) -> Shot:
    """The camera rests while someone crosses the whole picture, and ends every track that they pass."""
    frames, crossing = np.arange(240), np.arange(90, 150)
    scene = _filmed("walk dolly", len(frames), rng, speed=2 * np.clip((np.abs(frames - 120) - 40) / 10, 0, 1), life=200)
    front = np.interp(frames, crossing[[0, -1]], [-300, scene.size[0] + 300])
    offsets = scene.xy[:, 0] - front[scene.frame]
    is_behind = np.isin(scene.frame, crossing) & (np.abs(offsets) < 150)
    was_passed = np.isin(scene.track, scene.track[is_behind]) & ((offsets < 0) | (scene.frame >= crossing[-1]))
    track, points = scene.track + was_passed * len(scene.points), np.vstack([scene.points, scene.points])
    person = rng.uniform((-150, 100), (150, 700), (50, 2))
    xy = rng.normal(person + np.outer(front[crossing], (1, 0))[:, None], 1.0).reshape(-1, 2)
    frame, track = (
        np.append(scene.frame, crossing.repeat(50)),
        np.append(track, np.tile(len(points) + np.arange(50), 60)),
    )
    is_seen = np.append(~is_behind, (xy[:, 0] > 0) & (xy[:, 0] < scene.size[0]))
    xy, points = np.vstack([scene.xy, xy]), np.vstack([points, np.full((50, 3), np.nan)])
    both = replace(scene, frame=frame, track=track, xy=xy, age=0 * frame, points=points)
    return _only(both, np.flatnonzero(is_seen)[np.argsort(frame[is_seen], kind="stable")])


def _fisheye(rng: Random) -> Shot:
    return _filmed("orbit walk dolly", 100, rng, fisheye=True, fov=rng.uniform(100, 170))


def _rolling_shutter(rng: Random) -> Shot:
    return _filmed("orbit walk dolly", 100, rng, readout=rng.uniform(0.4, 0.95), tremor=rng.choice([0, 0.1, 0.5]))


def _stabilized(rng: Random) -> Shot:
    return _filmed("walk dolly", 100, rng, stabilized=True, tremor=rng.uniform(0.3, 1.5))


def _drone(rng: Random) -> Shot:
    return _filmed("dolly", 150, rng, depth=0.03, shake=0.02)


def _mismatches(rng: Random) -> Shot:
    """Three observations in ten lie anywhere."""
    walk = _filmed("walk orbit", 80, rng, in_view=200)
    is_false = rng.random((len(walk.xy), 1)) < 0.3
    return replace(walk, xy=np.where(is_false, rng.uniform(0, walk.size, walk.xy.shape), walk.xy))


def _guesses(rng: Random) -> Shot:
    """A learned tracker's: errors that neighbours share, and guesses for the points that have left the picture."""
    frames, size = 50, np.array([1280, 720])
    wide = _filmed("dolly walk", frames, rng, fov=110, size=tuple(2 * size), life=np.inf, in_view=1200, noise=0.3)
    xy = wide.xy - size / 2
    is_inside = ((xy >= 0) & (xy <= size - 1)).all(axis=1)
    is_asked = np.isin(wide.track, wide.track[is_inside & (wide.frame == 0)])
    slopes = rng.normal(0, 0.03, (frames, 6, 2)).cumsum(axis=0)
    waves = np.sin(xy / size @ rng.normal(0, 4, (2, 6)) + rng.uniform(0, 7, 6))
    xy += np.einsum("nk,nki->ni", waves, slopes[wide.frame])
    xy += 0.2 * (xy - np.clip(xy, 0, size - 1)) * rng.normal(0, 1, (len(wide.points), 1))[wide.track]
    lens = replace(wide.lens, center=(size - 1) / 2)
    return _only(replace(wide, xy=xy, size=tuple(size.tolist()), lens=lens), is_asked)


def _photographed(count: int, rng: Random, **options: float | str | None) -> Shot:
    taken = photographs(count, seed=int(rng.integers(2**31)), **options)  # type: ignore[arg-type]
    focals = np.array([lens.focal for lens in taken.lenses])[taken.lens_of_frame]
    lens = Lens(focals if np.ptp(focals) else focals[0], taken.lenses[0].center)
    ages = np.zeros(len(taken.xy), int)
    return Shot(
        taken.frame, taken.track, taken.xy, ages, taken.size, lens, taken.points, taken.rotations, taken.centers
    )


def _photographs(rng: Random) -> Shot:
    return _photographed(40, rng, layout=rng.choice(["street", "site"]))


def _portrait(rng: Random) -> Shot:
    """Three photographs in ten are upright."""
    taken = _photographs(rng)
    is_upright = rng.random((len(taken.centers), 1)) < 0.3
    turned = np.column_stack([taken.size[1] - 1 - taken.xy[:, 1], taken.xy[:, 0]])
    xy = np.where(is_upright[taken.frame], turned, taken.xy)
    rotations = about(2, np.pi / 2 * is_upright[:, 0]) @ taken.rotations
    return replace(taken, xy=xy, rotations=rotations, size=np.where(is_upright, taken.size[::-1], taken.size))


def _rig(rng: Random) -> Shot:
    """A few cameras, each with its own focal length and distortion."""
    taken = _photographed(8, rng, layout="site", lenses=None, in_view=800)
    offsets, focals = taken.xy - taken.lens.center, taken.lens.focal[taken.frame, None]
    k1 = rng.uniform(-0.15, 0.05, (len(taken.centers), 1))[taken.frame]
    return replace(taken, xy=taken.xy + offsets * k1 * np.square(offsets / focals).sum(axis=1, keepdims=True))


def _false_tracks(rng: Random) -> Shot:
    """Photographs in which six tracks in ten join unrelated features."""
    taken = _photographed(20, rng, in_view=600)
    is_false = rng.random((len(taken.points), 1)) < 0.6
    xy = np.where(is_false[taken.track], rng.uniform(0, taken.size, taken.xy.shape), taken.xy)
    return replace(taken, xy=xy, points=np.where(is_false, np.nan, taken.points))


def _false_links(rng: Random) -> Shot:
    """A walk along a façade whose windows repeat, so that some tracks of one stretch go on in another."""
    walk = _filmed("dolly", 100, rng, speed=8, life=8, in_view=200)
    first, second, length = int(rng.integers(5, 30)), int(rng.integers(60, 90)), 4
    chosen = np.unique(walk.track[walk.frame == first + length // 2])
    chosen = chosen[rng.random(len(chosen)) < rng.uniform(0.3, 0.8)]
    rows = np.isin(walk.track, chosen) & (walk.frame >= first) & (walk.frame < first + length)
    rows &= ~np.isin(walk.track, walk.track[walk.frame >= second])
    frame, track = np.append(walk.frame, walk.frame[rows] - first + second), np.append(walk.track, walk.track[rows])
    xy, age = np.vstack([walk.xy, rng.normal(walk.xy[rows], 0.3)]), np.append(walk.age, walk.age[rows])
    return _only(replace(walk, frame=frame, track=track, xy=xy, age=age), np.argsort(frame, kind="stable"))


def _bodies(rng: Random) -> Shot:
    """Three bodies that turn at their own speeds. The truth is the largest's."""
    fov = rng.uniform(35, 60)
    main, *others = (
        _filmed("orbit", 60, rng, in_view=count, speed=speed, life=np.inf, fov=fov)
        for count, speed in zip((150, 80, 60), rng.permutation([1.5, -1.2, 2.6]), strict=True)
    )
    for body in others:
        frame, track = np.append(main.frame, body.frame), np.append(main.track, body.track + len(main.points))
        xy, age, points = np.vstack([main.xy, body.xy]), np.append(main.age, body.age), body.points * np.nan
        main = replace(main, frame=frame, track=track, xy=xy, age=age, points=np.vstack([main.points, points]))
    return _only(main, np.argsort(main.frame, kind="stable"))


def _only(taken: Shot, rows: Array) -> Shot:
    seen, track = np.unique(taken.track[rows], return_inverse=True)
    frame, xy, age = taken.frame[rows], taken.xy[rows], taken.age[rows]
    return replace(taken, frame=frame, track=track, xy=xy, age=age, points=taken.points[seen])


_MAKERS: dict[str, Callable[[Random], Shot]] = {
    "plain": _plain,
    "drift": _drift,
    "short tracks": _short_tracks,
    "few frames": _few_frames,
    "zoom": _zoom,
    "stop": _stop,
    "passer-by": _passer_by,
    "fisheye": _fisheye,
    "rolling shutter": _rolling_shutter,
    "stabilized": _stabilized,
    "drone": _drone,
    "mismatches": _mismatches,
    "guesses": _guesses,
    "photographs": _photographs,
    "portrait": _portrait,
    "rig": _rig,
    "false tracks": _false_tracks,
    "false links": _false_links,
    "bodies": _bodies,
}
KINDS = tuple(_MAKERS)


def kind(name: str, seed: int = 0) -> Shot:
    """A random scene of one of the `KINDS`. The point of a track that follows something else is NaN.

    Args:
        name: The kind, such as `"rolling shutter"` or `"stop"`.
        seed: For the random numbers, which also choose the motion and the lens.

    Examples:
        >>> from rankthree import synthetic
        >>> synthetic.kind("fisheye").lens.model
        'fisheye'
    """
    check_choice(name, "name", KINDS)
    return _MAKERS[name](np.random.default_rng(seed))
