"""The base class of all methods: the vocabulary in which they state their updates."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal

import torch
from torch import Tensor, nn

from lightning_da import losses
from lightning_da.core.batch import JointBatch
from lightning_da.core.batch_norm import SourceStatistics, batch_norms
from lightning_da.core.classifier import Classifier
from lightning_da.core.schedules import ramp
from lightning_da.errors import UsageError
from lightning_da.networks import Dense


class Method(Classifier):
    """A domain adaptation method. A subclass builds its extra networks in `__init__` and implements `adapt`.

    Args:
        batch_norm: "joint" passes both domains through the network as one batch, so that they share BatchNorm
            statistics. "separate" normalises each domain by its own, in training and afterwards. Default: as in the
            method's paper.
    """

    default_batch_norm: Literal["joint", "separate"] = "joint"

    def __init__(self, *, batch_norm: Literal["joint", "separate"] | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        policy = batch_norm or self.default_batch_norm
        if policy not in ("joint", "separate"):
            raise UsageError(f"batch_norm is {policy!r}. Choose joint or separate.")
        has_batch_norm = bool(batch_norms(self.encoder, self.head))
        self._shares_statistics = has_batch_norm and policy == "joint"
        separate = has_batch_norm and policy == "separate" and self.uses_target
        self.source_statistics = SourceStatistics(self.encoder, self.head) if separate else None

    def adapt(self, batch: JointBatch) -> None:
        """Train on one batch, by calling `update` once or more. The inputs are ready for the encoder."""
        raise NotImplementedError

    @property
    def ramp(self) -> float:
        """The usual weight of an alignment term, which rises from 0 to 1 over the stage."""
        return ramp(self.progress)

    def both(
        self,
        network: Callable[[Tensor], Tensor],
        source: Tensor,
        target: Tensor,
        only: Literal["source", "target"] | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Pass both domains through the encoder, the head or both, as `batch_norm` says.

        With `only`, the other domain is skipped unless it shapes the batch statistics; its output then has no rows.
        """
        if self._shares_statistics or (self.source_statistics is None and only is None):
            return _stacked(network, source, target)
        if only == "target":
            output = network(target)
            return output[:0], output
        with self.as_source():
            output = network(source)
        return output, output[:0] if only == "source" else network(target)

    def as_source(self) -> AbstractContextManager[None]:
        if self.source_statistics is None:
            return nullcontext()
        return self.source_statistics.swapped_into(self.encoder, self.head)

    def source_loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Cross-entropy on the source, logged with its accuracy."""
        self.track("train/source_accuracy", (logits.argmax(1) == labels).float().mean())
        return self.track("loss/source", losses.cross_entropy(logits, labels))

    def build_discriminator(self, layers: str | None, in_features: int | None = None) -> nn.Module:
        """A network with these hidden layers, or the default ones, that gives one logit per sample."""
        hidden = self.layers["discriminator"] if layers is None else layers
        return Dense(in_features or self.num_features, f"{hidden} fc1").append(nn.Flatten(0))

    def discriminate(
        self, discriminator: nn.Module, source: Tensor, target: Tensor, name: str = "discriminator"
    ) -> tuple[Tensor, Tensor]:
        """Each domain's logits, with the discriminator's accuracy logged."""
        # Always one batch: BatchNorm over a single domain would erase the shift that it has to detect.
        logits_s, logits_t = _stacked(discriminator, source, target)
        self.track(f"train/{name}_accuracy", ((logits_s > 0).float().mean() + (logits_t <= 0).float().mean()) / 2)
        return logits_s, logits_t

    def run_updates(self, batch: Any) -> None:
        joint = JointBatch.of(batch)
        x_s, y_s, x_t = joint
        if self.uses_target and not len(x_t):
            raise UsageError(f"{type(self).__name__} needs target data. Give the DataModule a target.")
        if not joint.extracted:
            x_s = self.prepare(x_s)
            x_t = self.prepare(x_t) if self.uses_target else x_s[:0]
        self.adapt(JointBatch(x_s, y_s, x_t, joint.source_domain))


def _stacked(network: Callable[[Tensor], Tensor], source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    output_s, output_t = network(torch.cat([source, target])).split([len(source), len(target)])
    return output_s, output_t
