from itertools import combinations
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor

from lightning_da.core import JointBatch, Method, Needs, SharedArguments, Unpack
from lightning_da.errors import UsageError
from lightning_da.losses import class_balance, l1_discrepancy
from lightning_da.networks import Committee
from lightning_da.networks.own import set_apart


class MCD(Method):
    """Maximum classifier discrepancy: heads learn to disagree on the target, and the encoder to reconcile them.

    Saito, Watanabe, Ushiku and Harada, "Maximum Classifier Discrepancy for Unsupervised Domain Adaptation", CVPR 2018.
    <https://arxiv.org/abs/1712.02560>

        A: encoder and heads descend  L_source + β · L_balance
        B: the heads descend          L_source + β · L_balance − η · d
        C: the encoder descends       η · d,  n times

    d is the mean absolute difference of two heads' probabilities on the target, and L_source sums over the heads. The
    prediction is the mean of the heads' logits.

    Deviations: B and the first C share one pass through the encoder, and so its dropout mask. The paper has two heads.
    With N heads, d sums over pairs and is divided by N − 1.

    Args:
        num_classifiers: N.
        encoder_steps: n.
        discrepancy_weight: η. As d is at most 2/K for K classes, η should grow with K.
        balance_weight: β, which assumes that the target's classes are about equally frequent.
    """

    needs = Needs(tasks=("multiclass", "segmentation"))
    default_layers: ClassVar = {"bottleneck": "", "head": "drop fc1000 bn relu drop fc1000 bn relu"}
    default_batch_norm: Literal["joint", "separate"] = "separate"
    has_several_updates = True
    head: Committee

    def __init__(
        self,
        *,
        num_classifiers: int = 2,
        encoder_steps: int = 4,
        discrepancy_weight: float = 1.0,
        balance_weight: float = 0.0,
        **kwargs: Unpack[SharedArguments],
    ) -> None:
        if num_classifiers < 2:
            raise UsageError(f"num_classifiers is {num_classifiers}, but it takes two or more to disagree.")
        self.num_classifiers = num_classifiers
        self.encoder_steps = encoder_steps
        self.discrepancy_weight = discrepancy_weight
        self.balance_weight = balance_weight
        super().__init__(**kwargs)

    def build_head(self) -> Committee:
        heads = [self.new_head() for _ in range(self.num_classifiers)]
        if self.has_own_head:
            set_apart(heads)
        return Committee(heads)

    def adapt(self, batch: JointBatch) -> None:
        x_s, y_s, x_t = batch
        # A: fit the source.
        only: Literal["source"] | None = None if self.balance_weight else "source"
        logits_s, logits_t = self.both(lambda x: self.head.each(self.encoder(x)), x_s, x_t, only)
        self.update(self.fit_loss(logits_s, y_s, logits_t), self.encoder, self.head)
        # B: disagree on the target. This leaves the encoder alone, so C can reuse its features.
        f_s, f_t = self.both(self.encoder, x_s, x_t)
        logits_s, logits_t = self.both(self.head.each, f_s.detach(), f_t.detach())
        self.update(self.fit_loss(logits_s, y_s, logits_t) - self.discrepancy(logits_t), self.head)
        # C: move the target to where the heads agree.
        for step in range(self.encoder_steps):
            f_s, f_t = self.both(self.encoder, x_s, x_t, only="target") if step else (f_s, f_t)
            self.update(self.encoder_loss(self.both(self.head.each, f_s, f_t, only="target")[1]), self.encoder)

    def fit_loss(self, logits_s: Tensor, y_s: Tensor, logits_t: Tensor) -> Tensor:
        return sum((self.source_loss(logits, y_s) for logits in logits_s.unbind(1)), self.balance(logits_t))

    def balance(self, logits: Tensor) -> Any:
        weight = self.balance_weight
        if not weight:
            return 0
        return weight * self.track("loss/balance", class_balance(*self.pooled(self.task.as_rows(logits))))

    def discrepancy(self, logits: Tensor) -> Tensor:
        pairs = torch.stack([self.distance(*pair) for pair in combinations(logits.unbind(1), 2)])
        return self.discrepancy_weight * self.track("loss/discrepancy", pairs.sum() / (self.num_classifiers - 1))

    def distance(self, first: Tensor, second: Tensor) -> Tensor:
        return l1_discrepancy(first, second)

    def encoder_loss(self, logits: Tensor) -> Tensor:
        return self.discrepancy(logits)
