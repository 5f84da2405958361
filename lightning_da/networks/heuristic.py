"""HDA's head."""

import math

import torch
from torch import Tensor, nn


class HeuristicHead(nn.Module):
    """Logits F(f) − Σ_k H_k(f): a fundament, less the domain-specific part that the heuristic heads learn."""

    def __init__(self, in_features: int, num_classes: int, num_heuristics: int = 3) -> None:
        super().__init__()
        self.fundament = nn.Linear(in_features, num_classes)
        self.heuristics = nn.ModuleList(nn.Linear(in_features, num_classes) for _ in range(num_heuristics))
        # The fundament starts near zero, so the logits start opposite to the heuristics, which differ in scale.
        for slope, layer in ((100, self.fundament), *enumerate(self.heuristics)):
            assert isinstance(layer, nn.Linear)
            nn.init.normal_(layer.weight, std=math.sqrt(2 / ((1 + slope**2) * in_features)))
            nn.init.zeros_(layer.bias)

    def parts(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The fundament and the heuristics' sum, in at least float32."""
        dtype = torch.promote_types(features.dtype, torch.float32)
        fundament = self.fundament(features).to(dtype)
        heuristics = [layer(features).to(dtype) for layer in self.heuristics]
        return fundament, torch.stack(heuristics).sum(0)

    def forward(self, features: Tensor) -> Tensor:
        fundament, heuristic = self.parts(features)
        return fundament - heuristic
