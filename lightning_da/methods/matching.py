from abc import ABC, abstractmethod
from typing import NamedTuple

from torch import Tensor

from lightning_da.core import JointBatch, Method


class Activations(NamedTuple):
    """Both domains' features and logits, and the source's labels."""

    f_s: Tensor
    f_t: Tensor
    logits_s: Tensor
    logits_t: Tensor
    y_s: Tensor


class Matching(Method, ABC):
    """The methods that add one penalty on a batch's statistics to the source's cross-entropy."""

    @abstractmethod
    def penalty(self, batch: Activations) -> Tensor:
        """The weighted term. With `gather_statistics` the batch is that of all devices."""

    def adapt(self, batch: JointBatch) -> None:
        x_s, y_s, x_t = batch
        f_s, f_t = self.both(self.encoder, x_s, x_t)
        logits_s, logits_t = self.both(self.head, f_s, f_t)
        source = self.source_loss(logits_s, y_s)
        self.update(source + self.penalty(Activations(*self.pooled(f_s, f_t, logits_s, logits_t, y_s))))
