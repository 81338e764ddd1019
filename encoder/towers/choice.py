"""Picks the fastest form of a tower that agrees with open_clip's float32 output on this device."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .blocks import Tower, Unsupported

# The promise is 0.9995 on users' inputs. Real pictures lose up to three times what the probes do.
LEAST_COSINE = 0.99985
LEAST_COSINE_FLOAT32 = 0.99999

PROBE_TEXTS = (
    "a photo of a dog.",
    "a photo of a dog, a type of pet!",
    "a blurry satellite photo of the river.",
    "The petals are long, thin and orange, with dark spots near the centre of the flower.",
)


@dataclass(frozen=True)
class Choice:
    tower: Tower
    dtype: torch.dtype
    tuned: bool

    @property
    def precision(self) -> str:
        return str(self.dtype).removeprefix("torch.")


def probe_images(size: Sequence[int]) -> Tensor:
    """Four fixed pictures, (4, H, W, 3) in bytes: two of faint texture and two of flat shapes.

    Rounding hurts faint, smooth pictures most. On bright noise a ResNet loses a sixth of what it does on photos.
    """
    generator = torch.Generator().manual_seed(0)
    octaves = [
        F.interpolate(torch.randn(3, side, side, generator=generator)[None], size=list(size), mode="bicubic")
        for side in (2, 4, 8, 16, 32, 64)
    ]
    grey = torch.stack([octave / 4 + octave.mean(1, keepdim=True) for octave in octaves])
    pictures = [
        2 * grey[2:].sum(0) + torch.tensor([50, 75, 90])[:, None, None],
        8 * grey[1:].sum(0) + 100,
        110 * (octaves[1] + octaves[2] > 0) + 4 * grey[5] + 60,
        120 * (grey[1:5].sum(0) > 0.5) + 20 * octaves[1] + 50,
    ]
    return torch.cat(pictures).clamp(0, 255).byte().permute(0, 2, 3, 1).contiguous()


def fast_dtypes(device: torch.device) -> list[torch.dtype]:
    """The narrow types that this hardware runs faster than float32."""
    if device.type == "cuda":
        major = torch.cuda.get_device_capability(device)[0]
        return [torch.float16] * (major >= 7) + [torch.bfloat16] * (major >= 8)
    if device.type == "mps":
        return [torch.float16]
    if torch.cpu._is_avx512_bf16_supported():
        return [torch.bfloat16]
    # With AVX-512 but no VNNI, int8 gains less than its rounding costs.
    gains = torch.backends.cpu.get_cpu_capability() == "AVX2" or torch.cpu._is_vnni_supported()
    return [torch.int8] if gains and hasattr(torch.ops.onednn, "qlinear_pointwise") else []


def _forms(
    model: Any, plain: Tower, builders: Sequence[Callable[[Any, torch.dtype], Tower]], dtype: torch.dtype
) -> Iterator[Choice]:
    for build in builders:
        with suppress(Unsupported):
            yield Choice(build(model, dtype), dtype, tuned=True)

    def autocast(inputs: Tensor) -> Tensor:
        with torch.autocast(inputs.device.type, dtype):
            return plain(inputs).float()

    if dtype.itemsize == 2:
        yield Choice(autocast, dtype, tuned=False)


def choose(
    model: Any,
    plain: Tower,
    builders: Sequence[Callable[[Any, torch.dtype], Tower]],
    probe: Tensor,
    dtypes: Sequence[torch.dtype],
) -> Choice:
    reference = plain(probe)

    def agrees(choice: Choice) -> bool:
        least = LEAST_COSINE_FLOAT32 if choice.dtype == torch.float32 else LEAST_COSINE
        return bool(F.cosine_similarity(choice.tower(probe), reference).mean() >= least)

    forms = chain.from_iterable(_forms(model, plain, builders, dtype) for dtype in (*dtypes, torch.float32))
    return next(filter(agrees, forms), Choice(plain, torch.float32, tuned=False))
