"""Virtual adversarial training as a term."""

from collections.abc import Callable

from torch import Tensor, nn

from lightning_da.errors import UsageError
from lightning_da.losses import virtual_adversarial_loss
from lightning_da.networks.batch_norm import statistics_held
from lightning_da.terms.base import Step, Term
from lightning_da.terms.confidence import check_classes


class VAT(Term):
    """How far the target's predictions move under the worst small change of the inputs. It costs two more passes.

    Args:
        weight: The factor on the loss.
        radius: The length of the change. Default: a tenth of the inputs' length.
    """

    tasks = ("multiclass",)
    needs_float32_weights = True

    def __init__(self, weight: float = 1.0, radius: float | None = None) -> None:
        super().__init__(weight)
        self.radius = radius

    def forward(self, network: nn.Module, x_target: Tensor, target_logits: Tensor) -> Tensor:
        """`network` maps inputs to logits. Its BatchNorm layers do not remember the changed inputs."""
        if not isinstance(network, nn.Module):
            raise UsageError("VAT needs the module from inputs to logits, such as nn.Sequential(encoder, head).")
        with statistics_held(network):
            return self._loss(network, x_target, target_logits)

    def on_step(self, step: Step) -> Tensor:
        return self._loss(step.predict, step.x_target, step.target_outputs)

    def _loss(self, network: Callable[[Tensor], Tensor], x: Tensor, logits: Tensor) -> Tensor:
        if not isinstance(x, Tensor) or not x.is_floating_point():
            raise UsageError("VAT changes the inputs slightly, so they must be one tensor of floats.")
        check_classes(logits)
        return self.weight * self.track("loss/target_vat", virtual_adversarial_loss(network, x, logits, self.radius))
