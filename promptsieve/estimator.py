"""A scikit-learn classifier over image features."""

import json
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from .cache.classes import fold
from .cache.keys import vector_keys
from .cache.messages import InputError, some
from .cache.options import PathLike
from .encoder.options import Layout, Model, Sources
from .encoding import encode
from .search import adapting, fitting
from .search.images import Images
from .search.options import Head, Reading, Scoring, Search, Shots
from .search.task import Task


@cache
def _prompts_for(names: tuple[str, ...], sources: Sources, model: Model) -> tempfile.TemporaryDirectory[str]:
    """A cache of these classes' prompts, which lasts as long as the process and so serves every fold."""
    folder = tempfile.TemporaryDirectory(prefix="promptsieve-")
    (file := Path(folder.name) / "classes.json").write_text(json.dumps(names))
    encode(None, Path(folder.name) / "cache", sources, model=model, layout=Layout(classes=file))
    return folder


class PromptClassifier(ClassifierMixin, BaseEstimator):
    """Searches prompts and fits a head, on features `X` from the model's image tower.

    The prompts come from a `cache`. Without one, `model` embeds them from `sources` and the class names, which
    are `classes` or else the labels themselves. Labels are class names, or their places in the list of classes.
    After `fit`, `run_` is the run: it has the prompts, and can be saved, exported and reported.
    """

    def __init__(
        self,
        cache: PathLike | None = None,
        *,
        classes: Sequence[str] | None = None,
        sources: Sources = Sources(),
        model: Model = Model(),
        search: Search = Search(),
        scoring: Scoring = Scoring(),
        head: Head = Head(),
        seed: int = Shots.seed,
    ) -> None:
        self.cache, self.classes, self.sources, self.model = cache, classes, sources, model
        self.search, self.scoring, self.head, self.seed = search, scoring, head, seed

    def _task(self, y: np.ndarray) -> Task:
        if self.cache is not None:
            return Task(self.cache, Reading(self.model.name))
        if self.classes is None and y.dtype.kind not in "OUS":
            raise InputError("The labels are numbers, so give the class names with `classes`, or a cache.")
        names = tuple(map(str, np.unique(y) if self.classes is None else self.classes))
        return Task(Path(_prompts_for(names, self.sources, self.model).name) / "cache")

    def fit(self, X: Any, y: Any) -> "PromptClassifier":
        X, y = validate_data(self, X, y, dtype=np.float32)
        task, (given, which) = self._task(y), np.unique(y, return_inverse=True)
        if X.shape[1] != task.encoder.width:
            raise InputError(
                f"X has {X.shape[1]} columns, and {task.encoder} makes vectors of width {task.encoder.width}."
            )
        named, lookup = y.dtype.kind in "OUS", task.classes.lookup()
        labels = [lookup.get(fold(str(v)), [-1])[0] if named else int(v) for v in given]
        if strangers := [v for v, label in zip(given, labels, strict=True) if not 0 <= label < len(task.classes)]:
            raise InputError(f"These labels are none of the {len(task.classes)} classes: {some(strangers)}.")
        # Classes with no image can still be predicted, from their prompts.
        spelling = dict(enumerate(task.classes.ids if named else range(len(task.classes)))) | dict(
            zip(labels, given.tolist(), strict=True)
        )
        self.classes_, self._columns = np.unique(list(spelling.values()), return_index=True)

        raw = torch.tensor(X)
        images = Images(F.normalize(raw, dim=1), torch.tensor(labels)[which], raw.norm(dim=1), vector_keys(X))
        shots = Shots(seed=self.seed)
        prompts = fitting.search_on(task, images, shots, self.search, self.scoring)
        self.run_ = adapting.adapt_on(task, prompts, images, shots, self.head)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        logits = self.run_.classifier.logits(torch.tensor(validate_data(self, X, dtype=np.float32, reset=False)))
        return logits.double().softmax(1).numpy()[:, self._columns]

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(1)]
