from typing import Literal

import torch
from torch import Tensor, nn

from lightning_da.core import JointBatch, Method, Needs, SharedArguments, Unpack
from lightning_da.errors import UsageError
from lightning_da.losses import pixel_cross_entropy
from lightning_da.terms import Teacher
from lightning_da.views import colours, mixing


class DACS(Method):
    """Self-training on target images into which parts of source images are pasted, with MIC's masking as an option.

    Tranheden, Olsson, Pinto and Svensson, "DACS: Domain Adaptation via Cross-domain Mixed Sampling", WACV 2021,
    https://arxiv.org/abs/2007.08702. The masking is from Hoyer, Dai, Wang and Van Gool, CVPR 2023.

        L = L_source + mean(w · CE(mixed image, mixed labels)) + m · mean(q · CE(masked target, teacher's labels))

    The teacher is an exponential average of the weights, and labels the unchanged target. q is 1 on the pixels of which
    it is sure, and 0 elsewhere. w is 1 on pasted pixels and q on the others.

    The defaults are for a small network that trains from scratch in minutes. The paper's form is `mix="classes",
    weighting="image", threshold=0.968, warmup_fraction=0, teacher_decay=0.999, mask_weight=0`. Other deviations: the
    source takes the strong view, and its loss includes the Dice loss. With masking, the student sees the target rolled
    by a random offset, so that it cannot go by position, and hidden blocks have the image's mean colour.

    Args:
        mix: Paste "boxes" of a source image (CutMix), or a random half of its "classes" (ClassMix). The second puts a
            sharp edge around every pasted object, and with two classes pastes all of one.
        weighting: With "image", q is the same everywhere: the share of the pixels of which the teacher is sure.
        threshold: The confidence from which the teacher is sure of a pixel.
        warmup_fraction: The share of the run that trains on the source alone, before there is a teacher.
        teacher_decay: The decay of the average.
        mask_weight: m, or 0 for DACS without MIC. Default: 1, but 0 with two classes, where it would hide whole thin
            structures.
        mask_ratio: The share of the target image that is hidden. Default: 0.7.
        mask_grid: A crop has so many blocks along each side. Default: 8.
    """

    needs = Needs(tasks=("segmentation",), images=True, float_inputs=True, views=True)
    default_task = "segmentation"

    def __init__(
        self,
        *,
        mix: Literal["boxes", "classes"] = "boxes",
        weighting: Literal["pixel", "image"] = "pixel",
        threshold: float = 0.9,
        warmup_fraction: float = 0.2,
        teacher_decay: float = 0.99,
        mask_weight: float | None = None,
        mask_ratio: float | None = None,
        mask_grid: int | None = None,
        **kwargs: Unpack[SharedArguments],
    ) -> None:
        super().__init__(**kwargs)
        is_binary = self.num_classes == 2
        self.mix = mix
        self.weighting = weighting
        self.warmup_fraction = warmup_fraction
        self.mask_weight = float(not is_binary) if mask_weight is None else mask_weight
        self.mask_ratio = 0.7 if mask_ratio is None else mask_ratio
        self.mask_grid = 8 if mask_grid is None else mask_grid
        if self.mix not in ("classes", "boxes"):
            raise UsageError(f"mix is {mix!r}. Choose classes or boxes.")
        if weighting not in ("pixel", "image"):
            raise UsageError(f"weighting is {weighting!r}. Choose pixel or image.")
        if not 0 <= warmup_fraction < 1:
            raise UsageError(f"warmup_fraction is {warmup_fraction}, but must be from 0 to below 1.")
        if self.mask_weight < 0 or not 0 <= self.mask_ratio < 1 or self.mask_grid < 1:
            raise UsageError("mask_weight must be at least 0, mask_ratio from 0 to below 1, and mask_grid at least 1.")
        if not self.mask_weight and (mask_ratio is not None or mask_grid is not None):
            raise UsageError("mask_ratio and mask_grid have no effect without masking. Pass mask_weight=1.")
        if self.trains_on_view is not None:
            raise UsageError("DACS trains on the source's strong view already. Leave source_view out.")
        self.teacher = Teacher(network=nn.Sequential(self.encoder, self.head), decay=teacher_decay, threshold=threshold)

    def adapt(self, batch: JointBatch) -> None:
        x_s, y_s, x_t = batch
        if x_s.shape[1:] != x_t.shape[1:]:
            raise UsageError(
                f"DACS pastes the source's images {tuple(x_s.shape[1:])} into the target's {tuple(x_t.shape[1:])}, so "
                "crop both to one size."
            )
        network = nn.Sequential(self.encoder, self.head)
        if self.progress < self.warmup_fraction:
            with self.as_source():
                logits_s = network(self.views.strong(x_s))
            return self.update(self.source_loss(logits_s, y_s))

        y_t, trust = self.pseudo_labels(network, x_t)
        if self.mask_weight:
            x_t, y_t, trust = mixing.rolled(x_t, y_t, trust)
        x_mixed, y_mixed, is_pasted = self.mixed(x_s, y_s, x_t, y_t)
        images = [self.views.strong(x_s), self.views.weak(x_mixed)]
        if self.mask_weight:
            images.append(colours.with_holes(self.views.weak(x_t), self.mask_ratio, self.mask_grid))
        with self.as_source():  # One batch, whose statistics are not the target's.
            logits = network(torch.cat(images)).split([len(x) for x in images])

        loss = self.source_loss(logits[0], y_s)
        weights = torch.where(is_pasted, 1.0, trust)
        loss = loss + self.track("loss/mixed", (weights * pixel_cross_entropy(logits[1], y_mixed)).mean())
        if self.mask_weight:
            masked = self.track("loss/masked", (trust * pixel_cross_entropy(logits[2], y_t)).mean())
            loss = loss + self.mask_weight * masked
        return self.update(loss)

    @torch.no_grad()
    def pseudo_labels(self, network: nn.Module, x_t: Tensor) -> tuple[Tensor, Tensor]:
        """The teacher's masks, and q."""
        if self.source_statistics is not None:
            network(x_t)  # For the running statistics, with which the target is predicted.
        confidence, labels = self.teacher.teach(network, x_t).float().contiguous().softmax(1).max(1)
        is_sure = (confidence >= self.teacher.threshold).float()
        share = self.track("train/pseudo_labelled", is_sure.mean())
        return labels, is_sure if self.weighting == "pixel" else share.expand_as(is_sure)

    def mixed(self, x_s: Tensor, y_s: Tensor, x_t: Tensor, y_t: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """A mixed image for each target image, its labels, and which of its pixels are the source's."""
        x_s = mixing.partners(x_s, len(x_t))
        y_s = mixing.partners(y_s, len(x_t))
        is_pasted = mixing.boxes(y_s) if self.mix == "boxes" else mixing.half_of_the_classes(y_s, self.num_classes)
        return torch.where(is_pasted[:, None], x_s, x_t), torch.where(is_pasted, y_s, y_t), is_pasted
