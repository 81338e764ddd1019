"""Pre-norm transformer blocks for inference.

Weights are cast once. The residual stream and the norms stay in float32, which is what keeps 16-bit
matrix products close to the float32 result.
"""

from collections.abc import Callable, Sequence
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Tower = Callable[[Tensor], Tensor]
Attend = Callable[[Tensor, int], Tensor]  # (tokens, 3 * width) and the head count -> (tokens, width)

QUICK_GELU = 1.702  # QuickGELU(x) = SiLU(1.702 x) / 1.702, so the factor folds into the weights


class Unsupported(Exception):
    """The model is not of the shape that a fast path handles."""


@cache
def _prefers_onednn(dtype: torch.dtype) -> bool:
    """In float32 torch calls MKL, which leaves AVX-512 unused on AMD's processors."""
    if not torch.backends.mkldnn.is_available():
        return False
    if dtype == torch.bfloat16:
        return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
    about = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
    return "AMD" in about.get("cpu_name", "") and torch.backends.cpu.get_cpu_capability() == "AVX512"


class Dense:
    """A linear layer in a chosen precision, with an optional SiLU."""

    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype, silu: bool = False) -> None:
        self.dtype, self.silu = dtype, silu
        self.weight, self.bias = weight.to(dtype), None if bias is None else bias.to(dtype)
        self.onednn = weight.device.type == "cpu" and _prefers_onednn(dtype)
        if self.onednn:
            self.weight = torch.ops.mkldnn._reorder_linear_weight(self.weight, 1024)

    def __call__(self, x: Tensor) -> Tensor:
        x = x.to(self.dtype)
        if self.onednn:
            after = "swish" if self.silu else "none"
            return torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, after, [], "")
        x = F.linear(x, self.weight, self.bias)
        return F.silu(x, inplace=True) if self.silu else x


class Block:
    def __init__(self, block: nn.Module, dtype: torch.dtype) -> None:
        """Takes one of open_clip's blocks, or one of timm's."""
        b = dict(block.named_modules(remove_duplicate=False))
        self.heads: int = getattr(b.get("attn"), "num_heads", 0)
        try:
            if "ln_1" in b:
                names = "ln_1", "attn.out_proj", "ln_2", "mlp.c_fc", "mlp.gelu", "mlp.c_proj"
                qkv = "attn.in_proj_weight", "attn.in_proj_bias"
            else:
                names = "norm1", "attn.proj", "norm2", "mlp.fc1", "mlp.act", "mlp.fc2"
                qkv = "attn.qkv.weight", "attn.qkv.bias"
            self.norm1, out, self.norm2, up, act, down = (b[name] for name in names)
            self.qkv = Dense(block.get_parameter(qkv[0]), block.get_parameter(qkv[1]), dtype)
        except (KeyError, AttributeError) as error:
            raise Unsupported from error
        quick = type(act).__name__ == "QuickGELU"
        up_weight, up_bias, down_weight = (
            up.get_parameter("weight"),
            up.get_parameter("bias"),
            down.get_parameter("weight"),
        )
        if quick:
            up_weight, up_bias = up_weight * QUICK_GELU, up_bias * QUICK_GELU
            down_weight = down_weight / QUICK_GELU
        self.act = nn.Identity() if quick else act
        self.out = Dense(out.get_parameter("weight"), out.get_parameter("bias"), dtype)
        self.up = Dense(up_weight, up_bias, dtype, silu=quick)
        self.down = Dense(down_weight, down.get_parameter("bias"), dtype)

    def __call__(self, x: Tensor, attend: Attend, keep: Tensor | slice | None = None) -> Tensor:
        """x: (tokens, width), overwritten. Only the tokens in `keep` are finished."""
        mixed = attend(self.qkv(self.norm1(x)), self.heads)
        if keep is not None:
            x, mixed = x[keep].contiguous(), mixed[keep].contiguous()
        x += self.out(mixed)
        x += self.down(self.act(self.up(self.norm2(x))))
        return x


def run_blocks(blocks: Sequence[Block], x: Tensor, attend: Attend, keep: Tensor | slice | None) -> Tensor:
    for block in blocks[:-1]:
        x = block(x, attend)
    return blocks[-1](x, attend, keep)
