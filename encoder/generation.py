"""SuS-SD: generates a support set's images with a diffusers pipeline."""

import inspect
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from ..cache.files import staged
from ..cache.keys import digest
from ..cache.messages import InputError, log, progress, require
from .devices import find_devices
from .options import Painter

PAPER = Painter("CompVis/stable-diffusion-v1-4", steps=85, guidance=9.5, size=512)


def settled(painter: Painter) -> Painter:
    """With the preset filled in under whatever the user has set."""
    if painter.pipeline and not painter.preset:
        return painter
    return replace(
        PAPER, **{name: value for name, value in asdict(painter).items() if value is not None and name != "preset"}
    )


def _load(painter: Painter, device_name: str | None) -> Any:
    diffusers, device = require("diffusers", "generate"), find_devices(device_name)[0]
    try:
        pipeline = diffusers.DiffusionPipeline.from_pretrained(painter.pipeline, use_safetensors=True)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"Cannot load the pipeline {painter.pipeline}: {str(error).splitlines()[0]}") from error
    if "prompt" not in inspect.signature(pipeline.__call__).parameters:
        raise InputError(f"{painter.pipeline} is a {type(pipeline).__name__}, which takes no text prompt.")
    pipeline.set_progress_bar_config(disable=True)
    return pipeline.to(device, torch.float32 if device.type == "cpu" else torch.float16)


def generate(
    prompts: Sequence[str], folder: Path, painter: Painter, seed: int, device: str | None
) -> list[Path | None]:
    """An image for each prompt, or None where the pipeline's safety checker withheld it.

    An image's file name and noise come from its prompt, its turn and the settings. So a run goes on where it
    stopped, and gives the same images however it was split up.
    """
    painter, turns, files = settled(painter), Counter[str](), []
    for prompt in prompts:
        turns[prompt] += 1
        files.append(folder / f"{digest(repr((painter, seed, prompt, turns[prompt])).encode()).hex()}.png")
    missing = [
        (p, f)
        for p, f in zip(prompts, files, strict=True)
        if not f.exists() and not f.with_suffix(".withheld").exists()
    ]
    settings = {
        "num_inference_steps": painter.steps,
        "guidance_scale": painter.guidance,
        "height": painter.size,
        "width": painter.size,
    }
    pipeline = _load(painter, device) if missing else None
    for done, (prompt, file) in enumerate(missing):
        assert pipeline is not None
        progress("Generating images", done, len(missing))
        noise = torch.Generator().manual_seed(int(file.stem[:15], 16))
        try:
            result = pipeline(prompt=prompt, generator=noise, **{k: v for k, v in settings.items() if v is not None})
        except (ValueError, TypeError) as error:
            raise InputError(f"{painter.pipeline} refused these settings: {error}") from error
        withheld = any(getattr(result, "nsfw_content_detected", None) or ())
        with staged(file.with_suffix(".withheld") if withheld else file) as temporary:
            result.images[0].save(temporary, "PNG")
    if withheld_count := sum(not file.exists() for file in files):
        log.warning("The pipeline's safety checker withheld %d images.", withheld_count)
    return [file if file.exists() else None for file in files]
