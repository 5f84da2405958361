"""Self-training against a slowly moving copy of the network."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from lightning_da.errors import UsageError
from lightning_da.losses import pseudo_label_loss
from lightning_da.networks import Snapshot, evaluating
from lightning_da.networks.batch_norm import batch_norms, statistics_held
from lightning_da.networks.inputs import Inputs
from lightning_da.terms.base import Step, Term
from lightning_da.terms.confidence import check_classes
from lightning_da.views import Views


class Teacher(Term):
    """A moving average of the network labels the target's weak view, and the network learns that for the strong view.

    The teacher has no dropout, and normalises by the target's batch wherever the network's BatchNorm trains. It
    starts as the plain mean of the network's weights so far. It costs two more forward passes and one backward pass.

    Args:
        weight: The factor on the loss.
        network: In your own module, the module from inputs to logits. A method gives its own.
        decay: The share of the teacher's weights that each step keeps.
        threshold: Samples of which the teacher is less sure than this add nothing.
        views: Your own views. Default: the method's, or the built-in ones.
    """

    tasks = ("multiclass",)
    needs_views = True
    steps: Tensor

    def __init__(
        self,
        weight: float = 1.0,
        network: nn.Module | None = None,
        decay: float = 0.99,
        threshold: float = 0.9,
        views: Views | None = None,
    ) -> None:
        super().__init__(weight)
        if not (0 <= decay <= 1 and 0 <= threshold < 1):
            raise UsageError(f"decay is {decay} and threshold is {threshold}, but both must be from 0 to 1.")
        self.decay = decay
        self.threshold = threshold
        self.views = views
        self.average = None if network is None else Snapshot(network)
        self.register_buffer("steps", torch.zeros((), dtype=torch.long))

    def join(self, network: nn.Module) -> None:
        self.average = Snapshot(network)

    def forward(self, network: nn.Module, x_target: Inputs) -> Tensor:
        """Call it once in each training step. The network's BatchNorm layers do not remember the strong view."""

        def predict(x: Inputs) -> Tensor:
            with statistics_held(network):
                return network(x)

        return self._loss(network, predict, *(self.views or Views())(x_target))

    def on_step(self, step: Step) -> Tensor:
        weak, strong = step.target_views if self.views is None else self.views(step.x_target)
        return self._loss(step.network, step.predict, weak, strong)

    @torch.no_grad()
    def teach(self, network: nn.Module, x: Inputs) -> Tensor:
        """Move the teacher one step towards the network, and return its logits."""
        if self.average is None:
            raise UsageError("Outside a method, Teacher needs the module that it follows: Teacher(network=...).")
        self.steps += 1
        self.average.follow(network, (1 - 1 / self.steps).clamp(max=self.decay))
        teacher = self.average.network
        with evaluating(teacher):
            for copy, layer in zip(batch_norms(teacher), batch_norms(network), strict=True):
                copy.training = layer.training
            return teacher(x)

    def _loss(self, network: nn.Module, predict: Callable[[Inputs], Tensor], weak: Inputs, strong: Inputs) -> Tensor:
        logits = predict(strong)  # First, so that lazy layers have their size.
        check_classes(logits)
        confidence, labels = self.teach(network, weak).float().softmax(1).max(1)
        is_sure = confidence >= self.threshold
        self.track("train/pseudo_labelled", is_sure.float().mean())
        return self.weight * self.track("loss/target_teacher", pseudo_label_loss(logits, labels, is_sure))
