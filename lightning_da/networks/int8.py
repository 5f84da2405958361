"""Runs a frozen ViT's large layers in int8 on a CPU.

A few tokens have huge activations, which ruin a scale that a batch shares. So each token has its own, and an image's
features do not depend on the others in its batch.
"""

import platform
from copy import deepcopy

import torch
from torch import Tensor, nn

# Without VNNI, a processor adds pairs of products in 16 bits, which weights of 8 bits would overflow.
_LARGEST_WEIGHT = 63
_ZERO = 128


class Int8Linear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        weight = layer.weight.detach().float()
        self.bias = torch.zeros(len(weight)) if layer.bias is None else layer.bias.detach().float()
        self.scales = weight.abs().amax(1).clamp(min=1e-8) / _LARGEST_WEIGHT
        self.zeros = torch.zeros(len(weight), dtype=torch.long)
        self.packed = torch.ops.onednn.qlinear_prepack((weight / self.scales[:, None]).round().to(torch.int8), None)

    def forward(self, x: Tensor) -> Tensor:
        x = x.float()
        scale = torch.maximum(x.amax(-1, keepdim=True), -x.amin(-1, keepdim=True)).clamp_(min=1e-8) / 127
        steps = (x / scale).add_(_ZERO + 0.5).to(torch.uint8)
        y = torch.ops.onednn.qlinear_pointwise(
            steps, 1.0, _ZERO, self.packed, self.scales, self.zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(self.bias, y, scale, out=y)


def gains_from_int8(network: nn.Module, device: torch.device) -> bool:
    """With AMX, bf16 is so quick that rounding the activations would cost what int8 saves."""
    from timm.models import VisionTransformer

    capabilities: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
    is_x86 = platform.machine().lower() in ("x86_64", "amd64") and torch.backends.mkldnn.is_available()
    is_slow_in_floats = device.type == "cpu" and is_x86 and not capabilities.get("amx_bf16")
    return is_slow_in_floats and any(isinstance(layer, VisionTransformer) for layer in network.modules())


def in_int8(network: nn.Module) -> nn.Module:
    """A copy for inference, with the linear layers of its ViT's blocks in int8."""
    from timm.layers import GELUTanh
    from timm.models import VisionTransformer

    replacements: dict[int, nn.Module] = {}
    for vit in (layer for layer in network.modules() if isinstance(layer, VisionTransformer)):
        for layer in vit.blocks.modules():
            if type(layer) is nn.Linear:
                replacements[id(layer)] = Int8Linear(layer)
            elif isinstance(layer, GELUTanh):  # The exact one is quicker, and differs far less than int8 does.
                replacements[id(layer)] = nn.GELU()
    return deepcopy(network, replacements)
