"""Loads an open_clip model with the right weights and activation, and says which model it is."""

import json
from hashlib import sha256
from pathlib import Path
from typing import Any

import open_clip
import torch
import xxhash
from torch.overrides import TorchFunctionMode

from ..cache.encoders import EncoderInfo, canonical, identify
from ..cache.messages import InputError, check_choice, log, require, some


class _SkipRandomInit(TorchFunctionMode):
    """Drawing weights that the checkpoint then replaces takes longer than reading it."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if getattr(func, "__name__", "") in ("normal_", "uniform_", "kaiming_uniform_"):
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs)


def _resolve(name: str, pretrained: str | None) -> tuple[str, str | None, bool]:
    """The model, its weights, and whether those were trained with QuickGELU."""
    name, pretrained = canonical(name, pretrained)
    if ":" in name:
        if pretrained:
            raise InputError(f"{name} brings its own weights. Leave out --pretrained.")
        return name, None, False
    if name not in open_clip.list_models():
        alike = [model for model in open_clip.list_models() if model[:4].lower() == name[:4].lower()]
        raise InputError(
            f"open_clip has no model {name!r}. Some it has: {some(alike or ['ViT-B-32', 'ViT-L-14', 'RN50'], 12)}."
        )
    if pretrained and Path(pretrained).is_file():
        if not name.endswith("-quickgelu") and f"{name}-quickgelu" in open_clip.list_models():
            log.warning("%s runs with GELU. If it derives from OpenAI's weights, name %s-quickgelu.", pretrained, name)
        return name, pretrained, False
    tags = open_clip.list_pretrained_tags_by_model(name)
    pretrained = pretrained or ("openai" if "openai" in tags or not tags else tags[0])
    check_choice(f"checkpoint file, or weights tag of {name},", pretrained, tags)
    quick_gelu = open_clip.get_pretrained_cfg(name, pretrained).get("quick_gelu", False)
    return name.removesuffix("-quickgelu"), pretrained, quick_gelu


def _weights_hash(model: torch.nn.Module) -> str:
    """Of the values alone, so that it holds across file formats and renamed parameters."""
    tensors = (t for t in model.state_dict().values() if t.is_floating_point())
    return sha256(b"".join(sorted(xxhash.xxh3_128_digest(t.contiguous().numpy()) for t in tensors))).hexdigest()


def _tokenizer(name: str, config: dict[str, Any]) -> Any:
    repository = config.get("text_cfg", {}).get("hf_tokenizer_name")
    if not repository:
        return open_clip.get_tokenizer(name)
    transformers = require("transformers", "transformers")
    # timm's repositories have no config.json. Looking for one fails offline and behind a mirror.
    known = {"config": transformers.PretrainedConfig()} if repository.startswith("timm/") else {}
    return open_clip.get_tokenizer(name, **known)


def load_open_clip(name: str, pretrained: str | None) -> tuple[Any, Any, EncoderInfo]:
    """The model on the CPU in evaluation mode, its tokenizer, and its identity."""
    name, pretrained, quick_gelu = _resolve(name, pretrained)
    try:
        with _SkipRandomInit():
            model = open_clip.create_model(name, pretrained, force_quick_gelu=quick_gelu, require_pretrained=True)
        config = open_clip.get_model_config(name)
        tokenizer = _tokenizer(name, config)
    except Exception as error:  # each hub, file format and tower has errors of its own
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"Cannot load {name} ({pretrained or 'its own weights'}): {cause}") from error
    model.eval().requires_grad_(False)
    identity = {
        "weights": _weights_hash(model),
        "config": {**config, "quick_gelu": quick_gelu or config.get("quick_gelu", False)},
        "preprocess": open_clip.get_model_preprocess_cfg(model),
        "tokenizer": {"kind": type(tokenizer).__name__, "context": tokenizer.context_length},
    }
    identity = json.loads(json.dumps(identity))
    scale = float(model.logit_scale.exp())
    return (model, tokenizer, EncoderInfo(identify(identity), name, pretrained, config["embed_dim"], scale, identity))
