"""Small images with masks, in memory and in folders, and a tiny network for them."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import nn
from torch.utils.data import TensorDataset

import lightning_da.methods
from lightning_da import SWD
from lightning_da.datamodules import DomainDataModule

ALL_METHODS = [getattr(lightning_da, name) for name in lightning_da.methods.__all__]
SEGMENTING = [method for method in ALL_METHODS if "segmentation" in method.needs.tasks]
_COLOURS = np.array([[220, 210, 190], [150, 110, 170], [60, 30, 90]])


def cell(shape=(32, 32), tint=0, seed=0):
    """A disc with a core, as pixels (height, width, 3) and a mask of three classes."""
    random = np.random.default_rng(seed)
    rows, columns = np.indices(shape)
    centre = random.uniform(0.3, 0.7, 2) * shape
    distance = np.hypot(rows - centre[0], columns - centre[1]) / min(shape)
    mask = (distance < 0.35).astype(np.uint8) + (distance < 0.18)
    pixels = _COLOURS[mask] + np.array([tint, 0, -tint]) + random.normal(0, 6, (*shape, 3))
    return pixels.clip(0, 255).astype(np.uint8), mask


def cells(count, tint=0, seed=0, shape=(32, 32)):
    images, masks = zip(*(cell(shape, tint, 100 * seed + number) for number in range(count)), strict=True)
    return TensorDataset(torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2), torch.from_numpy(np.stack(masks)))


def cell_data(method=None, **options):
    parts = {"source": cells(10), "target": cells(5, tint=25, seed=1)}
    if method is not None and method.needs.target_labels:
        parts["labelled_target"] = cells(2, tint=25, seed=2)
    return DomainDataModule(**{"batch_size": 2, "steps_per_epoch": 4, **parts, **options})


def save(path, pixels, **options):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)


def write_cells(root, count=4, tint=0, seed=0, shapes=((32, 32),), encode=lambda mask: mask, suffix="png"):
    """`images/` and, unless `encode` is None, `masks/`. Returns the masks as class indices."""
    masks = []
    for number in range(count):
        pixels, mask = cell(shapes[number % len(shapes)], tint, 100 * seed + number)
        save(Path(root, "images", f"{number}.png"), pixels)
        if encode is not None:
            save(Path(root, "masks", f"{number}.{suffix}"), encode(mask))
        masks.append(mask)
    return masks


def tiny_network(norm=True):
    return nn.Sequential(nn.Conv2d(3, 6, 3, padding=1), nn.BatchNorm2d(6) if norm else nn.Identity(), nn.Tanh())


class TwoLevels(nn.Module):
    """It fails on odd sides, and returns a dict as torchvision's networks do."""

    def __init__(self):
        super().__init__()
        self.first = tiny_network()
        self.last = nn.Conv2d(6, 3, 1)

    def forward(self, x):
        fine = self.first(x)
        return {"out": self.last(fine + F.interpolate(F.avg_pool2d(fine, 2), scale_factor=2))}


def segmenter(method, seed=0, **options):
    torch.manual_seed(seed)
    quicker = {"encoder_steps": 2, "num_projections": 4} if method is SWD else {}
    return method(**{"backbone": tiny_network(), "num_classes": 3, "task": "segmentation"} | quicker | options)


def intersections_over_unions(predicted, true, count):
    """Each class's, by counting the pixels of all images."""
    predicted, true = (np.concatenate([np.asarray(mask).ravel() for mask in masks]) for masks in (predicted, true))
    predicted = predicted[true >= 0]
    true = true[true >= 0]
    return [((predicted == k) & (true == k)).sum() / ((predicted == k) | (true == k)).sum() for k in range(count)]
