from typing import Any

from torch import Tensor

from lightning_da.core import Continued, JointBatch, batch_norms, statistics_averaged
from lightning_da.errors import UsageError
from lightning_da.losses import entropy
from lightning_da.networks import without_dropout


class AdaBN(Continued):
    """Adaptive BatchNorm: replace the running statistics by the target's, and change no weight.

    Li, Wang, Shi, Liu and Hou, "Revisiting Batch Normalization for Practical Domain Adaptation", ICLR workshop 2017.

    With a `checkpoint` it needs no source data. The statistics are the mean over all target batches, so one pass over
    the target is enough. It assumes that the target's classes are about as frequent as the source's.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not batch_norms(self.encoder, self.head):
            raise UsageError(f"{type(self).__name__} adapts BatchNorm layers, and this network trains none.")
        if self.source_statistics is not None:
            raise UsageError(f"{type(self).__name__} keeps the target's statistics alone. Leave batch_norm out.")

    def lr_scale(self, network: str) -> float:
        return 0.0 if self.stage else super().lr_scale(network)

    def adapt_further(self, batch: JointBatch) -> None:
        with statistics_averaged(self.stage_step, self.encoder, self.head):
            uncertainty = self.target_entropy(batch.x_target)
        self.update(uncertainty, self.head)  # At rate 0, it only counts the step.

    def target_entropy(self, x_t: Tensor) -> Tensor:
        with without_dropout(self.encoder, self.head):
            return self.track("loss/entropy", entropy(self.head(self.encoder(x_t))).mean())


class Tent(AdaBN):
    """Test-time entropy minimisation: with the target's statistics, train BatchNorm's scales and shifts alone.

    Wang, Shelhamer, Liu, Olshausen and Darrell, "Tent: Fully Test-Time Adaptation by Entropy Minimization", ICLR 2021.

        L = mean H(p_target)

    Deviation: the paper predicts each batch while it adapts. Here `fit` adapts, and predictions then use running
    statistics, so that none depends on its batch or on the order. Small batches and long runs collapse classes.
    """

    lr_scale = Continued.lr_scale

    def adapt_further(self, batch: JointBatch) -> None:
        self.update(self.target_entropy(batch.x_target), *batch_norms(self.encoder, self.head))
