from typing import Literal

import torch
from torch import nn

from lightning_da.core import JointBatch, Method, Needs, SharedArguments, Unpack
from lightning_da.losses import pixel_cross_entropy
from lightning_da.terms import Teacher
from lightning_da.views import mixing


class DACS(Method):
    """Draft."""

    needs = Needs(tasks=("segmentation",), images=True, float_inputs=True, views=True)
    default_task = "segmentation"

    def __init__(
        self,
        *,
        mix: Literal["classes", "boxes"] | None = None,
        threshold: float = 0.968,
        teacher_decay: float = 0.99,
        mask_weight: float = 1.0,
        mask_ratio: float = 0.7,
        mask_grid: int = 8,
        **kwargs: Unpack[SharedArguments],
    ) -> None:
        super().__init__(**kwargs)
        self.mix = mix or ("boxes" if self.num_classes == 2 else "classes")
        self.threshold = threshold
        self.mask_weight = mask_weight
        self.mask_ratio = mask_ratio
        self.mask_grid = mask_grid
        self.teacher = Teacher(network=nn.Sequential(self.encoder, self.head), decay=teacher_decay, threshold=threshold)

    def adapt(self, batch: JointBatch) -> None:
        x_s, y_s, x_t = batch
        network = nn.Sequential(self.encoder, self.head)
        confidence, y_t = self.teacher.teach(network, x_t).float().contiguous().softmax(1).max(1)
        trust = self.track("train/pseudo_labelled", (confidence >= self.threshold).float().mean())
        is_pasted = mixing.boxes(y_s) if self.mix == "boxes" else mixing.half_of_the_classes(y_s, self.num_classes)
        mixed = self.views.weak(torch.where(is_pasted[:, None], x_s, x_t))
        logits_s, logits_t = self.both(network, self.views.strong(x_s), mixed)
        loss = (
            torch.where(is_pasted, 1.0, trust) * pixel_cross_entropy(logits_t, torch.where(is_pasted, y_s, y_t))
        ).mean()
        self.update(self.source_loss(logits_s, y_s) + loss)
