from collections.abc import Sequence

import torch

from lightning_da.core import JointBatch, Method, Needs, SharedArguments, Unpack
from lightning_da.errors import UsageError
from lightning_da.losses import view_consistency
from lightning_da.networks import random_convolution


class RandConv(Method):
    """Random convolutions: train on images whose colours and textures are scrambled, so that only shapes are learnt.

    Xu, Liu, Yang, Raffel and Niethammer, "Robust and Generalizable Visual Representation Learning via Random
    Convolutions", ICLR 2021.
    <https://arxiv.org/abs/2007.13003>

        L = L_source(view₁) + λ · mean_j KL(p_j ‖ mean p),    over three views

    Each view is the batch under a new random filter. It needs no target.

    Deviations: each view filters the original images, as in the paper, whereas the authors' code filters the first view
    again. The views pass through the network as one batch.

    Args:
        consistency_weight: λ. At 0, one view is enough, and a step costs a third.
        mix: Blend each image with its filtered copy. Otherwise a view is either; the paper then has λ = 5.
        kernel_sizes: The odd sides that a filter is drawn from.
    """

    needs = Needs(images=True)
    uses_target = False

    def __init__(
        self,
        *,
        consistency_weight: float = 10.0,
        mix: bool = True,
        kernel_sizes: Sequence[int] = (1, 3, 5, 7),
        **kwargs: Unpack[SharedArguments],
    ) -> None:
        super().__init__(**kwargs)
        if not kernel_sizes or any(side < 1 or side % 2 == 0 for side in kernel_sizes):
            raise UsageError(f"kernel_sizes is {kernel_sizes}. List odd sides, such as [1, 3, 5].")
        self.consistency_weight = consistency_weight
        self.mix = mix
        self.kernel_sizes = list(kernel_sizes)

    def adapt(self, batch: JointBatch) -> None:
        x_s, y_s, _ = batch
        if x_s.ndim != 4:
            raise UsageError("RandConv filters images, so it takes neither other inputs nor a frozen backbone.")
        views = [
            random_convolution(x_s, self.kernel_sizes, self.mix) for _ in range(3 if self.consistency_weight else 1)
        ]
        logits = self.head(self.encoder(torch.cat(views))).unflatten(0, (len(views), -1))
        consistency = self.track("loss/consistency", view_consistency(logits))
        self.update(self.source_loss(logits[0], y_s) + self.consistency_weight * consistency)
