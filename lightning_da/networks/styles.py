"""Random changes of an image's or a feature map's style that leave its shapes alone."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lightning_da.errors import UsageError


def random_convolution(images: Tensor, kernel_sizes: list[int], mix: bool) -> Tensor:
    """The images under one fresh random filter: blended with them at a random ratio, or else used half the time."""
    # Drawn on the CPU, so that no choice waits for the device.
    side, channels, share = kernel_sizes[torch.randint(len(kernel_sizes), ())], images.shape[1], float(torch.rand(()))
    if not mix and share < 0.5:
        return images
    weight = torch.randn(channels, channels, side, side, device=images.device) / (channels**0.5 * side)
    filtered = F.conv2d(images, weight.to(images.dtype), padding=side // 2).to(images.dtype)
    return images.lerp(filtered, share) if mix else filtered


def mix_styles(maps: Tensor, partners: Tensor, own_share: Tensor) -> Tensor:
    """Give each sample a blend of its own and its partner's mean and deviation, per channel and over positions."""
    if maps.ndim < 3 or maps[0, 0].numel() < 2:
        raise UsageError(
            f"MixStyle needs maps of (samples, channels, positions...), but got {tuple(maps.shape)}. "
            "Name earlier layers in mix_after."
        )
    variance, mean = torch.var_mean(maps.detach().float(), dim=tuple(range(2, maps.ndim)), keepdim=True)
    deviation, own_share = (
        (variance + 1e-6).sqrt(),
        own_share.to(maps.device, non_blocking=True).view(-1, *[1] * (maps.ndim - 1)),
    )
    partners = partners.to(maps.device, non_blocking=True)
    gain = deviation[partners].lerp(deviation, own_share) / deviation
    return torch.addcmul(mean[partners].lerp(mean, own_share) - mean * gain, maps, gain).to(maps.dtype)


def early_stages(network: nn.Module) -> list[str]:
    """The names of a ResNet's first two stages, or of another network's first two convolutions but its last."""
    layers = dict(network.named_modules())
    if {"layer1", "layer2"} <= layers.keys():
        return ["layer1", "layer2"]
    return [name for name, layer in layers.items() if isinstance(layer, nn.Conv1d | nn.Conv2d)][:-1][:2]
