from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from lightning_da.core import Activations, JointBatch, Needs, statistics_held
from lightning_da.errors import UsageError
from lightning_da.losses import class_confusion, pseudo_label_loss
from lightning_da.methods.cdan import CDAN
from lightning_da.terms import Teacher
from lightning_da.views import masked


class MIC(CDAN):
    """Masked image consistency: predict a teacher's label of a whole target sample from a few pieces of it.

    Hoyer, Dai, Wang and Van Gool, "MIC: Masked Image Consistency for Context-Enhanced Domain Adaptation", CVPR 2023.
    <https://arxiv.org/abs/2212.01322>

        L = L_CDAN + c · confusion(target) + λ · m · mean(max p_teacher · CE(masked target, argmax p_teacher))

    The confusion is MCC's, and the teacher is an exponential average of the weights. The paper also takes SDAT's step
    (Rangwani et al., ICML 2022), which `sharpness_radius=0.02` turns on at twice the cost: the weights first climb
    the loss without its domain term, and the gradient is taken there, with the masked term unweighted. Deviations:
    λ is CDAN's ramp from 0 to 1, which the paper has only on the domain term; the colour jitter leaves the hue alone;
    and BatchNorm does not remember the masked batch.

    Args:
        mask_weight: m.
        mask_ratio: The share of each sample that is hidden.
        mask_grid: An image has so many blocks along each side. The paper's 64 px at 224 px make 4.
        teacher_decay: The decay of the average.
        confusion_weight: c.
        temperature: MCC's.
        sharpness_radius: How far SDAT's step climbs, or 0 for an ordinary step.
        entropy_conditioning: Whether confident samples count more in CDAN's term.
    """

    needs = Needs(float_inputs=True)
    default_layers: ClassVar = {"bottleneck": "fc256 bn relu"}
    default_batch_norm = "joint"  # type: ignore[assignment]

    def __init__(
        self,
        *,
        mask_weight: float = 1.0,
        mask_ratio: float = 0.7,
        mask_grid: int = 4,
        teacher_decay: float = 0.9,
        confusion_weight: float = 1.0,
        temperature: float = 2.0,
        sharpness_radius: float = 0.0,
        entropy_conditioning: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(entropy_conditioning=entropy_conditioning, **kwargs)
        if not 0 <= mask_ratio < 1 or mask_grid < 1 or sharpness_radius < 0:
            raise UsageError("mask_ratio must be from 0 to below 1, mask_grid at least 1, sharpness_radius at least 0.")
        self.mask_weight = mask_weight
        self.mask_ratio = mask_ratio
        self.mask_grid = mask_grid
        self.confusion_weight = confusion_weight
        self.temperature = temperature
        self.sharpness_radius = sharpness_radius
        self.teacher = Teacher(network=nn.Sequential(self.encoder, self.head), decay=teacher_decay)

    def adapt(self, batch: JointBatch) -> None:
        x_masked = masked(batch.x_target, self.mask_ratio, self.mask_grid)
        a = self.activations(batch)
        taught = self.teacher.teach(nn.Sequential(self.encoder, self.head), batch.x_target)
        confidence, labels = taught.float().softmax(1).max(1)
        loss = self.task_loss(a, x_masked, labels, confidence)
        if self.sharpness_radius:
            self.climb(loss, self.sharpness_radius, self.encoder, self.head)
            a = self.activations(batch)
            loss = self.task_loss(a, x_masked, labels, torch.ones_like(confidence))
        self.update(loss + self.penalty(a))

    def task_loss(self, a: Activations, x_masked: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
        with statistics_held(self.encoder, self.head):
            logits = self.head(self.encoder(x_masked))
        consistency = self.track("loss/masked", pseudo_label_loss(logits, labels, weights))
        (logits_t,) = self.pooled(a.outputs.target)
        confusion = self.track("loss/confusion", class_confusion(logits_t, self.temperature))
        source = self.source_loss(a.outputs.source, a.y_source)
        return source + self.confusion_weight * confusion + self.mask_weight * self.ramp * consistency
