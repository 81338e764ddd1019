"""sieve, the default search: evolution over all classes, then weights."""

from dataclasses import replace

import numpy as np
import torch.nn.functional as F

from ..cache.messages import log
from . import refinement
from .options import Search
from .proapo import proapo
from .spaces import TABLE_VALUES
from .sparse import nearest_mix
from .state import State


def sieve(state: State, options: Search, rng: np.random.Generator) -> None:
    if options.template_rounds is None and state.pool.templates.shape[:2].numel() * len(state.shots) > TABLE_VALUES:
        # Without tables each template candidate costs a whole evaluation, and the weights have the larger say.
        options = replace(options, template_rounds=1)
    proapo(state, replace(options, groups=options.groups or "all"), rng)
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
