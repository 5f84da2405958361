from typing import ClassVar

from torch import Tensor, nn

from lightning_da.core import Activations, Method, SharedArguments, Unpack
from lightning_da.losses import lmmd


class DSAN(Method):
    """Deep subdomain adaptation: match the two domains class by class.

    Zhu et al., "Deep Subdomain Adaptation Network for Image Classification", IEEE TNNLS 2021.
    <https://arxiv.org/abs/2106.09388>

        L = L_source + w · λ · LMMD(f_source, f_target)

    LMMD is the mean of each class's MMD², in which the target's classes are the model's own soft predictions. λ ramps
    from 0 to 1.

    Deviations: as in the authors' code, LMMD averages over the classes that are in both batches, not over all. The ramp
    moves every step, where theirs moves every epoch.

    Args:
        lmmd_weight: w.
    """

    default_layers: ClassVar = {"bottleneck": "fc256"}
    default_batch_norm = "separate"

    def __init__(self, *, lmmd_weight: float = 0.5, **kwargs: Unpack[SharedArguments]) -> None:
        super().__init__(**kwargs)
        self.lmmd_weight = lmmd_weight

    def penalty(self, a: Activations) -> Tensor:
        source, target, y_source, logits_t = self.pooled(*a.features, a.source_classes, a.outputs.target)
        distance = lmmd(source, target, y_source, self.memberships(logits_t))
        return self.lmmd_weight * self.ramp * self.track("loss/lmmd", distance)

    def memberships(self, logits_t: Tensor) -> Tensor:
        return logits_t.float().softmax(1)


class CMMD(DSAN):
    """Conditional MMD: DSAN with each target sample wholly in its predicted class.

    After Long, Wang, Ding, Sun and Yu, "Transfer Feature Learning with Joint Distribution Adaptation", ICCV 2013.
    <https://openaccess.thecvf.com/content_iccv_2013/html/Long_Transfer_Feature_Learning_2013_ICCV_paper.html>

        L = L_source + w · λ · mean_c MMD²(f_source of class c, f_target predicted as c)

    Deviation: that paper has this term for a linear projection, and we use it as a deep loss with DSAN's kernels. No
    paper has this exact form.
    """

    def memberships(self, logits_t: Tensor) -> Tensor:
        return nn.functional.one_hot(logits_t.argmax(1), self.num_classes).float()
