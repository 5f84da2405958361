from typing import Any, Literal

from torch import Tensor, nn

from lightning_da.core import Activations, JointBatch, Method, statistics_held
from lightning_da.errors import UsageError
from lightning_da.methods.hda import HDA
from lightning_da.networks import class_gradient, evaluating, task_relevant


class ToAlign(HDA):
    """Task-oriented alignment: align the target with only that part of a source feature which decides its class.

    Wei, Lan, Zeng, Zhang and Chen, "ToAlign: Task-oriented Alignment for Unsupervised Domain Adaptation", NeurIPS 2021.
    <https://arxiv.org/abs/2106.10812>

        f⁺ = s · sg(∂logit_y / ∂f) ⊙ f,   with s such that ‖f⁺‖ = ‖f‖

    The objective is the base method's, whose domain loss sees f⁺ in place of the source's f.

    Deviations: the source passes through the encoder once, where the authors' code passes it twice. Their discriminator
    starts from Kaiming normal weights, which `kaiming_discriminator=True` gives.

    Args:
        base: HDA, as in the authors' code, or DANN with a discriminator on the probabilities or on the features. On
            features after a ReLU, the discriminator can tell f⁺ by its negative entries alone.
    """

    def __init__(
        self,
        *,
        base: Literal["hda", "dann", "dann_features"] = "hda",
        discriminator: str | nn.Module | None = None,
        **kwargs: Any,
    ) -> None:
        if base not in ("hda", "dann", "dann_features"):
            raise UsageError(f"base is {base!r}. Choose hda, dann or dann_features.")
        self.base = base
        # HDA would try the user's own module on the probabilities.
        is_on_features = base == "dann_features"
        for_hda = None if is_on_features and isinstance(discriminator, nn.Module) else discriminator
        super().__init__(discriminator=for_hda, **kwargs)
        if is_on_features:
            self.discriminator = self.build_discriminator(discriminator)

    def build_head(self) -> nn.Module:
        return super().build_head() if self.base == "hda" else Method.build_head(self)

    def adapt(self, batch: JointBatch) -> None:
        if self.base == "hda":
            super().adapt(batch)
        else:
            Method.adapt(self, batch)

    def penalty(self, a: Activations) -> Tensor:
        if self.base == "dann":
            u_source = self.source_view(a.features.source, a.source_classes, a.outputs.source).softmax(1)
            u_target = a.outputs.target.softmax(1)
        else:
            u_source = self.positive(a.features.source, a.source_classes)
            u_target = a.features.target
        return self.domain_weight * self.adversarial_loss(self.discriminator, u_source, u_target, self.ramp)

    def source_view(self, f_s: Tensor, y_s: Tensor, logits_s: Tensor) -> Tensor:
        positive = self.positive(f_s, y_s)
        with statistics_held(self.head):
            return self.head(positive)

    def positive(self, f_s: Tensor, y_s: Tensor) -> Tensor:
        with self.as_source(), evaluating(self.head):  # So that no sample's gradient depends on the others.
            return task_relevant(f_s, class_gradient(self.head, f_s, y_s))
