"""ProAPO's Algorithm 2: which classes' descriptions are worth searching."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .images import class_means
from .scores import ALPHA
from .standing import Standing
from .state import State

MOST_RIVALS = 10  # with many shots a class is mistaken for most others at least once


def _class_scores(state: State, margin: Tensor, log_prob: Tensor) -> np.ndarray:
    """ProAPO's score on each class's own shots."""
    values = 100 * (margin > 0) + ALPHA * log_prob
    return class_means(values, state.shots.labels, len(state.pool.names)).cpu().numpy()


def _current(state: State, rng: np.random.Generator) -> np.ndarray:
    return _class_scores(state, state.standing.margin(), state.standing.log_prob())


def _gain(state: State, rng: np.random.Generator) -> np.ndarray:
    """What each class gains over the templates alone when it, and no other, takes all its descriptions."""
    plain = Standing(state.shots, state.scale, F.normalize(state.template_sum, dim=1))
    described = F.normalize(state.template_sum + state.pool.texts.sum(1, dtype=torch.float32), dim=1)
    true = state.scale * (described[state.shots.labels] * state.shots.vectors).sum(1)
    log_prob = true - torch.logaddexp(true, plain.rivals.logsumexp(0))
    after = _class_scores(state, plain.margin() + true - plain.true, log_prob)
    return after - _class_scores(state, plain.margin(), plain.log_prob())


# How much each class deserves to lead a group.
PRIORITIES: dict[str, Callable[[State, np.random.Generator], np.ndarray]] = {
    "worst": lambda state, rng: -_current(state, rng),
    "best": _current,
    "salient": _gain,
    "random": lambda state, rng: rng.random(len(state.pool.names)),
}


def _mistaken_for(state: State, leader: int) -> list[int]:
    standing = state.standing
    wrong = (state.shots.labels == leader) & (standing.margin() <= 0)
    rivals, counts = standing.rivals[:, wrong].argmax(0).unique(return_counts=True)
    return rivals[counts.argsort(descending=True, stable=True)[:MOST_RIVALS]].tolist()


def _clusters(vectors: Tensor, rng: np.random.Generator) -> Tensor:
    """Spherical k-means, with about four classes a cluster."""
    centres = vectors[rng.permutation(len(vectors))[: -(-len(vectors) // 4)].tolist()]
    for _ in range(20):
        cluster = (vectors @ centres.T).argmax(1)
        centres = F.normalize(class_means(vectors, cluster, len(centres)), dim=1)
    return cluster


def sample_groups(state: State, how: str, count: int, led: set[int], rng: np.random.Generator) -> list[list[int]]:
    """One pass's groups. Classes in `led` have led a group already, and new leaders are added to it."""
    classes = len(state.pool.names)
    if how in ("all", "none"):
        return [[c] for c in range(classes) if how == "all"]
    has_shots = (state.shots.counts(classes) > 0).cpu().numpy()
    leaders: list[int] = []
    for kind in ("worst", "salient") if how in ("paper", "kmeans") else (how, how):
        order = np.argsort(-PRIORITIES[kind](state, rng), kind="stable").tolist()
        leaders += [c for c in order if has_shots[c] and c not in led][:count]
        led.update(leaders)
    if how == "kmeans":
        cluster = _clusters(state.standing.vectors, rng)
        return [(cluster == cluster[leader]).nonzero()[:, 0].tolist() for leader in leaders]
    return [sorted({leader, *_mistaken_for(state, leader)}) for leader in leaders]
