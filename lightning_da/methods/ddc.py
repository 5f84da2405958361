from torch import Tensor

from lightning_da.core import ALL_TASKS, Activations, Method, Needs, SharedArguments, Unpack
from lightning_da.losses import mean_distance


class DDC(Method):
    """Deep domain confusion: pull the two domains' mean features together.

    Tzeng, Hoffman, Zhang, Saenko and Darrell, "Deep Domain Confusion: Maximizing for Domain Invariance", 2014.
    <https://arxiv.org/abs/1412.3474>

        L = L_source + w · ‖mean f_source − mean f_target‖²

    The term grows with the width and the scale of the features, so w does not carry over between networks.

    Deviation: the paper uses MMD to choose the place and the width of the layer that gives f. Here f is the encoder's
    output, which `bottleneck` sets.

    Args:
        mmd_weight: w.
    """

    needs = Needs(tasks=ALL_TASKS)

    def __init__(self, *, mmd_weight: float = 0.25, **kwargs: Unpack[SharedArguments]) -> None:
        super().__init__(**kwargs)
        self.mmd_weight = mmd_weight

    def penalty(self, a: Activations) -> Tensor:
        return self.mmd_weight * self.track("loss/mmd", mean_distance(*self.pooled(*a.features)))
