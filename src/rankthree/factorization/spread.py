"""How well tracks with gaps fix the depth: a wild bootstrap, which sees drift as well as noise."""

import math

import numpy as np

from .._kernels.bundle.views import ByTrack
from .._kernels.runtime.jit import Array
from ..quality import refusals as verdict
from .rigs import RigidRig
from .varpro import LEAST_DAMPING, Fit, ReducedSystem

LEAST_DRAWS, USUAL_DRAWS, MOST_DRAWS = 2, 16, 200
CLEAR_PERSPECTIVE = 0.1  # the scene's depth over its distance


def depth_uncertainty(tracks: ByTrack, fit: Fit, rig: RigidRig, band: Array | None, rng: np.random.Generator) -> float:
    """The relative standard error of depth, with each point counting for as much as it is known.

    Each draw flips the signs of whole tracks' residuals, and finds how the shape would then bend.
    """
    unknowns = (5 + rig.zooms) * len(rig.scales) - 7
    freedom = 2 * len(fit.squares) - 3 * len(fit.points) - unknowns
    if freedom <= 0 or len(fit.points) < 5:
        return math.inf
    variance, looseness = max(fit.cost / freedom, 1e-24), np.einsum("pii->p", fit.covariances)
    weights = 1 / np.maximum(looseness, np.median(looseness))
    weights /= weights.sum()
    center = np.einsum("p,pi->i", weights, fit.points)
    points = fit.points - center
    extents, axes = np.linalg.eigh(np.einsum("p,pi,pj->ij", weights, points, points))
    jitter = math.sqrt(variance / np.bincount(tracks.frame).min())
    if not rig.perspective and verdict.has_two_views(fit.cameras[:, :2, :3] @ (axes * np.sqrt(extents)), jitter):
        return math.inf
    # The points' own scatter, against the scene's thinnest extent: near 1 for a plane.
    doubts = variance * np.einsum("i,pij,j->p", axes[:, 0], fit.covariances, axes[:, 0])
    scatter = 1 / np.mean(np.einsum("pi,i->p", points, axes[:, 0]) ** 2 / doubts)

    nearness = rig.perspective * rig.about(center).scales[0]
    system, view, bends = ReducedSystem(tracks, fit, band), rig.rotations[0], []
    in_view = np.einsum("ij,pj->pi", view, points)
    for draw in range(1, MOST_DRAWS + 1):
        right = system.descent(rng.choice([-1.0, 1.0], len(points))) * math.sqrt(1 + unknowns / freedom)
        rough = system.large and draw <= LEAST_DRAWS
        system.times(system.solve(right, LEAST_DAMPING, 0.2 if rough else 0.02))
        bends.append(_squared_bend(in_view, np.einsum("ij,pj->pi", view, system.moves), weights, nearness))
        if _is_decided(math.sqrt(np.mean(bends)), scatter, draw):
            break
    return math.sqrt(np.mean(bends) + scatter)


def _is_decided(bend: float, scatter: float, draws: int) -> bool:
    """Whether more draws could hardly bring the estimate to the other side of the limit."""
    limit = verdict.MAX_DEPTH_UNCERTAINTY
    if draws < USUAL_DRAWS:
        return draws >= LEAST_DRAWS and bend * (1 + 20 / draws) < limit
    margin = 3 / math.sqrt(2 * draws)  # three standard errors, if one mode dominates
    return not (bend * (1 - margin)) ** 2 < limit**2 - scatter < (bend * (1 + margin)) ** 2


def _squared_bend(points: Array, moves: Array, weights: Array, nearness: float) -> float:
    """What small `moves` do beyond a shift, a turn and a change of scale, over the depth.

    `nearness` is one over the camera's distance. Without perspective the scale is fitted across the view
    only: fitted in depth too, it would hide the very error of a scene that has been stretched.
    """
    moves, weighted = moves - np.einsum("p,pi->i", weights, moves), weights[:, None] * points
    scatter = np.einsum("pi,pj->ij", weighted, points)
    turn = np.linalg.solve(np.trace(scatter) * np.eye(3) - scatter, np.cross(weighted, moves).sum(axis=0))
    moves -= np.cross(turn, points)
    counted = np.array([1, 1, min((nearness / CLEAR_PERSPECTIVE) ** 2 * scatter[2, 2], 1)])
    moves -= points * (weighted * moves * counted).sum() / (scatter.diagonal() * counted).sum()
    return float((weights * np.square(moves).sum(axis=1)).sum() / scatter[2, 2])
