import math

import torch
from torch import Tensor

from lightning_da.core import Activations, Method, SharedArguments, Unpack
from lightning_da.losses import cross_entropy, weighted_mmd


class WDAN(Method):
    """Weighted DAN: give the source the target's class frequencies before matching.

    Yan et al., "Mind the Class Weight Bias: Weighted Maximum Mean Discrepancy for Unsupervised Domain Adaptation",
    CVPR 2017.
    <https://arxiv.org/abs/1705.00609>

        L = L_source + γ · CE(p_target, ŷ_target) + w · λ · MMD²(f_source weighted by α_y, f_target)

    α_c is the share of class c among the target's predictions over its share among the source's labels.

    Deviations: the paper alternates training with passes that recount α, and uses a linear-time estimator. Here both
    shares are counted from the training batches, with one added to each count, and λ ramps from 0 to 1.

    Args:
        mmd_weight: w.
        pseudo_label_weight: γ.
        recount_samples: How many target samples are counted between updates of α.
    """

    alpha: Tensor
    counts: Tensor

    def __init__(
        self,
        *,
        mmd_weight: float = 0.4,
        pseudo_label_weight: float = 0.0,
        recount_samples: int = 1000,
        **kwargs: Unpack[SharedArguments],
    ) -> None:
        super().__init__(**kwargs)
        self.mmd_weight = mmd_weight
        self.pseudo_label_weight = pseudo_label_weight
        self.recount_samples = recount_samples
        self.register_buffer("alpha", torch.ones(self.num_classes))
        self.register_buffer("counts", torch.ones(2, self.num_classes))

    @property
    def class_weights(self) -> dict[str, float]:
        """α by class name."""
        return dict(zip(self.class_names, self.alpha.tolist(), strict=True))

    def penalty(self, a: Activations) -> Tensor:
        source, target, y_source, logits_t = self.pooled(*a.features, a.source_classes, a.outputs.target)
        predictions = logits_t.argmax(1)
        distance = self.track("loss/mmd", weighted_mmd(source, target, self.alpha[y_source]))
        pseudo = self.track("loss/pseudo_label", cross_entropy(logits_t, predictions))
        self.recount(y_source, predictions)
        return self.mmd_weight * self.ramp * distance + self.pseudo_label_weight * pseudo

    def recount(self, y_s: Tensor, predictions: Tensor) -> None:
        seen = (y_s, predictions) if self.gather_statistics else self.pooled(y_s, predictions, always=True)
        for counts, classes in zip(self.counts, seen, strict=True):
            counts.index_add_(0, classes, counts.new_ones(len(classes)))
        if (self.updater.stage_step + 1) % math.ceil(self.recount_samples / len(seen[1])) == 0:
            source_shares, target_shares = self.counts / self.counts.sum(1, keepdim=True)
            self.alpha.copy_(target_shares / source_shares)
            self.counts[1] = 1  # The source's counts run on, since its labels do not change.
