import math

import torch
from torch import Tensor

from lightning_da.core import Continued, JointBatch, Needs, TargetMemory, Unpack
from lightning_da.core.continued import ContinuedArguments
from lightning_da.core.memory import whole_target
from lightning_da.errors import UsageError
from lightning_da.losses import clustered_labels, cross_entropy, mutual_information
from lightning_da.networks import evaluating


class SHOT(Continued):
    """Source hypothesis transfer: keep the head, and move the target's features to where it is sure of every class.

    Liang, Hu and Feng, "Do We Really Need to Access the Source Data? Source Hypothesis Transfer for Unsupervised
    Domain Adaptation", ICML 2020.
    <https://arxiv.org/abs/2002.08546>

        L = mean H(p) − H(mean p) + β · CE(p, label of the nearest class centroid)

    With a `checkpoint` or `from_model` it needs no source data. It presses the classes towards equal shares. At
    intervals a pass over the whole target renews the labels. Deviations: the head is whichever the model has, not a
    weight-normalised one; and with your own loader or a stream, the centroids come from the latest training batches.

    Args:
        pseudo_label_weight: β.
        renewals: How often the labels are renewed.
        adapt_lr_scale: The rate on the target, as a share of `lr`.
    """

    needs = Needs(whole_target=True)

    def __init__(  # type: ignore[misc]
        self,
        *,
        pseudo_label_weight: float = 0.3,
        renewals: int = 15,
        adapt_lr_scale: float = 1.0,
        **kwargs: Unpack[ContinuedArguments],
    ) -> None:
        super().__init__(adapt_lr_scale=adapt_lr_scale, **kwargs)  # type: ignore[misc]
        if renewals < 1:
            raise UsageError(f"renewals is {renewals}, but the labels must be found at least once.")
        self.pseudo_label_weight = pseudo_label_weight
        self.renewals = renewals
        self.memory = TargetMemory(self.num_features, self.num_classes)
        #: Each target sample's label. It follows from the memory, so a resumed run finds it again.
        self._labels: Tensor | None = None

    def on_fit_start(self) -> None:
        self._labels = None

    def begin_stage(self) -> None:
        super().begin_stage()
        self.memory.clear()

    def adapt_further(self, batch: JointBatch) -> None:
        interval = math.ceil(self.updater.stage_length / self.renewals)
        if self.updater.stage_step % interval == 0 and not self.updater.accumulated:
            self.memory.read_target(self)
            self._labels = None
        features = self.encoder(batch.x_target)
        with evaluating(self.head):
            logits = self.head(features)
        information = self.track("train/mutual_information", mutual_information(*self.pooled(logits)))
        labelled = self.track("loss/pseudo_labels", cross_entropy(logits, self.labels(batch, features, logits)))
        self.update(self.pseudo_label_weight * labelled - information, self.encoder)

    @torch.no_grad()
    def labels(self, batch: JointBatch, features: Tensor, logits: Tensor) -> Tensor:
        rows = batch.target_rows
        if rows is None or whole_target(self) is None:
            rows = self.memory.write(self, batch, features, logits)
            self._labels = None
        if self._labels is None:
            self._labels = clustered_labels(self.memory.features, self.memory.probabilities)
        return self._labels[rows]
