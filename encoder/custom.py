"""Runs a model that a user has plugged in."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image

from ..cache.encoders import EncoderInfo, identify
from ..cache.messages import InputError
from ..cache.plugins import load_function
from ..cache.store import Modality
from .devices import Halving
from .options import Compute


class PluggedEncoder:
    geometry = None
    on_gpu = False

    def __init__(self, reference: str, compute: Compute) -> None:
        self.reference, self.batch_size = reference, compute.batch_size or 32
        make = load_function(reference)
        try:
            self.model = make()
            name, scale = str(self.model.name), float(self.model.logit_scale)
            self._images = Halving(self._checked(self.model.encode_images))
            self._texts = Halving(self._checked(self.model.encode_texts))
        except Exception as error:
            raise InputError(f"{reference} gave no usable encoder: {type(error).__name__}: {error}") from error
        identity = {"plugin": name}
        width = self._texts(["a photo"]).shape[1]
        self.info = EncoderInfo(identify(identity), name, None, width, scale, identity, plugin=reference)

    def _checked(self, encode: Callable[[list], Any]) -> Callable[[list], torch.Tensor]:
        def run(inputs: list) -> torch.Tensor:
            try:
                with torch.inference_mode():
                    vectors = torch.as_tensor(encode(inputs)).float().cpu()
            except torch.OutOfMemoryError:
                raise
            except Exception as error:
                raise InputError(f"{self.reference} raised {type(error).__name__}: {error}") from error
            if vectors.ndim != 2 or len(vectors) != len(inputs):
                raise InputError(f"{self.reference} gave shape {tuple(vectors.shape)} for {len(inputs)} inputs.")
            return vectors

        return run

    def origin(self, modality: Modality) -> dict[str, Any]:
        return {"plugin": self.reference}

    def embed_images(self, batches: Iterable[list[np.ndarray]]) -> Iterator[np.ndarray]:
        for batch in batches:
            yield self._images([Image.fromarray(pixels) for pixels in batch]).numpy()

    def embed_texts(self, texts: Sequence[str]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for start in range(0, len(texts), self.batch_size):
            batch = list(texts[start : start + self.batch_size])
            yield np.arange(start, start + len(batch)), self._texts(batch).numpy()

    def overflows(self, text: str) -> bool:
        return False
