"""Real cameras at 65°. We and COLMAP start from nothing, with the lens unknown; Ceres starts near the truth."""

import os
from functools import cache, partial
from pathlib import Path

import numpy as np

from . import ceres, colmap
from .case import Case, Peer
from .gaps import make_orbit, rotation_error
from .library import r3, synthetic

DATA = Path(os.environ.get("RANKTHREE_DATA", Path(__file__).parents[3] / "shared" / "data"))
FILM_SIZES = {"wide_lens": (4096, 2160), "long_lens": (2048, 1080)}


def make_shot(motion, frames, in_view, **options):
    shot = synthetic.shot(motion, frames, in_view, **options)
    return shot.tracks, shot


def factorize(tracks, *_):
    return r3.factorize(tracks)


def median_degrees(rotations, _, truth, *__):
    return np.nanmedian(
        synthetic.rotation_errors(getattr(rotations, "rotations", rotations), getattr(truth, "rotations", truth))
    )


@cache
def ceres_problem(shot):
    """With the sum of squares that is 0.1% above the optimum's RMS."""
    model, lengths = r3.factorize(shot.tracks, robust=False), np.bincount(shot.track)
    return ceres.near_the_truth(shot), 2 * lengths[lengths >= 2].sum() * (1.001 * model.rms) ** 2


def with_ceres(solver, _, shot):
    problem, enough = ceres_problem(shot)
    problem.solve(solver, 1e-9, enough)
    return problem.rotations


colmap_project = cache(colmap.Project)


def with_colmap(mapper, tracks, _):
    return colmap_project(tracks).map(mapper)[0]


def mappers(*names, speedup=None):
    return tuple(
        Peer(
            f"COLMAP {name}",
            partial(with_colmap, name),
            "pycolmap",
            prepare=lambda tracks, _: colmap_project(tracks),
            speedup=speedup,
        )
        for name in names
    )


def make_real_shot(name):
    if name in FILM_SIZES:
        truth = np.loadtxt(DATA / "film" / f"{name}_rotations.csv", delimiter=",", skiprows=1)[:, 1:].reshape(-1, 3, 3)
        return r3.read_tracks(DATA / "film" / f"{name}_tracks.csv", size=FILM_SIZES[name]), truth
    with np.load(DATA / "shots" / f"{name}.npz") as shot:
        tracks = r3.Tracks.from_observations(shot["frame"], shot["track"], shot["xy"], size=shot["size"])
        truth = np.full((len(tracks.frame_ids), 3, 3), np.nan)
        truth[shot.get("frames", slice(None))] = shot["rotations"]
    return tracks, truth


def make_kind(name):
    """With a plain scene of as many frames and observations."""
    shot = synthetic.kind(name)
    frames = len(shot.rotations)
    return shot.tracks, [synthetic.shot("orbit", frames, len(shot.xy) // frames).tracks]


def make_refused(motion, **options):
    return synthetic.shot(motion, **options).tracks, [synthetic.shot("walk").tracks]


def refuse(tracks, _):
    try:
        return r3.factorize(tracks)
    except r3.DegenerateSceneError as error:
        return error


def make_complete():
    tracks, shot = make_shot("orbit", 1_000, 5_000, life=np.inf, speed=0.15)
    return tracks, shot, [synthetic.scene(1_000, 5_000).xy]


def make_long(motion):
    """With a tenth of it to compare with."""
    if motion == "orbit without perspective":
        shots = synthetic.orbit(20_000), synthetic.orbit(2_000)
        long, short = (r3.Tracks.from_observations(shot.frame, shot.track, shot.xy) for shot in shots)
        return long, shots[0], [short]
    return *make_shot(motion, 20_000, 500), [synthetic.shot(motion, 2_000, 500).tracks]


def either_mirror(model, _, shot, __):
    return min(median_degrees(option, _, shot) for option in [model, *([] if model.lens else [model.mirrored()])])


CLIPS, CERES_CLIPS = 1000, 100


def make_clips(count=CLIPS):
    """A tenth of each clip's tracks jump halfway."""
    shots = [synthetic.shot("orbit", 30, 100, life=np.inf, speed=2, seed=seed) for seed in range(count)]
    xy = np.array([shot.xy.reshape(30, 100, 2) for shot in shots])
    xy[:, 15:, :10] += np.random.default_rng(0).normal(0, 10, (count, 1, 10, 2))
    return xy, tuple(shots)


def make_spoiled_clips(fault):
    """With plain ones to compare with."""
    (plain, shots), rng = make_clips(200), np.random.default_rng(1)
    xy = plain.copy()
    if fault == "no perspective":
        shots = [synthetic.scene(30, 100, noise=0.5, seed=seed) for seed in range(len(xy))]
        xy = np.array([scene.xy for scene in shots])
    if fault == "an empty frame":
        xy[:, 11] = np.nan
    elif fault == "30% bad tracks":
        xy[:, 15:, 10:30] += rng.normal(0, 10, (len(xy), 1, 20, 2))
    else:
        xy[rng.random(xy.shape[:3]) < 0.2] = np.nan
    return xy, [plain]


def solve_clips(xy, _):
    return r3.factorize_many(xy, size=(1280, 720))


def make_shuffled(layout):
    """With the same photographs in order."""
    shuffled, ordered = (synthetic.photographs(1_000, layout, shuffled=shuffled) for shuffled in (True, False))
    return shuffled.tracks, shuffled, [ordered.tracks]


def make_loop():
    """With the open one."""
    closed = synthetic.loop(6_000)
    return closed.tracks, closed, [synthetic.loop(6_000, closed=False).tracks]


def degrees_if_all_placed(model, *inputs):
    return median_degrees(model, *inputs) if model.placed.all() else np.inf


def clip_degrees(result, _, shots):
    return np.median(
        [
            synthetic.rotation_errors(found, shot.rotations)
            for found, shot in zip(getattr(result, "rotations", result), shots, strict=False)
        ]
    )


def ceres_loop(solver, _, shots):
    """It gets the clips without their jumps."""
    return [with_ceres(solver, _, shot) for shot in shots[:CERES_CLIPS]]


def ourselves(name, most):
    """Options that compare a case with `factorize` on its last input."""
    return {"shown": (Peer(name, lambda *inputs: r3.factorize(inputs[-1][0])),), "max_ratio": (name, most)}


CERES = ceres.peers(with_ceres, lambda _, shot: ceres_problem(shot))

CASES = [
    *(
        Case(
            f"factorize pinhole {motion} 300x200 in view",
            partial(make_shot, motion, 300, 200),
            factorize,
            median_degrees,
            0.05,
            peers=CERES + mappers("global", speedup=100),
            speedup=8,
            gated=motion == "walk",
            headline="`factorize`, a walk of 300 frames, lens unknown" * (motion == "walk"),
        )
        for motion in ("orbit", "walk", "dolly")
    ),
    *(
        Case(
            f"factorize pinhole {motion} 2000x500 in view",
            partial(make_shot, motion, 2_000, 500),
            factorize,
            median_degrees,
            0.05,
            peers=CERES[:2],
            speedup=12,
            max_bytes=150,
            gated=False,
            headline="`factorize`, an orbit of a million observations, lens unknown" * (motion == "orbit"),
        )
        for motion in ("orbit", "walk")
    ),
    *(
        Case(
            f"factorize real shot {name}",
            partial(make_real_shot, name),
            factorize,
            median_degrees,
            0.0,
            peers=mappers("global", "incremental"),
            speedup=10,
            tracked=False,
        )
        for name in [*sorted(path.stem for path in DATA.glob("shots/*.npz")), *FILM_SIZES] * DATA.is_dir()
    ),
    *(
        Case(
            f"factorize refusal of {name} 300x200 in view",
            make,
            refuse,
            lambda result, *_: 0.0 if isinstance(result, ValueError) else np.nan,
            1.0,
            gated=False,
            **ourselves("a solve", 2),
        )
        for name, make in [("a pan", partial(make_refused, "pan")), ("rails", partial(make_refused, "walk", shake=0))]
    ),
    *(
        Case(
            f"factorize {name}",
            partial(make_kind, kind),
            refuse,
            lambda *_: 0.0,
            1.0,
            gated=False,
            **ourselves("a solve", 5),
        )
        for name, kind in [("refusal of a flight over flat ground", "drone"), ("search among three bodies", "bodies")]
    ),
    Case(
        "factorize pinhole 1000x5000",
        make_complete,
        factorize,
        median_degrees,
        0.05,
        gated=False,
        **ourselves("no perspective", 15),
    ),
    Case(
        "factorize orbit 300x200 in view without perspective",
        partial(make_orbit, 300, 200),
        factorize,
        rotation_error,
        0.2,
        shown=(Peer('camera="scaled"', lambda tracks, _: r3.factorize(tracks, camera="scaled")),),
        max_ratio=('camera="scaled"', 1.15),
        gated=False,
    ),
    *(
        Case(
            f"factorize {motion} 20000x500 in view",
            partial(make_long, motion),
            factorize,
            either_mirror,
            0.1,
            gated=False,
            **ourselves("2,000 frames", 11.5),
        )
        for motion in ("orbit", "walk", "orbit without perspective")
    ),
    Case(
        "factorize_many pinhole 1000x30x100",
        make_clips,
        solve_clips,
        clip_degrees,
        0.1,
        peers=ceres.peers(
            ceres_loop,
            lambda _, shots: [*map(ceres_problem, shots[:CERES_CLIPS])],
            "Ceres loop,",
            share=CERES_CLIPS / CLIPS,
        ),
        speedup=8,
        gated=False,
        headline="`factorize_many`, 1,000 clips with perspective and bad tracks",
    ),
    *(
        Case(
            f"factorize_many 200x30x100 with {fault}",
            partial(make_spoiled_clips, fault),
            solve_clips,
            lambda result, *_: 1 - result.ok.mean(),
            0.01,
            shown=(Peer("plain clips", lambda _, plain: solve_clips(plain[0], _)),),
            max_ratio=("plain clips", 2),
            gated=False,
        )
        for fault in ("gaps", "30% bad tracks", "an empty frame", "no perspective")
    ),
    *(
        Case(name, make, factorize, degrees_if_all_placed, 0.1, gated=False, **ourselves(other, 2))
        for name, make, other in [
            ("factorize 1000 shuffled photographs of a street", partial(make_shuffled, "street"), "in order"),
            ("factorize 1000 shuffled photographs of a site", partial(make_shuffled, "site"), "in order"),
            ("factorize a closed loop 6000x200 in view", make_loop, "an open one"),
        ]
    ),
]
