from typing import ClassVar

from torch import Tensor

from lightning_da.core import ALL_TASKS, Activations, Method, Needs, SharedArguments, Unpack
from lightning_da.losses.mmd import Estimator, mmd


class DAN(Method):
    """Deep adaptation network: match the two domains' features under several Gaussian kernels.

    Long, Cao, Wang and Jordan, "Learning Transferable Features with Deep Adaptation Networks", ICML 2015.
    <https://arxiv.org/abs/1502.02791>

        L = L_source + w · λ · MMD²(f_source, f_target)

    Deviations: the paper fits the kernels' weights and matches three layers. Here, as in TLlib, five kernels have equal
    weights and only the bottleneck is matched. Unlike in either, by default λ ramps from 0 to 1, and the estimator is
    the biased one, which takes batches of any size. They use the linear-time estimator.

    Args:
        mmd_weight: w.
        estimator: See `losses.mmd`.
        match_logits: Add a second MMD² on the logits.
        ramp_up: Whether λ ramps. Otherwise it is 1 throughout, as in TLlib.
    """

    needs = Needs(tasks=ALL_TASKS)
    default_layers: ClassVar = {"bottleneck": "fc256 relu drop"}

    def __init__(
        self,
        *,
        mmd_weight: float = 1.0,
        estimator: Estimator = "biased",
        match_logits: bool = False,
        ramp_up: bool = True,
        **kwargs: Unpack[SharedArguments],
    ) -> None:
        super().__init__(**kwargs)
        self.mmd_weight = mmd_weight
        self.estimator = estimator
        self.match_logits = match_logits
        self.ramp_up = ramp_up

    def penalty(self, a: Activations) -> Tensor:
        source, target = self.pooled(*a.features)
        distance = mmd(source, target, self.estimator)
        if self.match_logits:
            source, target = self.pooled(*a.outputs)
            distance = distance + mmd(source, target, self.estimator)
        ramp = self.ramp if self.ramp_up else 1.0
        return self.mmd_weight * ramp * self.track("loss/mmd", distance)
