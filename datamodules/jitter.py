"""Random changes of small images that are held in memory."""

import torch
import torch.nn.functional as F
from torch import Tensor

from lightning_da.datamodules.domains import TensorDomain

_DEFORMATION = 0.1
_MAX_SHIFT = 1 / 16


class JitteredDomain(TensorDomain):
    """uint8 images that training may warp and recolour, each in its own way."""

    def __init__(self, x: Tensor, labels: Tensor, warp: bool, recolour: bool) -> None:
        super().__init__(x, labels)
        self.changes = [_warped] * warp + [_recoloured] * recolour

    def inputs(self, rows: Tensor, augment: bool = False) -> Tensor:
        images = super().inputs(rows)
        for change in self.changes if augment else ():
            images = change(images.float()).round_().byte()
        return images


def _warped(images: Tensor) -> Tensor:
    linear = torch.eye(2) + _DEFORMATION * torch.randn(len(images), 2, 2)
    shift = torch.empty(len(images), 2, 1).uniform_(-2 * _MAX_SHIFT, 2 * _MAX_SHIFT)  # The side spans −1 to 1.
    grid = F.affine_grid(torch.cat([linear, shift], dim=2), list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, padding_mode="border", align_corners=False)


def _recoloured(images: Tensor) -> Tensor:
    """Black and white become two random colours."""
    black, white = 255 * torch.rand(2, *images.shape[:2], 1, 1)
    return black.lerp(white, images / 255)
