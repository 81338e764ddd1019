"""A cache as the search stage sees it: splits, the held-out part, and draws of shots."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..cache.keys import text_keys, view_keys
from ..cache.library import Library
from ..cache.memory import keep_freed_memory
from ..cache.messages import InputError, log, some
from ..cache.options import PathLike
from ..cache.store import Cache, Split
from .images import Images
from .limits import check_size, shots_that_fit
from .options import Reading, Shots

HELD_OUT = 5  # with no test split, one image in this many stands in for it


@dataclass(frozen=True)
class Members:
    """Some rows of a split. No vector is read until `Task.read` is given them."""

    split: Split
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: np.ndarray) -> "Members":
        return Members(self.split, self.rows[index])

    @property
    def keys(self) -> np.ndarray:
        return self.split.keys[self.rows]

    @property
    def labels(self) -> np.ndarray:
        return self.split.labels[self.rows]

    @property
    def paths(self) -> list[str]:
        return [self.split.paths[row] for row in self.rows.tolist()]

    def without(self, keys: np.ndarray) -> "Members":
        return self[~np.isin(self.keys, keys)]

    def by_class(self) -> list[np.ndarray]:
        """Each class's distinct images, in the order of their content hash, as places in these members."""
        labels, keys = self.labels, self.keys
        order = np.argsort(keys.view(">u8")[::2].astype(np.uint64))
        order = order[np.argsort(labels[order], kind="stable")]
        repeated = np.zeros(len(order), bool)
        repeated[1:] = (keys[order[1:]] == keys[order[:-1]]) & (labels[order[1:]] == labels[order[:-1]])
        order = order[~repeated & (labels[order] >= 0)]
        return np.split(order, np.searchsorted(labels[order], np.arange(1, labels.max(initial=0) + 1)))


def find_device(name: str) -> torch.device:
    kind, _, index = name.partition(":")
    if name != "cpu" and not (
        kind == "cuda" and (index or "0").isdecimal() and int(index or 0) < torch.cuda.device_count()
    ):
        raise InputError(f"The search stage runs on cpu or cuda, and there is no device {name!r} here.")
    return torch.device(name)


class Task:
    def __init__(self, cache: PathLike, reading: Reading = Reading()) -> None:
        keep_freed_memory()
        self.cache, self.sources = Cache(cache), reading.sources
        self.encoder, self.device = self.cache.encoder(reading.model), find_device(reading.device)
        self.scale, self.classes = self.encoder.logit_scale, self.cache.classes()

    def check_classes(self) -> None:
        if len(self.classes) < 2:
            raise InputError(
                f"A classifier needs two classes, and {self.cache.path} has {len(self.classes)}. "
                "Encode labelled images, or give names with `promptsieve encode --classes`."
            )

    @cached_property
    def library(self) -> Library:
        self.check_classes()
        return self.cache.library()

    def _whole(self, name: str) -> Members:
        split = self.cache.split(name)
        return Members(split, np.arange(len(split.keys)))

    @cached_property
    def _train_and_test(self) -> tuple[Members | None, Members | None]:
        names = self.cache.split_names()
        train, test = (self._whole(name) if name in names else None for name in ("train", "test"))
        if train is None or (test is not None and (test.labels >= 0).any()):
            return train, test
        held = train.keys[np.concatenate([rows[: len(rows) // HELD_OUT] for rows in train.by_class()])]
        if not len(held):
            return train, test
        log.warning(
            "There is no labelled test split, so a fixed fifth of each class is held out: %d images.", len(held)
        )
        return train.without(held), train[np.isin(train.keys, held)]

    def members(self, name: str) -> Members:
        usual = dict(zip(("train", "test"), self._train_and_test, strict=True)).get(name)
        return self._whole(name) if usual is None else usual

    def labelled(self, name: str) -> Members:
        members = self.members(name)
        if not (members.labels >= 0).any():
            raise InputError(f"The split '{name}' of {self.cache.path} has no labelled images.")
        return members[members.labels >= 0]

    @property
    def has_test(self) -> bool:
        test = self._train_and_test[1]
        return test is not None and bool((test.labels >= 0).any())

    def test_keys(self) -> np.ndarray:
        test = self._train_and_test[1]
        return text_keys([]) if test is None else test.keys

    def for_learning(self, name: str, oracle: bool) -> Members:
        """A labelled split whose labels may steer a classifier."""
        if name == "test" and not oracle:
            raise InputError("Test labels steer nothing. To measure an upper bound with them, add --oracle.")
        return self.labelled(name)

    def read_keys(self, keys: np.ndarray, labels: np.ndarray, what: str) -> Images:
        if not len(keys):
            empty = torch.empty(0, self.encoder.width, device=self.device)
            return Images(empty, empty[:, 0].long(), empty[:, 0], keys)
        rows = self.cache.vectors(self.encoder, "image").read(keys, what)
        vectors, numbers, norms = (torch.from_numpy(a).to(self.device) for a in (rows.vectors, labels, rows.norms))
        return Images(F.normalize(vectors.float(), dim=1), numbers.long(), norms, keys)

    def read(self, members: Members) -> Images:
        return self.read_keys(members.keys, members.labels, f"images of the split '{members.split.name}'")

    def views(self, images: Images) -> list[Images]:
        """The augmented views that the cache has of these images. One that lacks a view stands in for it."""
        found: list[Images] = []
        vectors, labels = self.cache.vectors(self.encoder, "image"), images.labels.cpu().numpy()
        while (has := vectors.has(keys := view_keys(images.keys, len(found) + 1))).any():
            found.append(self.read_keys(np.where(has, keys, images.keys), labels, "views"))
        return found

    def text_vectors(self, texts: list[str]) -> tuple[Tensor, Tensor]:
        """(n, D) unit vectors in float16, and their raw norms."""
        rows = self.cache.vectors(self.encoder, "text").read(text_keys(texts), f"prompts for {self.encoder}")
        return torch.from_numpy(rows.vectors).to(self.device), torch.from_numpy(rows.norms).to(self.device)

    def padded(self, texts: list[list[str]]) -> tuple[Tensor, Tensor]:
        """Each class's text vectors (C, J, D) in float16, and which of them exist (C, J)."""
        lengths = torch.tensor([len(own) for own in texts], device=self.device)
        valid = torch.arange(int(lengths.max()), device=self.device) < lengths[:, None]
        vectors = torch.zeros(*valid.shape, self.encoder.width, dtype=torch.float16, device=self.device)
        if valid.any():
            vectors[valid] = self.text_vectors([text for own in texts for text in own])[0]
        return vectors, valid

    def draw(self, shots: Shots) -> Images:
        """The real labelled images to learn from. For one seed, a smaller draw is part of a larger one."""
        train = self._train_and_test[0]
        unlabelled = not shots.oracle and (train is None or not (train.labels >= 0).any())
        if shots.count == 0 or (unlabelled and shots.count is None):
            return self.read_keys(text_keys([]), np.empty(0, int), "")
        members = self.labelled("test" if shots.oracle else "train")
        by_class, count = members.by_class(), shots.count
        sizes = np.pad([len(rows) for rows in by_class], (0, len(self.classes) - len(by_class)))
        if count is None and 0 < (fit := shots_that_fit(sizes)) < sizes.max():
            log.warning("There are more labelled images than the limit, so %d of each class are drawn.", count := fit)
        check_size(sizes if count is None else sizes.clip(max=count))
        wanted = shots.count or 1
        if short := [f"{name} ({n})" for name, n in zip(self.classes.names, sizes, strict=True) if n < wanted]:
            log.warning(
                "These classes have fewer than %d training images, and use what they have: %s.", wanted, some(short)
            )
        drawn = (np.random.default_rng([shots.seed, label]).permutation(rows) for label, rows in enumerate(by_class))
        return self.read(members[np.concatenate([rows[:count] for rows in drawn])])

    def support(self, shots: Shots) -> Images:
        """The named support set, or no images."""
        if shots.support is None:
            return self.draw(Shots(0))
        return self.read(self.for_learning(shots.support, shots.oracle))

    def given_labels(self, shots: Shots) -> np.ndarray:
        """The keys of the support set if people labelled it, and none if it was retrieved or generated."""
        if shots.support is None or "support" in self.cache.split(shots.support).about:
            return text_keys([])
        return self.labelled(shots.support).keys
