"""One class for each pixel, given as a mask of class indices."""

from collections.abc import Sequence

import torch
from torch import Tensor

from lightning_da.errors import UsageError
from lightning_da.files.masks import MAX_CLASSES
from lightning_da.losses import dice_loss, pixel_cross_entropy
from lightning_da.metrics import MaskScores
from lightning_da.networks.pixelwise import sampled_pixels
from lightning_da.tasks.base import UNLABELLED, Task
from lightning_da.views import Views, colours

_USUALLY_IGNORED = 255
_IGNORED_BY_TORCH = -100


class Segmentation(Task):
    """The loss is the cross-entropy plus the Dice loss, which keeps thin and rare classes from being given up.

    Labels are (samples, height, width), where a negative one is ignored, and so is 255 among more than two classes.
    Evaluation predicts masks and not logits, which for a large image would not fit in memory.
    """

    name = "segmentation"
    main_metric = "miou"
    default_backbone = "unet"
    default_optimizer = "adamw"
    default_lr = 0.003
    default_schedule = "cosine"

    @classmethod
    def checked_outputs(cls, count: int | None) -> int:
        if count is None or not 2 <= count <= MAX_CLASSES:
            raise UsageError(f"num_classes is {count}. Segmentation takes 2 to {MAX_CLASSES}, with the background.")
        return count

    def as_labels(self, labels: Tensor) -> Tensor:
        if labels.ndim == 4 and labels.shape[1] == 1:
            labels = labels[:, 0]
        if labels.ndim != 3:
            raise UsageError(
                f"The labels have the shape {tuple(labels.shape)}, but segmentation needs masks of class indices, of "
                "shape (samples, height, width)."
            )
        if labels.is_floating_point() and (labels % 1 != 0).any():
            raise UsageError("The masks hold fractions. Give class indices, and resize them with nearest neighbours.")
        indices = labels.to(torch.int16)
        # Among two classes, 255 is more likely to be the second one.
        return indices if self.num_outputs == 2 else indices.masked_fill(indices == _USUALLY_IGNORED, UNLABELLED)

    def check_values(self, labels: Tensor) -> None:
        if (highest := int(labels.max())) >= self.num_outputs:
            raise UsageError(
                f"A mask has the value {highest}, but the model has {self.num_outputs} classes. Number them from 0, "
                f"and give {UNLABELLED} to a pixel without a label. SegmentationFolders does that for mask files."
            )

    def no_labels(self, count: int, device: torch.device) -> Tensor:
        return torch.full((count, 1, 1), UNLABELLED, dtype=torch.int16, device=device)

    def as_rows(self, outputs: Tensor) -> Tensor:
        return sampled_pixels(outputs)

    def default_views(self) -> Views:
        return Views(weak=colours.weak, strong=colours.strong)

    def loss_targets(self, outputs: Tensor, labels: Tensor) -> Tensor:
        if labels.shape[1:] != outputs.shape[2:]:
            raise UsageError(
                f"The masks are {tuple(labels.shape[1:])} pixels and their images {tuple(outputs.shape[2:])}. Crop "
                "and resize the two together, and give the method only views that move no pixel."
            )
        return labels.long().masked_fill(labels < 0, _IGNORED_BY_TORCH)

    def default_losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        by_image = pixel_cross_entropy(outputs, targets, self.label_smoothing).sum((1, 2))
        return by_image * len(targets) / (targets >= 0).sum().clamp(min=1) + dice_loss(outputs, targets)

    def scored_labels(self, labels: Tensor) -> Tensor:
        return labels

    def metric(self, device: torch.device, names: Sequence[str] = ()) -> MaskScores:
        return MaskScores(names or [str(index) for index in range(self.num_outputs)]).to(device)

    def for_own_metrics(self, predictions: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        is_known = labels >= 0
        return predictions[is_known].long(), labels[is_known].long()

    def risks(self, predictions: Tensor, labels: Tensor) -> Tensor:
        """The share of each image's labelled pixels that is wrong."""
        is_known = labels >= 0
        return ((predictions != labels) & is_known).sum((1, 2)) / is_known.sum((1, 2)).clamp(min=1)

    def check_probabilities(self) -> None:
        raise UsageError("Segmentation predicts masks. For each pixel's probabilities, take model(images).softmax(1).")
