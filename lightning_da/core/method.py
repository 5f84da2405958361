"""The base class of all methods: the vocabulary in which they state their updates."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, Literal

import torch
from torch import Tensor, nn

from lightning_da import losses
from lightning_da.core.batch import JointBatch
from lightning_da.core.batch_norm import SourceStatistics, batch_norms, statistics_held
from lightning_da.core.predictor import Predictor
from lightning_da.core.ranks import gather_rows
from lightning_da.core.schedules import ramp
from lightning_da.core.sync_batch_norm import sync_new_layers
from lightning_da.errors import UsageError, some
from lightning_da.networks import Dense, reverse_gradient

_TARGET_LOSSES = ("entropy", "mcc", "vat")


class Method(Predictor):
    """A domain adaptation method. A subclass builds its extra networks in `__init__` and implements `adapt`.

    Args:
        batch_norm: "joint" passes both domains through the network as one batch, so that they share BatchNorm
            statistics. "separate" normalises each domain by its own, in training and afterwards. Default: as in the
            method's paper.
        target_losses: Further terms on the target and their weights, from "entropy", "mcc" and "vat", as in
            {"mcc": 1.0}. They join the first update of each batch that trains the encoder.
        labelled_weight: The weight of the cross-entropy on labelled target samples, if the batches have any. It joins
            the same update. Default: 1, but 0 for SourceOnly.
        gather_statistics: Whether distances between distributions use the batches of all devices together, so that
            several devices equal one with their total batch.
        compile_networks: Whether `fit` compiles the backbone with `torch.compile`. The updates around it stay eager.
    """

    default_batch_norm: Literal["joint", "separate"] = "joint"
    default_labelled_weight = 1.0

    def __init__(
        self,
        *,
        batch_norm: Literal["joint", "separate"] | None = None,
        target_losses: dict[str, float] | None = None,
        labelled_weight: float | None = None,
        gather_statistics: bool = False,
        compile_networks: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        policy = batch_norm or self.default_batch_norm
        if policy not in ("joint", "separate"):
            raise UsageError(f"batch_norm is {policy!r}. Choose joint or separate.")
        self.target_losses, self.gather_statistics = dict(target_losses or {}), gather_statistics
        if unknown := self.target_losses.keys() - _TARGET_LOSSES:
            raise UsageError(f"Unknown target_losses {some(unknown)}. Choose from {some(_TARGET_LOSSES)}.")
        self.compile_networks = compile_networks
        self.uses_target = self.uses_target or bool(self.target_losses)
        self.labelled_weight = self.default_labelled_weight if labelled_weight is None else labelled_weight
        self._awaiting_target_terms: JointBatch | None = None
        has_batch_norm = bool(batch_norms(self.encoder, self.head))
        self._shares_statistics = has_batch_norm and policy == "joint"
        separate = has_batch_norm and policy == "separate" and type(self).uses_target
        self.source_statistics = SourceStatistics(self.encoder, self.head) if separate else None

    def adapt(self, batch: JointBatch) -> None:
        """Train on one batch, by calling `update` once or more. The inputs are ready for the encoder."""
        raise NotImplementedError

    def build_for_inputs(self, shape: tuple[int, ...]) -> None:
        """Build any networks that depend on the shape of the encoder's inputs. Called once, before the first batch."""

    def update(self, loss: Tensor, *networks: nn.Module) -> None:
        batch = self._awaiting_target_terms
        if batch is not None and (not networks or not set(networks).isdisjoint(self.encoder.modules())):
            self._awaiting_target_terms = None
            loss = sum(self._target_terms(batch), loss)
        super().update(loss, *networks)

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

    def pooled(self, *batches: Tensor, always: bool = False) -> tuple[Tensor, ...]:
        """The rows of all devices, with gradients, if `gather_statistics` asks for them or they are `always` needed."""
        return tuple(map(gather_rows, batches)) if always or self.gather_statistics else batches

    def smoothness(
        self, network: Callable[[Tensor], Tensor], x: Tensor, logits: Tensor, radius: float | None = None
    ) -> Tensor:
        """The virtual adversarial loss, whose perturbed passes leave BatchNorm's running statistics alone."""
        with statistics_held(self.encoder, self.head):
            return losses.virtual_adversarial_loss(network, x, logits, radius)

    def as_source(self) -> AbstractContextManager[None]:
        if self.source_statistics is None:
            return nullcontext()
        return self.source_statistics.swapped_into(*((self.encoder, self.head) if self.training else self.deployed()))

    def source_loss(self, logits: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
        """Cross-entropy on the source, logged with its accuracy."""
        self.track("train/source_accuracy", (logits.argmax(1) == labels).mean(dtype=torch.float32))
        return self.track("loss/source", losses.cross_entropy(logits, labels, weights))

    def build_discriminator(self, layers: str | None, in_features: int | None = None) -> nn.Module:
        """A network with these hidden layers, or the default ones, that gives one logit per sample."""
        hidden = self.layers["discriminator"] if layers is None else layers
        return Dense(in_features or self.num_features, f"{hidden} fc1").append(nn.Flatten(0))

    def discriminate(
        self, discriminator: Callable[[Tensor], Tensor], source: Tensor, target: Tensor, name: str = "discriminator"
    ) -> tuple[Tensor, Tensor]:
        """Each domain's logits, with the discriminator's accuracy logged."""
        # Always one batch: BatchNorm over a single domain would erase the shift that it has to detect.
        logits_s, logits_t = _stacked(discriminator, source, target)
        on_source, on_target = (right.mean(dtype=torch.float32) for right in (logits_s > 0, logits_t <= 0))
        self.track(f"train/{name}_accuracy", on_source.lerp(on_target, 0.5))
        return logits_s, logits_t

    def adversarial_loss(
        self,
        discriminator: Callable[[Tensor], Tensor],
        source: Tensor,
        target: Tensor,
        reversal: float,
        source_weights: Tensor | None = None,
        target_weights: Tensor | None = None,
    ) -> Tensor:
        """L_domain(D(R_λ(·))), logged. D descends it, and what lies before D ascends it λ times as fast."""
        logits = self.discriminate(lambda both: discriminator(reverse_gradient(both, reversal)), source, target)
        return self.track("loss/domain", losses.domain_loss(*logits, source_weights, target_weights))

    def run_updates(self, batch: Any) -> None:
        joint = self._prepared(JointBatch.of(batch))
        if self._input_shape is None:
            self._size_networks(next(tuple(x.shape[1:]) for x in _inputs(joint).values()))
            sync_new_layers(self, self.trainer.strategy)
            self.adopt_new_networks()
        has_terms = self.target_losses or (self.labelled_weight and joint.x_labelled is not None)
        self._awaiting_target_terms = joint if has_terms else None
        self.adapt(joint)

    def on_fit_start(self) -> None:
        for name, network in self.encoder.named_modules() if self.compile_networks else ():
            if name.rpartition(".")[2] == "backbone":
                network.compile()  # In place, so the checkpoint's names stay the same.

    def write_run_state(self, checkpoint: dict[str, Any]) -> None:
        super().write_run_state(checkpoint)
        checkpoint["run_state"]["input_shape"] = self._input_shape

    def read_run_state(self, checkpoint: dict[str, Any]) -> None:
        super().read_run_state(checkpoint)
        if self._input_shape is None and (shape := checkpoint["run_state"]["input_shape"]):
            self._size_networks(shape)

    def _size_networks(self, shape: tuple[int, ...]) -> None:
        self._input_shape = shape
        # On a stream of their own, so that the first batch's dropout is the same with and without them.
        with torch.random.fork_rng(devices=[]):
            self.build_for_inputs(shape)
        self.to(self.device)

    def _prepared(self, batch: JointBatch) -> JointBatch:
        if self.uses_target and not len(batch.x_target):
            raise UsageError(f"{type(self).__name__} needs target data. Give the DataModule a target.")
        if not self.uses_target:
            batch = replace(batch, x_target=batch.x_target[:0])
        if batch.extracted:
            return batch
        ready: dict[str, Any] = {name: self.prepare(x) for name, x in _inputs(batch).items()}
        ready |= {name: next(iter(ready.values()))[:0] for name in ("x_source", "x_target") if name not in ready}
        return JointBatch(**vars(batch) | ready)

    def _target_terms(self, batch: JointBatch) -> list[Tensor]:
        network, weighted = nn.Sequential(self.encoder, self.head), []

        def predict(x: Tensor) -> Tensor:
            return self.both(network, batch.x_source, x, only="target")[1]

        with statistics_held(network):
            if self.target_losses:
                logits = predict(batch.x_target)
                terms: dict[str, Callable[[], Tensor]] = {
                    "entropy": lambda: losses.entropy(logits).mean(),
                    "mcc": lambda: losses.class_confusion(self.pooled(logits)[0]),
                    "vat": lambda: self.smoothness(predict, batch.x_target, logits),
                }
                for name, weight in self.target_losses.items():
                    weighted.append(weight * self.track(f"loss/target_{name}", terms[name]()))
            if self.labelled_weight and batch.x_labelled is not None and batch.y_labelled is not None:
                supervised = losses.cross_entropy(predict(batch.x_labelled), batch.y_labelled)
                weighted.append(self.labelled_weight * self.track("loss/target_labels", supervised))
        return weighted


def _inputs(batch: JointBatch) -> dict[str, Tensor]:
    """The batch's inputs that have rows, by name."""
    return {name: x for name, x in vars(batch).items() if name.startswith("x_") and x is not None and len(x)}


def _stacked(network: Callable[[Tensor], Tensor], source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    output_s, output_t = network(torch.cat([source, target])).split([len(source), len(target)])
    return output_s, output_t
