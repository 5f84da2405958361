"""Virtual adversarial training (Miyato et al., TPAMI 2019)."""

from collections.abc import Callable

import torch
from torch import Tensor

from lightning_da.losses.classification import kl_divergence
from lightning_da.losses.lengths import typical_length, unit_length
from lightning_da.losses.precision import full_precision


def virtual_adversarial_loss(
    network: Callable[[Tensor], Tensor], x: Tensor, logits: Tensor, radius: float | None = None
) -> Tensor:
    """How far the predictions `logits` for `x` move under the worst nearby change of the inputs."""
    return kl_divergence(logits, network(adversarial_inputs(network, x, logits, radius)))


@full_precision
def adversarial_inputs(
    network: Callable[[Tensor], Tensor], x: Tensor, logits: Tensor, radius: float | None = None
) -> Tensor:
    """Each sample moved by `radius` in the direction that changes its prediction most.

    The radius defaults to a tenth of the samples' typical length, which is about the paper's 3.5 for its digits.
    """
    x = x.detach()
    length = typical_length(x) / 10 if radius is None else radius
    direction = unit_length(torch.randn_like(x))
    # The paper's probe of 1e-6 is below float32's resolution, and works only through the noise in its network.
    probe = (direction * (length / 35)).requires_grad_()
    (gradient,) = torch.autograd.grad(kl_divergence(logits, network(x + probe)), probe)
    flat = gradient.flatten(1).abs().amax(1).view(-1, *[1] * (x.ndim - 1))
    return x + length * torch.where(flat > 0, unit_length(gradient / flat), direction)
