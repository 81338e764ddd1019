"""Loads encoders, and only when a vector is really missing."""

import os
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from ..cache.encoders import DEFAULT_MODEL, LOCAL, EncoderInfo, canonical
from ..cache.messages import InputError
from ..cache.plugins import is_reference
from ..cache.store import Cache
from .datasets.entries import file_stamp
from .interface import Encoder
from .options import Compute, Model


def _local_files(model: Model) -> list[Path]:
    name = model.name or ""
    if name.startswith(LOCAL):
        return sorted(Path(name.removeprefix(LOCAL)).glob("*"))
    if is_reference(name):
        return [Path(name.rpartition(":")[0])]
    return [Path(model.pretrained)] if model.pretrained and os.path.isfile(model.pretrained) else []


@lru_cache(maxsize=1)
def _load(name: str, pretrained: str | None, compute: Compute, stamps: tuple[bytes, ...]) -> Encoder:
    if is_reference(name):
        from .custom import PluggedEncoder

        return PluggedEncoder(name, compute)
    from .clip import ClipEncoder

    return ClipEncoder(name, pretrained, compute)


def load_encoder(model: Model, compute: Compute) -> Encoder:
    """The last encoder is kept, until its files change."""
    name, pretrained = canonical(model.name or DEFAULT_MODEL, model.pretrained)
    stamps = tuple(file_stamp(os.path.abspath(file)) for file in _local_files(model))
    return _load(name, pretrained, compute, stamps)


@dataclass(frozen=True)
class LazyEncoder:
    """An encoder whose identity is known, and whose model may never be needed."""

    info: EncoderInfo
    model: Model
    compute: Compute

    @classmethod
    def for_cache(cls, cache: Cache, model: Model, compute: Compute) -> "LazyEncoder":
        known = any(info.answers_to(model.name, model.pretrained) for info in cache.encoders())
        if known and not _local_files(model):  # a local file may have changed under the same name
            return cls(cache.encoder(model.name, model.pretrained), Model(), compute)
        return cls(load_encoder(model, compute).info, model, compute)

    def load(self) -> Encoder:
        model = self.model
        if model == Model():
            if self.info.plugin:  # nothing that a cache or a run says is ever executed
                raise InputError(f"{self.info} is your own encoder. Name it with --model file.py:function.")
            model = Model(self.info.model, self.info.pretrained)
        encoder = load_encoder(model, self.compute)
        if encoder.info.id != self.info.id:
            differing = [k for k, v in self.info.identity.items() if encoder.info.identity.get(k) != v]
            raise InputError(
                f"These vectors were made by {self.info}, but the model that loads is {encoder.info}, "
                f"which differs in its {' and '.join(differing)}. Their vectors cannot be mixed."
            )
        return encoder
