from typing import ClassVar

from torch import Tensor

from lightning_da.core import Activations, Method, SharedArguments, Unpack
from lightning_da.losses import joint_mmd


class JAN(Method):
    """Joint adaptation network: match the joint distribution of features and predictions.

    Long, Zhu, Wang and Jordan, "Deep Transfer Learning with Joint Adaptation Networks", ICML 2017.
    <https://arxiv.org/abs/1605.06636>

        L = L_source + w · JMMD²((f, p)_source, (f, p)_target)

    Deviations: the paper ramps w and uses the linear-time estimator. Here, as in the authors' code, w is constant and
    the estimator is the unbiased quadratic one, so the term can be negative.

    Args:
        mmd_weight: w.
    """

    default_layers: ClassVar = {"bottleneck": "fc256 bn relu drop"}

    def __init__(self, *, mmd_weight: float = 1.0, **kwargs: Unpack[SharedArguments]) -> None:
        super().__init__(**kwargs)
        self.mmd_weight = mmd_weight

    def penalty(self, a: Activations) -> Tensor:
        return self.mmd_weight * self.track("loss/jmmd", joint_mmd(*self.pooled(*a.features, *a.outputs)))
