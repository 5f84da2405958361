"""Distances between the two domains' features."""

from torch import Tensor

from lightning_da.losses import coral, lmmd
from lightning_da.losses.mmd import Estimator, mmd
from lightning_da.tasks import hard_labels
from lightning_da.terms.base import Step, Term, check_vectors, ramp


class MMD(Term):
    """DAN's term: the squared maximum mean discrepancy under five Gaussian kernels.

    Args:
        weight: The factor on the loss.
        estimator: See `losses.mmd`.
        gather: Whether it uses the batches of all devices together. They must then have equal sizes.
    """

    def __init__(self, weight: float = 1.0, estimator: Estimator = "biased", gather: bool = False) -> None:
        super().__init__(weight)
        self.estimator = estimator
        self.gather = gather

    def forward(self, source: Tensor, target: Tensor, progress: float | None = None) -> Tensor:
        """With `progress`, the share of the run that has passed, the weight ramps up."""
        check_vectors(source, target)
        source, target = self.gathered(source, target)
        return self.weight * ramp(progress) * self.track("loss/mmd", mmd(source, target, self.estimator))

    def on_step(self, step: Step) -> Tensor:
        return self(*step.features, step.progress)


class CORAL(Term):
    """Deep CORAL's term: the distance between the two covariances. It is small, so it often needs a large weight.

    Args:
        weight: The factor on the loss.
        gather: Whether it uses the batches of all devices together. They must then have equal sizes.
    """

    def __init__(self, weight: float = 1.0, gather: bool = False) -> None:
        super().__init__(weight)
        self.gather = gather

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        check_vectors(source, target)
        source, target = self.gathered(source, target)
        return self.weight * self.track("loss/coral", coral(source, target))

    def on_step(self, step: Step) -> Tensor:
        return self(*step.features)


class LMMD(Term):
    """DSAN's term: the MMD class by class, where the target's classes are the model's own predictions.

    Args:
        weight: The factor on the loss.
        gather: Whether it uses the batches of all devices together. They must then have equal sizes.
    """

    tasks = ("multiclass",)

    def __init__(self, weight: float = 0.5, gather: bool = False) -> None:
        super().__init__(weight)
        self.gather = gather

    def forward(
        self, source: Tensor, target: Tensor, y_source: Tensor, target_logits: Tensor, progress: float | None = None
    ) -> Tensor:
        """With `progress`, the share of the run that has passed, the weight ramps up."""
        check_vectors(source, target)
        source, target, classes, logits = self.gathered(source, target, hard_labels(y_source), target_logits)
        distance = lmmd(source, target, classes, logits.float().softmax(1))
        return self.weight * ramp(progress) * self.track("loss/lmmd", distance)

    def on_step(self, step: Step) -> Tensor:
        return self(*step.features, step.y_source, step.target_outputs, step.progress)
