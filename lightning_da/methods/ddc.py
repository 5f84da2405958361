from typing import Any

from torch import Tensor

from lightning_da.losses import mean_distance
from lightning_da.methods.matching import Activations, Matching


class DDC(Matching):
    """Deep domain confusion: pull the two domains' mean features together.

    Tzeng, Hoffman, Zhang, Saenko and Darrell, "Deep Domain Confusion: Maximizing for Domain Invariance", 2014.

        L = L_source + w · ‖mean f_source − mean f_target‖²

    The term grows with the width and the scale of the features, so w does not carry over between networks.

    Args:
        mmd_weight: w.
    """

    def __init__(self, *, mmd_weight: float = 0.25, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.mmd_weight = mmd_weight

    def penalty(self, batch: Activations) -> Tensor:
        return self.mmd_weight * self.track("loss/mmd", mean_distance(batch.f_s, batch.f_t))
