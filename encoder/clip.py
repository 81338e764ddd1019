"""Runs an open_clip model on its fastest safe path."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import tee
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..cache.memory import keep_freed_memory
from ..cache.store import Modality
from .devices import Feeder, Halving, find_devices
from .geometry import Geometry
from .options import Compute
from .tokens import Tokenizer
from .towers.choice import PROBE_TEXTS, Choice, choose, fast_dtypes, probe_images
from .towers.prefix_tree import TreeTower, sort_prompts
from .towers.resnet import ClipResNet
from .towers.vit import ClipVit, TimmVit
from .weights import load_open_clip

TEXTS_AT_ONCE = 16_384  # tokenized and sorted together
# On a CPU a batch should stay in the cache, and on a GPU it should fill the device.
CPU_TOKENS, GPU_TOKENS = 2048, 65_536
GPU_IMAGES = 256


class ClipEncoder:
    def __init__(self, name: str, pretrained: str | None, compute: Compute) -> None:
        keep_freed_memory()
        device = find_devices(compute.device)[0]
        model, tokenizer, self.info = load_open_clip(name, pretrained)
        self.model, self.tokenizer, self.feeder = model.to(device), Tokenizer(tokenizer), Feeder(device)
        self.on_gpu = device.type != "cpu"
        self.dtypes = fast_dtypes(device) if compute.precision == "auto" else []

        preprocess = self.info.identity["preprocess"]
        height, width = np.broadcast_to(preprocess["size"], 2).tolist()
        mode, interpolation, fill = (preprocess[k] for k in ("resize_mode", "interpolation", "fill_color"))
        vectorised = compute.precision == "auto" and torch.backends.cpu.get_cpu_capability().startswith("AVX")
        self.geometry = Geometry(height, width, mode, interpolation, fill, vectorised, device.type == "cuda")
        mean, std = (torch.tensor(preprocess[name], device=device) for name in ("mean", "std"))
        self._gain, self._shift = (1 / (255 * std)).repeat(width), (-mean / std).repeat(width)

        patch = self.info.identity["config"]["vision_cfg"].get("patch_size") or 14
        on_cpu = max(1, CPU_TOKENS * patch**2 // (height * width))
        self.batch_size = compute.batch_size or (GPU_IMAGES if self.on_gpu else on_cpu)

    @cached_property
    def image_tower(self) -> Choice:
        probe = probe_images((self.geometry.height, self.geometry.width)).to(self.feeder.device)
        builders = ClipVit, partial(ClipVit, exact_qkv=True), TimmVit, ClipResNet
        return choose(self.model, self.model.encode_image, builders, self._normalise(probe), self.dtypes)

    @cached_property
    def text_tower(self) -> Choice:
        probe = self.feeder.send(self.tokenizer(PROBE_TEXTS)).long()
        return choose(self.model, self.model.encode_text, [TreeTower], probe, self.dtypes)

    def origin(self, modality: Modality) -> dict[str, Any]:
        choice = self.image_tower if modality == "image" else self.text_tower
        return {"device": self.feeder.device.type, "precision": choice.precision, "tuned": choice.tuned}

    def _normalise(self, pixels: Tensor) -> Tensor:
        """(n, H, W, 3) bytes -> (n, 3, H, W) floats, still channels-last in memory."""
        rows = pixels.flatten(2).float().mul_(self._gain).add_(self._shift)
        return rows.view(pixels.shape).permute(0, 3, 1, 2)

    def _embed_pictures(self, pictures: list[np.ndarray]) -> Tensor:
        by_shape: dict[tuple[int, ...], list[int]] = {}
        for place, picture in enumerate(pictures):
            by_shape.setdefault(picture.shape, []).append(place)
        parts = [self.geometry.enlarge(self.feeder.send([pictures[i] for i in same])) for same in by_shape.values()]
        pixels = parts[0]
        if len(parts) > 1:
            pixels = torch.cat(parts)[self.feeder.send(np.argsort(np.concatenate(list(by_shape.values()))))]
        return self.image_tower.tower(self._normalise(pixels))

    def embed_images(self, batches: Iterable[list[np.ndarray]]) -> Iterator[np.ndarray]:
        return self.feeder.receive(map(Halving(self._embed_pictures), batches))

    def _token_batches(self, texts: Sequence[str]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        alphabetical = np.array(sorted(range(len(texts)), key=texts.__getitem__))
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            places = alphabetical[start : start + TEXTS_AT_ONCE]
            tokens = self.tokenizer([texts[i] for i in places.tolist()])
            order, cost = np.arange(len(tokens)), np.full(len(tokens), tokens.shape[1])
            if self.text_tower.tuned:
                order, cost = sort_prompts(tokens)
            batch = cost.cumsum() // (GPU_TOKENS if self.on_gpu else CPU_TOKENS)
            for rows in np.split(order, np.flatnonzero(np.diff(batch)) + 1):
                yield places[rows], tokens[rows]

    def embed_texts(self, texts: Sequence[str]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        embed = Halving[np.ndarray](lambda tokens: self.text_tower.tower(self.feeder.send(tokens).long()))
        ahead, behind = tee(self._token_batches(texts))
        for vectors, (places, _) in zip(self.feeder.receive(embed(t) for _, t in ahead), behind, strict=True):
            yield places, vectors

    def overflows(self, text: str) -> bool:
        return self.tokenizer.overflows(text)
