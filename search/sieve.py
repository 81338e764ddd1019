"""sieve, the default search: evolution over all classes, then weights."""

from dataclasses import replace

import numpy as np
import torch.nn.functional as F

from ..cache.messages import log
from . import refinement
from .options import Search
from .proapo import proapo, search_descriptions
from .spaces import TABLE_VALUES
from .sparse import nearest_mix
from .state import State


def _evolve(state: State, options: Search, rng: np.random.Generator) -> None:
    is_large = state.pool.templates.shape[:2].numel() * len(state.shots) > TABLE_VALUES
    effort = options.groups, options.template_rounds, options.samples, options.rounds
    if not is_large or effort != (None, None, Search.samples, Search.rounds) or "weights" in options.without:
        proapo(state, replace(options, groups=options.groups or "all"), rng)
        return
    # Here a candidate that changes every class costs a whole evaluation. The weights have the larger say, and
    # end as accurate after only a few of those.
    with state.step("templates") as trials:
        trials.add(trials.space.current().cpu().numpy()[None] > 0, -1, "start")
        trials.add(np.ones((1, state.pool.templates.shape[1]), bool), -1, "sample")
    search_descriptions(state, replace(options, samples=0, rounds=1), rng)


def sieve(state: State, options: Search, rng: np.random.Generator) -> None:
    _evolve(state, options, rng)
    if "weights" in options.without:
        return
    state.budget.take(1)
    # With few shots a chosen subset overfits, so the whole library has the larger say in the starting point.
    whole = state.pool.class_vectors(state.pool.uniform())
    start = F.normalize(whole.lerp(state.standing.vectors, refinement.CONSTANTS.evolved_share), dim=1)
    try:
        refined = refinement.refine(state, start)
    except refinement.NoGradient:
        log.warning("The score %s has no gradient, so the prompts are chosen but not weighted.", state.score.name)
        return
    # It is kept whatever its score, which the refinement has already weighed against overfitting.
    state.keep_best([nearest_mix(state.pool, refined, state.mix, options.keep)], "gradient")
