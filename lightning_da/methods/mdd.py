from typing import ClassVar

import torch
from torch import Tensor

from lightning_da.core import Activations, Method, SharedArguments, Unpack
from lightning_da.losses import margin_disparity
from lightning_da.networks import reverse_gradient


class MDD(Method):
    """Margin disparity discrepancy: an auxiliary head agrees with the main one on the source and not on the target.

    Zhang, Liu, Long and Jordan, "Bridging Theory and Algorithm for Domain Adaptation", ICML 2019.
    <https://arxiv.org/abs/1904.05801>

        L = L_source + γ · CE(p′_source, ŷ_source) − mean log(1 − p′_target[ŷ_target]),    p′ = C′(R_λ f)

    ŷ is the main head's prediction. The encoder opposes C′ through the reversal, whose λ ramps up.

    Deviation: the ramp spans the run, where the authors' takes a fixed number of steps.

    Args:
        margin: γ.
        reversal: The value that λ ramps to.
    """

    default_layers: ClassVar = {"bottleneck": "fc1024 bn relu drop", "head": "fc1024 relu drop"}

    def __init__(self, *, margin: float = 4.0, reversal: float = 0.1, **kwargs: Unpack[SharedArguments]) -> None:
        super().__init__(**kwargs)
        self.margin = margin
        self.reversal = reversal
        self.auxiliary = self.build_head()

    def penalty(self, a: Activations) -> Tensor:
        reversed_features = reverse_gradient(torch.cat(a.features), self.reversal * self.ramp)
        auxiliary = self.auxiliary(reversed_features).split([len(features) for features in a.features])
        disparity = margin_disparity(a.outputs.source, a.outputs.target, auxiliary[0], auxiliary[1], self.margin)
        return self.track("loss/disparity", disparity)
