"""Heads: what is fitted on image vectors, on top of any prompts. Each is a function from a Problem to a Fit."""

from collections.abc import Callable
from pkgutil import resolve_name

from ...cache.messages import InputError
from ..options import HEADS
from . import unlabelled
from .calibration import temperature_for
from .problem import Fit, Problem

_FUNCTIONS: dict[str, Callable[[Problem], Fit]] = {
    name: resolve_name(f"{__name__}.{place}") for name, place in HEADS.items()
}


def fit_head(problem: Problem) -> Fit:
    name = problem.options.name
    if not len(problem.support) and name not in ("auto", "none", "dn"):
        raise InputError(f"The head {name} needs images to fit on. Give it --shots, or a set with --support.")
    fit = _FUNCTIONS[name](problem)
    temperature = temperature_for(problem, fit)
    if problem.unlabelled is not None and name != "dn":
        fit = unlabelled.with_unlabelled(problem, fit)
    fit.classifier.temperature *= temperature
    return fit
