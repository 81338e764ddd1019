"""Heads: what is fitted on image vectors, on top of any prompts. Each is a function from a Problem to a Fit."""

from collections.abc import Callable

from ...cache.messages import InputError
from ..classifier import Classifier
from . import ape, blend, dn, gda, proker, tipx, trained, unlabelled
from .calibration import temperature_for
from .problem import Fit, Problem


def text_only(problem: Problem) -> Fit:
    return Fit(Classifier(problem.text, problem.scale))


def auto(problem: Problem) -> Fit:
    return blend.blend(problem) if len(problem.support.labels.unique()) > 1 else text_only(problem)


HEADS: dict[str, Callable[[Problem], Fit]] = {
    "auto": auto,
    "none": text_only,
    "tipx": tipx.tipx,
    "tip": tipx.tip,
    "ape": ape.ape,
    "gda": gda.gda,
    "proker": proker.proker,
    "tip-f": trained.tip_f,
    "ape-t": trained.ape_t,
    "clip-adapter": trained.clip_adapter,
    "dn": dn.dn,
}


def fit_head(problem: Problem) -> Fit:
    name = problem.options.name
    if not len(problem.support) and name not in ("auto", "none", "dn"):
        raise InputError(f"The head {name} needs images to fit on. Give it --shots, or a set with --support.")
    fit = HEADS[name](problem)
    temperature = temperature_for(problem, fit)
    if problem.unlabelled is not None and name != "dn":
        fit = unlabelled.with_unlabelled(problem, fit)
    fit.classifier.temperature *= temperature
    return fit
