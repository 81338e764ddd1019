"""Scores runs on a cache's labelled images."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..cache.messages import InputError, log, some
from .classifier import Classifier
from .metrics import measure, top_classes
from .prompts import Prompts
from .runs import SUMMARY, Run
from .task import Members, Task

IMAGES_AT_ONCE = 16_384
MISTAKES_KEPT = 48


def class_order(task: Task, run: Run) -> list[int]:
    """The run's label for each of the task's classes."""
    order = task.classes.places_in(run.classes)
    if order is None:
        differing = set(task.classes.names) ^ set(run.classes.names)
        raise InputError(
            f"The run's classes are not those of {task.cache.path}. They differ in: {some(sorted(differing))}."
        )
    return order


def prompts_for(task: Task, run: Run) -> Prompts:
    return replace(run.prompts, by_class=[run.prompts.by_class[label] for label in class_order(task, run)])


def on_encoder(task: Task, run: Run) -> Run:
    """The run itself, or its prompts as the task's encoder embeds them."""
    if run.encoder.id == task.encoder.id:
        return run
    both = f"The run was fitted with {run.encoder}, and {task.cache.path} is read with {task.encoder}."
    if len(run.classifier.parts):
        raise InputError(f"{both} A head does not move between encoders. Fit one with `adapt --prompts RUN`.")
    try:
        vectors = run.prompts.embed(task)[0]
    except InputError as error:
        raise InputError(f"{both} To move its prompts, run `promptsieve encode --from-run RUN --model ...`.") from error
    log.warning("%s Its prompts are moved to the latter.", both)
    return replace(run, encoder=task.encoder, classifier=Classifier(vectors, task.scale))


def classify(task: Task, classifier: Classifier, members: Members, count: int) -> tuple[Tensor, Tensor]:
    """(N, count) probabilities and classes, best first."""
    classifier, parts = classifier.to(task.device), []
    for start in range(0, len(members), IMAGES_AT_ONCE):
        features = task.read(members[np.arange(start, min(start + IMAGES_AT_ONCE, len(members)))]).raw
        parts += [top_classes(logits, count) for logits in classifier.in_blocks(features)]
    probabilities, classes = zip(*parts, strict=True)
    return torch.cat(probabilities), torch.cat(classes)


def unseen(task: Task, run: Run, split: str) -> Members:
    """A split's labelled images, less those that the run has learnt from."""
    members = task.labelled(split)
    if run.oracle and split == "test":
        log.warning("This run has seen the test labels. Its score is an upper bound, not a result.")
        return members
    fresh = members.without(run.seen.labelled)
    if not len(fresh):
        raise InputError(f"The run has learnt from every image of '{split}', so it cannot be scored on them.")
    if len(fresh) < len(members):
        log.warning(
            "%d images of '%s' were learnt from, and are left out of its score.", len(members) - len(fresh), split
        )
    return fresh


def score(task: Task, run: Run, members: Members) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The metrics and the most confident mistakes, in the run's order of classes."""
    labels = torch.tensor(class_order(task, run))[torch.from_numpy(members.labels)]
    probabilities, top5 = classify(task, run.classifier, members, 5)
    wrong = (top5[:, 0] != labels).nonzero()[:, 0]
    worst = wrong[probabilities[wrong, 0].argsort(descending=True, stable=True)[:MISTAKES_KEPT]]
    mistakes = [
        {
            "path": path,
            "true": int(labels[at]),
            "predicted": int(top5[at, 0]),
            "probability": float(probabilities[at, 0]),
        }
        for at, path in zip(worst.tolist(), members[worst.numpy()].paths, strict=True)
    ]
    return measure(probabilities, top5, labels, len(run.classes)), mistakes


def with_test_score(task: Task, run: Run, others: list[Run]) -> Run:
    """The run with its test metrics, and those of the others on the same images, if there is a test split."""
    if not task.has_test:
        return run
    if not run.oracle and not len(task.labelled("test").without(run.seen.labelled)):
        log.warning("Every test image is also among those learnt from, so there is no test score.")
        return run
    members = unseen(task, run, "test")
    metrics, mistakes = score(task, run, members)
    scored = {other.name: score(task, other, members)[0] for other in others if other.name != run.name}
    compared = {name: {key: found[key] for key in SUMMARY} for name, found in scored.items()}
    return replace(run, metrics=metrics, mistakes=mistakes, compared=compared)
