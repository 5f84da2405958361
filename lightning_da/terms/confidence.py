"""Terms that make a classifier surer of the target."""

from torch import Tensor

from lightning_da.errors import UsageError
from lightning_da.losses import class_confusion, entropy
from lightning_da.terms.base import Step, Term


class Entropy(Term):
    """The mean entropy of the target's predictions. With a large weight, all samples end in one class.

    Args:
        weight: The factor on the loss.
    """

    tasks = ("multiclass",)

    def __init__(self, weight: float = 0.1) -> None:
        super().__init__(weight)

    def forward(self, target_logits: Tensor) -> Tensor:
        check_classes(target_logits)
        return self.weight * self.track("loss/target_entropy", entropy(target_logits).mean())

    def on_step(self, step: Step) -> Tensor:
        return self(step.target_outputs)


class MCC(Term):
    """Minimum class confusion. It presses every class to appear, so a batch should be no smaller than their number.

    Args:
        weight: The factor on the loss.
        temperature: It divides the logits.
        gather: Whether it uses the batches of all devices together. They must then have equal sizes.
    """

    tasks = ("multiclass",)

    def __init__(self, weight: float = 1.0, temperature: float = 2.5, gather: bool = False) -> None:
        super().__init__(weight)
        self.temperature = temperature
        self.gather = gather

    def forward(self, target_logits: Tensor) -> Tensor:
        check_classes(target_logits)
        (logits,) = self.gathered(target_logits)
        return self.weight * self.track("loss/target_mcc", class_confusion(logits, self.temperature))

    def on_step(self, step: Step) -> Tensor:
        return self(step.target_outputs)


def check_classes(logits: Tensor) -> None:
    """The softmax of a single logit is always 1, so the term would be 0 without a word."""
    if logits.ndim < 2 or logits.shape[1] < 2:
        raise UsageError(
            f"The logits have the shape {tuple(logits.shape)}, but this term needs one for each class. "
            "For a single binary logit z, pass torch.cat([torch.zeros_like(z), z], dim=1)."
        )
