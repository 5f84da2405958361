from torch import Tensor

from lightning_da.core import Activations, Method, Needs, SharedArguments, Unpack
from lightning_da.losses import joint_transport


class DeepJDOT(Method):
    """Joint distribution optimal transport: pair the two batches, and give each target sample its partner's label.

    Damodaran, Kellenberger, Flamary, Tuia and Courty, "DeepJDOT: Deep Joint Distribution Optimal Transport for
    Unsupervised Domain Adaptation", ECCV 2018.
    <https://arxiv.org/abs/1803.10081>

        L = L_source + λ · min_γ Σ_ij γ_ij · (α · ‖f_source_i − f_target_j‖² + β · CE(target_j, label_i))

    The coupling γ is exact, and is found on the CPU. It pairs every sample, so a batch should hold many of each class,
    in equal shares: the paper's has 500. Deviations: λ ramps from 0 to 1, where the authors start from a trained
    model; and batches are not balanced by class. α and β are the paper's, though its code has β = 1.

    Args:
        distance_weight: α.
        label_weight: β.
    """

    needs = Needs(host=True)

    def __init__(
        self, *, distance_weight: float = 0.001, label_weight: float = 0.0001, **kwargs: Unpack[SharedArguments]
    ) -> None:
        super().__init__(**kwargs)
        self.distance_weight = distance_weight
        self.label_weight = label_weight

    def penalty(self, a: Activations) -> Tensor:
        source, target, labels, logits_t = self.pooled(*a.features, a.source_classes, a.outputs.target)
        cost = joint_transport(source, target, labels, logits_t, self.distance_weight, self.label_weight)
        return self.ramp * self.track("loss/transport", cost)
