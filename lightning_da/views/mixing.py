"""What one domain's images take over from the other's."""

import torch
from torch import Tensor

from lightning_da.losses import full_precision
from lightning_da.views.draws import stretch, uniform


def half_of_the_classes(masks: Tensor, num_classes: int) -> Tensor:
    """ClassMix: marks the pixels of a random half of the classes that each mask has, rounded up."""
    slots = (masks.long() + 1).clamp(min=0).flatten(1)  # Ignored pixels get slot 0, which is never chosen.
    is_present = torch.zeros(len(masks), num_classes + 1, dtype=torch.bool, device=masks.device)
    is_present.scatter_(1, slots, True)
    is_present[:, 0] = False
    lots = torch.rand(is_present.shape, device=masks.device).masked_fill(~is_present, 2.0)
    is_chosen = lots.argsort(1).argsort(1) < (is_present.sum(1, keepdim=True) + 1) // 2
    return is_chosen.gather(1, slots).view(masks.shape)


def boxes(masks: Tensor) -> Tensor:
    """CutMix: marks a random rectangle in each mask."""
    like = masks.float()
    side = uniform(like, 0.3, 0.8)
    return stretch(like, 1, side) & stretch(like, 2, side)


def rolled(*maps: Tensor) -> list[Tensor]:
    """Images and masks moved by one random offset. What leaves at one edge comes back at the other."""
    offsets = [int(torch.randint(side, ())) for side in maps[0].shape[-2:]]
    return [layer.roll(offsets, (-2, -1)) for layer in maps]


def partners(x: Tensor, count: int) -> Tensor:
    """`count` samples of a batch, which is repeated if it has fewer."""
    return x[torch.arange(count, device=x.device) % len(x)]


@full_precision
def with_low_frequencies_of(x: Tensor, style: Tensor, beta: float) -> Tensor:
    """FDA: `x` with the Fourier amplitudes of `style` at up to ⌊β · shorter side⌋ cycles along each axis."""
    height, width = x.shape[2:]
    band = int(beta * min(height, width))
    spectrum = torch.fft.rfft2(x)
    rows = torch.arange(height, device=x.device)
    columns = torch.arange(spectrum.shape[3], device=x.device)
    is_low = (torch.minimum(rows, height - rows) <= band)[:, None] & (columns <= band)
    wanted = torch.fft.rfft2(style)
    swapped = torch.polar(wanted.abs(), spectrum.angle())
    # The mean of a normalised image can be negative. That of its pixels cannot, so its sign is not part of the phase.
    swapped[..., 0, 0] = wanted[..., 0, 0]
    return torch.fft.irfft2(torch.where(is_low, swapped, spectrum), s=(height, width))
