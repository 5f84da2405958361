"""How well predicted masks overlap the true ones."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric

_PIXELS_AT_ONCE = 2**22


class MaskScores(Metric):
    """`miou`, `mean_dice`, `pixel_accuracy`, and `iou_NAME` and `dice_NAME` for each class. Empty without any label.

    They come from whole-number counts over all pixels of all images, so neither batches nor ranks change them. A class
    that is in no mask and no prediction has no score, and is left out of the means. A negative label is ignored.

    Args:
        class_names: The name of each class.
    """

    full_state_update = False
    confusion: Tensor

    def __init__(self, class_names: Sequence[str], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.class_names = list(class_names)
        count = len(self.class_names)
        self.add_state("confusion", torch.zeros(count, count, dtype=torch.long), dist_reduce_fx="sum")

    def update(self, masks: Tensor, labels: Tensor) -> None:
        """Both hold class indices, and have one shape."""
        count = len(self.class_names)
        pieces = (tensor.flatten().split(_PIXELS_AT_ONCE) for tensor in (masks, labels))
        for predicted, true in zip(*pieces, strict=True):
            # Ignored pixels are counted in a first row, which is dropped.
            cells = (true.long().clamp(min=-1) + 1) * count + predicted
            self.confusion += cells.bincount(minlength=(count + 1) * count)[count:].view(count, count)

    def compute(self) -> dict[str, Tensor]:
        confusion = self.confusion.cpu().double()
        if not confusion.any():
            return {}
        shared = confusion.diagonal()
        sizes = confusion.sum(0) + confusion.sum(1)
        iou = shared / (sizes - shared)
        dice = 2 * shared / sizes
        scores = {"miou": iou.nanmean(), "mean_dice": dice.nanmean(), "pixel_accuracy": shared.sum() / confusion.sum()}
        for kind, values in (("iou", iou), ("dice", dice)):
            by_name = zip(self.class_names, values, strict=True)
            scores |= {f"{kind}_{name}": value for name, value in by_name if not value.isnan()}
        return {name: value.float().to(self.confusion.device) for name, value in scores.items()}
