from typing import Any, ClassVar

from lightning_da.core import JointBatch, Method
from lightning_da.losses import lmmd


class DSAN(Method):
    """Deep subdomain adaptation: match the two domains class by class.

    Zhu et al., "Deep Subdomain Adaptation Network for Image Classification", IEEE TNNLS 2021.

        L = L_source + w · λ · LMMD(f_source, f_target)

    λ ramps from 0 to 1, and the target's classes are the model's own soft predictions. As in the authors' code,
    LMMD averages over the classes that are in both batches, not over all. The ramp moves every step, not every epoch.

    Args:
        lmmd_weight: w.
    """

    default_layers: ClassVar = {"bottleneck": "fc256"}
    default_batch_norm = "separate"

    def __init__(self, *, lmmd_weight: float = 0.5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.lmmd_weight = lmmd_weight

    def adapt(self, batch: JointBatch) -> None:
        x_s, y_s, x_t = batch
        f_s, f_t = self.both(self.encoder, x_s, x_t)
        logits_s, logits_t = self.both(self.head, f_s, f_t)
        source = self.source_loss(logits_s, y_s)
        distance = self.track("loss/lmmd", lmmd(f_s, f_t, y_s, logits_t.float().softmax(1)))
        self.update(source + self.lmmd_weight * self.ramp * distance)
