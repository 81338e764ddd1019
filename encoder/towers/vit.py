"""Vision transformers: open_clip's own, and timm's (SigLIP)."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .blocks import Attend, Block, Dense, Unsupported, run_blocks


def _within_images(count: int) -> Attend:
    def attend(qkv: Tensor, heads: int) -> Tensor:
        query, key, value = qkv.view(count, len(qkv) // count, 3, heads, -1).permute(2, 0, 3, 1, 4)
        return F.scaled_dot_product_attention(query, key, value).transpose(1, 2).reshape(len(qkv), -1)

    return attend


class Patches:
    """The patch convolution as one matrix product over channels-last pixels."""

    def __init__(self, conv: Any, dtype: torch.dtype) -> None:
        self.size = conv.kernel_size
        self.dense = Dense(conv.weight.permute(0, 2, 3, 1).flatten(1), conv.bias, dtype)

    def __call__(self, pixels: Tensor) -> Tensor:
        """(images, 3, H, W) -> (images, patches, width), in float32."""
        high, wide = self.size
        grid = pixels.permute(0, 2, 3, 1).unfold(1, high, high).unfold(2, wide, wide).permute(0, 1, 2, 4, 5, 3)
        flat = grid.to(self.dense.dtype, memory_format=torch.contiguous_format).reshape(-1, high * wide * 3)
        return self.dense(flat).float().unflatten(0, (len(pixels), -1))


class ClipVit:
    """Pools the class token, so the last block is finished for that token alone."""

    def __init__(self, model: Any, dtype: torch.dtype) -> None:
        self.vit = vit = model.visual
        if getattr(vit, "pool_type", None) != "tok" or vit.attn_pool is not None:
            raise Unsupported
        self.patches = Patches(vit.conv1, dtype)
        self.blocks = [Block(block, dtype) for block in vit.transformer.resblocks]

    def __call__(self, pixels: Tensor) -> Tensor:
        vit, count = self.vit, len(pixels)
        x = torch.cat([vit.class_embedding.expand(count, 1, -1), self.patches(pixels)], 1)
        x = vit.ln_pre(x.add_(vit.positional_embedding))
        x = run_blocks(self.blocks, x.flatten(0, 1), _within_images(count), slice(None, None, x.shape[1]))
        return vit.ln_post(x) @ vit.proj


class TimmVit:
    def __init__(self, model: Any, dtype: torch.dtype) -> None:
        self.visual, self.dtype = model.visual, dtype
        trunk: Any = getattr(model.visual, "trunk", None)
        if type(trunk).__name__ != "VisionTransformer" or trunk.num_prefix_tokens:
            raise Unsupported
        self.patches = Patches(trunk.patch_embed.proj, dtype)
        self.blocks = [Block(block, dtype) for block in trunk.blocks]

    def __call__(self, pixels: Tensor) -> Tensor:
        trunk, count = self.visual.trunk, len(pixels)
        x = trunk.norm_pre(self.patches(pixels).add_(trunk.pos_embed))
        x = run_blocks(self.blocks, x.flatten(0, 1), _within_images(count), None)
        return self.visual.head(trunk.forward_head(trunk.norm(x.unflatten(0, (count, -1)))))
