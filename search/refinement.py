"""Refines class vectors within the span of each class's own prompts, by the gradient of the score.

It is a Bayesian fit. A class vector's prior is Gaussian around its start: wide along the directions in which
its prompts differ, and narrow along those that only large, opposed weights could reach.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ..cache.messages import InputError
from .batch import SmoothBatch
from .descent import minimise
from .images import log_sizes
from .pool import MOST_TEXTS, blocks
from .scores import cross_entropy
from .state import State


@dataclass(frozen=True)
class Constants:
    evolved_share: float = 0.2  # of the starting point
    spread: float = 0.25  # the prior's deviation along a direction that the prompts span well
    template_reach: float = 1000.0  # 1 / the variance among templates at which a direction is half open
    text_reach: float = 3000.0  # the same for descriptions and synonyms
    shared_spread: float = 1.0  # of the template weights that all classes share
    margin: float = 2.0  # logits by which a shot should be right
    anchor: float = 0.33  # the weight of the start's own predictions, beside the labels
    steps: int = 20


CONSTANTS = Constants()
CLIP_SCALE = 100.0  # the constants are for logits at this scale


class NoGradient(Exception):
    """The score cannot be differentiated."""


def _directions(state: State, start: Tensor) -> Tensor:
    """(C, P, D): rows whose products sum to each class's prior covariance, divided by `spread` squared."""
    pool = state.pool
    directions = start.new_empty(
        len(start), pool.templates.shape[1] + min(MOST_TEXTS, pool.texts.shape[1]), start.shape[1]
    )
    for block in blocks(len(start), (pool.templates.shape[1] + MOST_TEXTS) * start.shape[1], start.device):
        _, rows, usable = pool.shortlist(state.mix, block)
        templates, texts = usable[:, : pool.templates.shape[1]], usable[:, pool.templates.shape[1] :]
        kinds = (templates, CONSTANTS.template_reach), (texts, CONSTANTS.text_reach)
        reaches = torch.cat([kind * reach / kind.sum(1, keepdim=True).clamp(min=1) for kind, reach in kinds], 1)
        axis = start[block, :, None]
        rows = rows.baddbmm_(rows @ axis, axis.mT, alpha=-1).mul_(reaches.sqrt()[..., None])
        root = torch.linalg.cholesky(rows @ rows.mT + torch.eye(rows.shape[1], device=rows.device))
        directions[block] = torch.linalg.solve_triangular(root, rows, upper=False)
    return directions


def _unit_of(state: State, batch: Callable[[Tensor], SmoothBatch], start: Tensor) -> float:
    """How much of the score is worth one nat of cross-entropy, judged by their gradients at the start."""
    with torch.enable_grad():
        vectors = start.clone().requires_grad_()
        try:
            value = state.score(batch(vectors))
        except InputError as error:  # it has just worked without gradients, as a score in numpy does
            raise NoGradient from error
        if not value.requires_grad:
            raise NoGradient
        own = torch.autograd.grad(value.sum(), vectors)[0].norm()
        usual = torch.autograd.grad(cross_entropy(batch(vectors)).sum(), vectors)[0].norm()
    if not own.isfinite() or own == 0 < usual:
        raise NoGradient
    return float(own / usual) if usual > 0 else 1.0


def refine(state: State, start: Tensor) -> Tensor:
    """The refined (C, D) class vectors."""
    shots, pool = state.shots, state.pool
    # Adding the log of the class sizes while fitting keeps large classes from being favoured afterwards.
    sizes = log_sizes(shots.labels, len(start))
    offsets = sizes - CONSTANTS.margin * F.one_hot(shots.labels, len(start))

    def batch(vectors: Tensor) -> SmoothBatch:
        return SmoothBatch(shots, state.scale, vectors, offsets)

    unit = _unit_of(state, batch, start)
    directions, templates = _directions(state, start), pool.templates.float()
    templates.sub_(templates.mean(1, keepdim=True)).div_(templates.shape[1] ** 0.5)
    anchor = (state.scale * shots.vectors @ start.T + sizes).softmax(1)
    parts, stretch = [directions.shape[:2].numel(), templates.shape[1]], CLIP_SCALE / state.scale

    def vectors_at(x: Tensor) -> Tensor:
        own, shared = x.split(parts)
        change = CONSTANTS.spread * (own.view(len(start), 1, -1) @ directions)[:, 0]
        change = change + CONSTANTS.shared_spread * (shared.expand(len(start), 1, -1) @ templates)[:, 0]
        return F.normalize(start + stretch * change, dim=1)

    def loss(x: Tensor) -> Tensor:
        now = batch(vectors_at(x))
        drift = F.cross_entropy(now.logits[0], anchor)
        misfit = (CONSTANTS.anchor * drift - state.score(now)[0] / unit) / (1 + CONSTANTS.anchor)
        return len(shots) * misfit + x.square().sum() / 2

    return vectors_at(minimise(loss, start.new_zeros(sum(parts)), CONSTANTS.steps))
