import math
from typing import Any, Literal

import torch
from torch import Tensor, nn

from lightning_da import ranks, schedules
from lightning_da.core import JointBatch, Method, Needs, SharedArguments, Unpack, batch_norms, statistics_held
from lightning_da.errors import UsageError
from lightning_da.losses import pseudo_label_loss
from lightning_da.networks import Snapshot
from lightning_da.networks.inputs import Inputs, joined


class FixMatch(Method):
    """Self-training: a confident prediction for a weak view of a target sample is the label of a strong view.

    Sohn et al., "FixMatch: Simplifying Semi-Supervised Learning with Consistency and Confidence", NeurIPS 2020.
    <https://arxiv.org/abs/2001.07685>

        L = L_source(weak) + w · mean([max p(weak) ≥ τ] · CE(strong, argmax p(weak)))

    An exponential average of the weights predicts. Deviations: the target's batch is as large as the source's, not
    seven times that; the strong view's strengths are random, not learnt; the average forgets faster at first; and each
    domain has its own BatchNorm statistics. Under a large shift it can repeat its first mistakes until one class is
    left, which AdaMatch guards against.

    Args:
        threshold: τ.
        target_weight: w.
        average_decay: The decay of the average.
    """

    needs = Needs(views=True)
    default_batch_norm: Literal["joint", "separate"] = "separate"

    def __init__(
        self,
        *,
        threshold: float = 0.95,
        target_weight: float = 1.0,
        average_decay: float = 0.999,
        **kwargs: Unpack[SharedArguments],
    ) -> None:
        super().__init__(**kwargs)
        if not (0 <= threshold <= 1 and 0 <= average_decay <= 1):
            raise UsageError(f"threshold is {threshold} and average_decay {average_decay}. Both must be from 0 to 1.")
        self.threshold = threshold
        self.target_weight = target_weight
        self.average_decay = average_decay
        self.average_encoder = Snapshot(self.encoder)
        self.average_head = Snapshot(self.head)

    def inference_networks(self) -> tuple[nn.Module, nn.Module]:
        return self.average_encoder.network, self.average_head.network

    def adapt(self, batch: JointBatch) -> None:
        self.update(self.objective(batch))
        decay = schedules.average_decay(self.global_step, self.average_decay)
        self.average_encoder.follow(self.encoder, decay)
        self.average_head.follow(self.head, decay)

    def objective(self, batch: JointBatch) -> Tensor:
        logits_s, weak, strong = self.joint_pass(self.views.weak(batch.x_source), batch)
        confidence, labels = weak.softmax(1).max(1)
        target = self.target_loss(strong, labels, confidence >= self.threshold)
        return self.source_loss(logits_s, batch.y_source) + self.target_weight * target

    def joint_pass(self, x_source: Inputs, batch: JointBatch) -> tuple[Tensor, Tensor, Tensor]:
        """The logits of these source inputs, and of the target's two views. The weak view's have no gradient."""
        x_target = joined(self.target_views(batch))
        logits_s, logits_t = self.both(nn.Sequential(self.encoder, self.head), x_source, x_target)
        weak, strong = logits_t.chunk(2)
        return logits_s, weak.detach().float(), strong

    def target_loss(self, strong: Tensor, labels: Tensor, is_sure: Tensor) -> Tensor:
        self.track("train/pseudo_labelled", is_sure.float().mean())
        return self.track("loss/pseudo_labels", pseudo_label_loss(strong, labels, is_sure))


class AdaMatch(FixMatch):
    """FixMatch for a shifted target: it aligns the class shares, and sets its threshold by the source's confidence.

    Berthelot, Roelofs, Sohn, Carlini and Kurakin, "AdaMatch: A Unified Approach to Semi-Supervised Learning and Domain
    Adaptation", ICLR 2022.
    <https://arxiv.org/abs/2106.04732>

        q = normalise(p_target(weak) · E[p_source] / E[p_target])
        L = (L_source(weak) + L_source(strong)) / 2
            + w · μ · mean([max q ≥ τ · mean max p_source] · CE(strong, argmax q))

    μ rises from 0 to 1 over the first half of the run. The source's logits are a random mix of two passes, with and
    without the target. It assumes equal class shares. Deviations: FixMatch's first three, where the paper's target
    batch is three times the source's; and without BatchNorm, or with separate statistics, the second pass is left out.

    Args:
        threshold: τ.
        history: The number of batches that the two expectations span.
    """

    shares: Tensor
    default_batch_norm = "joint"

    def __init__(self, *, threshold: float = 0.9, history: int = 128, **kwargs: Any) -> None:
        super().__init__(threshold=threshold, **kwargs)
        if history < 1:
            raise UsageError(f"history is {history}, but must be at least one batch.")
        self.register_buffer("shares", torch.full((history, 2, self.num_classes), 1 / self.num_classes))

    def objective(self, batch: JointBatch) -> Tensor:
        x_source = joined(self.views(batch.x_source))
        logits_s, weak, strong = self.joint_pass(x_source, batch)
        if self.source_statistics is None and batch_norms(self.encoder, self.head):
            with statistics_held(self.encoder, self.head):
                alone = self.head(self.encoder(x_source))
            logits_s = logits_s.float().lerp(alone.float(), torch.rand_like(alone, dtype=torch.float32))

        p_source = logits_s.detach().float().chunk(2)[0].softmax(1)
        confidence, labels = self.aligned(weak.softmax(1), p_source).max(1)
        target = self.target_loss(strong, labels, confidence >= self.threshold * p_source.amax(1).mean())
        warmth = (1 - math.cos(math.pi * min(2 * self.progress, 1))) / 2
        return self.source_loss(logits_s, torch.cat([batch.y_source] * 2)) + self.target_weight * warmth * target

    def aligned(self, p_target: Tensor, p_source: Tensor) -> Tensor:
        latest = ranks.mean_over_ranks(torch.stack([p_source.mean(0), p_target.mean(0)]))
        self.shares[self.batches_done % len(self.shares)] = latest
        source_shares, target_shares = self.shares.float().mean(0) + 1e-6
        return nn.functional.normalize(p_target * source_shares / target_shares, p=1)
