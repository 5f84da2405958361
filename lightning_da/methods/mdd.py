from typing import Any, ClassVar

import torch

from lightning_da.core import JointBatch, Method
from lightning_da.losses import margin_disparity
from lightning_da.networks import reverse_gradient


class MDD(Method):
    """Margin disparity discrepancy: an auxiliary head agrees with the main one on the source and not on the target.

    Zhang, Liu, Long and Jordan, "Bridging Theory and Algorithm for Domain Adaptation", ICML 2019.

        L = L_source + γ · CE(p′_source, ŷ_source) − mean log(1 − p′_target[ŷ_target]),    p′ = C′(R_λ f)

    ŷ is the main head's prediction. The encoder opposes C′ through the reversal, whose λ ramps up.

    Args:
        margin: γ.
        reversal: The value that λ ramps to.
    """

    default_layers: ClassVar = {"bottleneck": "fc1024 bn relu drop", "head": "fc1024 relu drop"}

    def __init__(self, *, margin: float = 4.0, reversal: float = 0.1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.margin, self.reversal = margin, reversal
        self.auxiliary = self.build_head()

    def adapt(self, batch: JointBatch) -> None:
        x_s, y_s, x_t = batch
        f_s, f_t = self.both(self.encoder, x_s, x_t)
        logits_s, logits_t = self.both(self.head, f_s, f_t)
        source = self.source_loss(logits_s, y_s)
        reversed_features = reverse_gradient(torch.cat([f_s, f_t]), self.reversal * self.ramp)
        auxiliary_s, auxiliary_t = self.auxiliary(reversed_features).split([len(f_s), len(f_t)])
        disparity = margin_disparity(logits_s, logits_t, auxiliary_s, auxiliary_t, self.margin)
        self.update(source + self.track("loss/disparity", disparity))
