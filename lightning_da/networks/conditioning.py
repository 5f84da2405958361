"""What a discriminator sees of a sample, when it is more than the feature itself."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from lightning_da.losses import full_precision


class MultilinearMap(nn.Module):
    """CDAN's outer product of features and probabilities or, given `random_width`, its randomised approximation."""

    feature_projection: Tensor
    class_projection: Tensor

    def __init__(self, num_features: int, num_classes: int, random_width: int | None = None) -> None:
        super().__init__()
        self.random_width, self.out_features = random_width, random_width or num_features * num_classes
        if random_width:
            self.register_buffer("feature_projection", torch.randn(num_features, random_width))
            self.register_buffer("class_projection", torch.randn(num_classes, random_width))

    def forward(self, features: Tensor, probabilities: Tensor) -> Tensor:
        if not self.random_width:
            return (probabilities.to(features.dtype)[:, :, None] * features[:, None]).flatten(1)
        scaled = probabilities @ self.class_projection / math.sqrt(self.random_width)
        return (features @ self.feature_projection) * scaled


@full_precision
def class_gradient(head: Callable[[Tensor], Tensor], features: Tensor, labels: Tensor) -> Tensor:
    """The gradient of each sample's logit for its label with respect to its feature, detached."""
    features = features.detach().requires_grad_()
    with torch.enable_grad():
        return torch.autograd.grad(head(features).gather(1, labels[:, None]).sum(), features)[0]


@full_precision
def task_relevant(features: Tensor, relevance: Tensor) -> Tensor:
    """ToAlign's f⁺: each channel weighted by its relevance, and the result scaled back to the feature's length."""
    weighted = relevance * features
    energy, weighted_energy = (rows.square().sum(1, keepdim=True) + 1e-12 for rows in (features, weighted))
    return weighted * (energy / weighted_energy).sqrt()
