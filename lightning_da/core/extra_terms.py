"""The terms that join any method, on the activations of the method's own pass."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from torch import Tensor, nn

from lightning_da.core.batch import JointBatch, Pair
from lightning_da.errors import UsageError, some
from lightning_da.networks.batch_norm import statistics_held
from lightning_da.networks.inputs import Inputs
from lightning_da.terms import MCC, VAT, Entropy, Teacher, Term

if TYPE_CHECKING:
    from lightning_da.core.method import Method

TARGET_LOSSES: dict[str, type[Term]] = {"entropy": Entropy, "mcc": MCC, "teacher": Teacher, "vat": VAT}


def build_terms(target_losses: Mapping[str, float], own: Sequence[Term], task: str, gather: bool) -> nn.ModuleList:
    if unknown := target_losses.keys() - TARGET_LOSSES:
        raise UsageError(f"Unknown target_losses {some(unknown)}. Choose from {some(TARGET_LOSSES)}.")
    if isinstance(own, Term) or not all(isinstance(term, Term) for term in own):
        raise UsageError("terms must be a list of modules from lightning_da.terms, or of subclasses of its Term.")
    terms = [*(TARGET_LOSSES[name](weight) for name, weight in target_losses.items()), *own]
    for term in terms:
        if task not in term.tasks:
            raise UsageError(f"The term {type(term).__name__} is not for the task {task}, only {some(term.tasks)}.")
        term.gather = term.gather or gather
    return nn.ModuleList(terms)


class SharedStep:
    """A `terms.Step`. What the method has not computed gets a pass that leaves BatchNorm's running statistics alone."""

    def __init__(self, model: "Method", batch: JointBatch) -> None:
        self.model = model
        self.batch = batch
        self.x_target = batch.x_target
        self.y_source = batch.y_source
        self.progress = model.progress
        self._features: Pair | None = None
        self._target_outputs: Tensor | None = None

    def take_pass(self, network: object, target: Inputs, result: Pair) -> None:
        """Keep a pass of the method's, if it is this batch's way through the encoder or on through the head."""
        if not len(result.target) or not result.target.requires_grad:
            return
        if network is self.model.encoder and target is self.x_target and len(result.source):
            self._features = result
            self._target_outputs = None
        elif network is self.model.head and self._features is not None and target is self._features.target:
            self._target_outputs = result.target

    def forget_outputs(self) -> None:
        """An update has come between, which may have changed the head."""
        self._target_outputs = None

    def forget_passes(self) -> None:
        """A backward pass has freed their graph."""
        self._features = None
        self._target_outputs = None

    @property
    def features(self) -> Pair:
        if self._features is None:
            if not len(self.batch.x_source):
                raise UsageError(f"A term compares the two domains, and {type(self.model).__name__} has no source.")
            with statistics_held(self.model.encoder):
                self._features = self.model.both(self.model.encoder, self.batch.x_source, self.x_target)
        return self._features

    @property
    def target_outputs(self) -> Tensor:
        if self._target_outputs is None and self._features is not None:
            with statistics_held(self.model.head):
                self._target_outputs = self.model.both(self.model.head, *self._features, only="target").target
        if self._target_outputs is None:
            self._target_outputs = self.predict(self.x_target)
        return self._target_outputs

    @property
    def target_views(self) -> tuple[Inputs, Inputs]:
        return self.model.target_views(self.batch)

    @property
    def network(self) -> nn.Module:
        return nn.Sequential(self.model.encoder, self.model.head)

    def predict(self, x: Inputs) -> Tensor:
        network = self.network
        with statistics_held(network):
            return self.model.both(network, self.batch.x_source, x, only="target").target

    def losses(self) -> list[Tensor]:
        """Each term's weighted loss, and that on the target's few labels."""
        model = self.model
        losses = []
        for term in model.terms:
            assert isinstance(term, Term)
            losses.append(term.on_step(self))
            for name, value in term.logs.items():
                model.track(name, value)
        if model.labelled_weight and self.batch.y_labelled is not None:
            loss = model.task.mean_loss(self.predict(self.batch.x_labelled), self.batch.y_labelled)
            losses.append(model.labelled_weight * model.track("loss/target_labels", loss))
        return losses
