"""From a task to a run: a baseline, a prompt search, or a head."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..cache.messages import InputError, log
from .budget import Budget
from .classifier import Classifier
from .evaluation import class_order, prompts_for
from .heads import fit_head
from .heads.problem import Problem
from .images import Images
from .options import Head, Scoring, Search, Shots
from .pool import MOST_TEXTS, Pool, Wording
from .proapo import proapo
from .prompts import Prompts, baseline, best_baseline
from .runs import Run, Seen
from .scoring import Score
from .sieve import sieve
from .state import State
from .task import Task

METHODS: dict[str, Callable[[State, Search, np.random.Generator], None]] = {"sieve": sieve, "proapo": proapo}


def text_run(task: Task, name: str, prompts: Prompts) -> Run:
    classifier = Classifier(prompts.embed(task)[0], task.scale)
    return Run(name, str(task.cache.path.absolute()), task.classes, task.encoder, prompts, classifier)


def baseline_run(task: Task, name: str) -> Run:
    run = text_run(task, name, baseline(task, name))
    run.recipe = [{"command": "baseline", "name": name, "sources": list(task.sources)}]
    if name == "dn":
        return replace(adapt(task, run, Shots(0), Head("dn")), name=name)
    return run


@lru_cache(maxsize=3)
def _pool(task: Task, method: str, without: tuple[str, ...], template_weight: float) -> Pool:
    """Kept, because a sweep searches one library again and again."""
    return Pool(task, Wording.of(task, Search(method, without=without, template_weight=template_weight)))


def searched_run(task: Task, name: str, state: State, labelled: np.ndarray, recipe: list[dict[str, Any]]) -> Run:
    """The run that a search has arrived at. The last entry of the recipe gets its outcome."""
    journal, shots = state.journal, state.shots
    last = journal.steps[-1] if journal.steps else None
    recipe[-1] |= {
        "score": state.score.record(),
        "best_score": last and float(last.scores[last.chosen]),
        "candidates": len(journal),
        "stopped": state.budget.stopped,
    }
    if state.budget.stopped:
        log.warning("The search stopped early (%s). The best prompts so far are kept.", state.budget.stopped)
    run = text_run(task, name, state.pool.prompts(state.mix))
    seen = Seen(np.unique(labelled), shots.keys, shots.labels.cpu().numpy())
    return replace(run, recipe=recipe, seen=seen, journal=lambda: journal)


def search_on(task: Task, real: Images, shots: Shots, options: Search, scoring: Scoring) -> Run:
    """Search prompts on these labelled images, and on the support set that `shots` names."""
    score, images = Score(scoring), real + task.support(shots)
    recipe = [{"command": "search", "shots": asdict(shots), "search": asdict(options), "sources": list(task.sources)}]
    if not len(images):
        name = best_baseline(task)
        log.warning("With no labelled images and no --support there is nothing to search on. The prompts are %s.", name)
        return baseline_run(task, name)
    pool = _pool(task, options.method, tuple(options.without), options.template_weight)
    state = State(pool, images, task.scale, score, Budget(options.max_seconds, options.max_candidates))
    with state.budget.watch():
        METHODS[options.method](state, options, np.random.default_rng(shots.seed))
    labelled = np.concatenate([real.keys, task.given_labels(shots)])
    return replace(searched_run(task, options.method, state, labelled, recipe), oracle=shots.oracle)


def search(task: Task, shots: Shots, options: Search, scoring: Scoring) -> Run:
    return search_on(task, task.draw(shots), shots, options, scoring)


def _unlabelled(task: Task, head: Head, known: np.ndarray) -> Images | None:
    """The pool, without its labels. CLIP+DN takes the training images if none is named."""
    name = head.unlabelled
    if name is None and head.name == "dn":
        name = next((n for n in ("unlabelled", "train", "val") if n in task.cache.split_names()), "test")
    if name is None:
        return None
    if name == "test":
        log.warning("The test images are learnt from, without their labels, so their score is transductive.")
    members = task.members(name)
    members = members if name == "test" else members.without(task.test_keys())
    members = members if head.name == "dn" else members.without(known)
    if not len(members):
        log.warning("Every image of '%s' is already used with its label. Use --shots to leave some.", name)
        return None
    images = task.read(members[np.unique(members.keys, return_index=True)[1]])  # in an order that hides labels
    return replace(images, labels=torch.full_like(images.labels, -1))


def _descriptions(task: Task) -> tuple[Tensor, Tensor]:
    return task.padded([texts[:MOST_TEXTS] for texts in task.library.class_texts(task.sources)])


def adapt_on(task: Task, parent: Run, real: Images, shots: Shots, head: Head, pool: Images | None = None) -> Run:
    """Fit a head on a run's prompts and these labelled images. `pool` stands in for `head.unlabelled`."""
    prompts, support = prompts_for(task, parent), real + task.support(shots)
    text, text_norms = prompts.embed(task)
    val = None
    if head.val is not None:
        members = task.for_learning(head.val, shots.oracle).without(support.keys)
        if not len(members):
            raise InputError(f"Every image of '{head.val}' is also a shot, so none is left to tune on.")
        val = task.read(members)
    known = np.concatenate([real.keys, real.keys[:0] if val is None else val.keys])
    fitted = np.union1d(parent.seen.searched, parent.seen.labelled)
    overlap = float(np.isin(fitted, support.keys).mean()) if len(parent.seen.searched) else 0.0
    reference = best_baseline(task)
    problem = Problem(
        text,
        task.scale,
        support,
        head,
        shots.seed,
        val,
        unlabelled=_unlabelled(task, head, known) if pool is None else pool,
        views=task.views(support),
        unfitted=baseline(task, reference).embed(task)[0] if overlap else None,
        overlap=overlap,
        descriptions=partial(_descriptions, task) if reference == "library" else None,
        text_norms=text_norms,
        guessed=len(support) - len(real) - len(task.given_labels(shots)),
    )
    fit = fit_head(problem)

    step = {"command": "adapt", "shots": asdict(shots), "head": asdict(head), "settings": fit.settings}
    labelled = np.unique(np.concatenate([parent.seen.labelled, known, task.given_labels(shots)]))
    # The journal numbers the classes as the parent did.
    same_order = class_order(task, parent) == list(range(len(task.classes)))
    return Run(
        parent.name.partition(" + ")[0] + f" + {head.name}" * (head.name != "none"),
        str(task.cache.path.absolute()),
        task.classes,
        task.encoder,
        prompts,
        fit.classifier,
        [*parent.recipe, step],
        replace(parent.seen, labelled=labelled),
        oracle=parent.oracle or shots.oracle,
        journal=parent.journal if same_order else lambda: None,
    )


def adapt(task: Task, parent: Run, shots: Shots, head: Head) -> Run:
    return adapt_on(task, parent, task.draw(shots), shots, head)
