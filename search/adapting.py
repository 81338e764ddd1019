"""From prompts and a task's images to a run with a head."""

from dataclasses import asdict, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ..cache.messages import InputError, log
from .evaluation import class_order, prompts_for
from .heads import fit_head
from .heads.problem import Problem
from .images import Images
from .limits import check_size
from .options import Head, Shots
from .pool import MOST_TEXTS
from .prompts import baseline, best_baseline
from .runs import Run
from .task import Task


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
    check_size(support.counts(len(task.classes)))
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
