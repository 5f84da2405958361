"""Source-only against adapted, on real handwritten digits that ship with scikit-learn."""

import logging
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from lightning import Trainer, seed_everything
from sklearn.datasets import load_digits, load_sample_images
from torch import Tensor, nn
from torch.utils.data import TensorDataset
from torchvision.utils import make_grid

from lightning_da.callbacks import figures
from lightning_da.core import Method
from lightning_da.datamodules import DomainDataModule
from lightning_da.errors import UsageError
from lightning_da.methods import DSAN, SourceOnly
from lightning_da.workflows.environment import QUIET, best_precision, prepare_process

_SIZE = 16


def demo(seed: int = 0, picture: Path = Path("demo.png"), steps: int = 600) -> tuple[float, float]:
    """Train both models, save the picture, and return their accuracies on target digits that neither has seen."""
    if not picture.parent.is_dir() or picture.suffix.lower() not in (".png", ".pdf", ".svg", ".jpg") or seed < 0:
        raise UsageError(
            f"Cannot save {picture} with seed {seed}. Give a .png in an existing folder, and a seed from 0."
        )
    prepare_process()
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    print("Source: 700 labelled white-on-black digits.")
    print("Target: 700 other digits, washed out and over photos, with no labels.")
    source, target, test = shifted_digits(seed)
    data = DomainDataModule(source, TensorDataset(target.tensors[0]), 64, target_test=test, seed=seed)
    figure, panels = figures.new_figure(10.5, 4, columns=3)
    _draw_examples(panels[0], source, test)

    accuracies = []
    for method, axes in zip((SourceOnly, DSAN), panels[1:], strict=True):
        print(f"Training {method.__name__} for {steps} steps")
        seed_everything(seed, verbose=False)
        model = method(backbone=_backbone(), num_features=768, num_classes=10, bottleneck="fc128 bn relu")
        trainer = Trainer(
            max_steps=steps,
            devices=1,
            precision=best_precision(),  # type: ignore[arg-type]
            **QUIET,
            limit_val_batches=0,
        )
        trainer.fit(model, data)
        accuracies.append(100 * trainer.test(model, data, verbose=False)[0]["test/target_accuracy"])
        points = figures.project(*_features(model, source.tensors[0][: len(test)], test.tensors[0]))
        figures.draw_domains(axes, points[0], points[1], f"{method.__name__}: {accuracies[-1]:.1f}% on the target")

    figure.savefig(picture, dpi=130)
    print(f"Saved {picture}")
    print(f"Target accuracy: source only {accuracies[0]:.1f}%, adapted {accuracies[1]:.1f}%")
    return accuracies[0], accuracies[1]


def shifted_digits(seed: int) -> tuple[TensorDataset, TensorDataset, TensorDataset]:
    """Disjoint source, target and test sets. The last two are tinted, laid over crops of photos, and washed out."""
    random = np.random.default_rng(seed)
    pixels, labels = load_digits(return_X_y=True)
    order = random.permutation(len(labels))
    ink = torch.tensor(pixels[order] / 16, dtype=torch.float32).view(-1, 1, 8, 8)
    ink = F.interpolate(ink, _SIZE, mode="bilinear")
    photos = torch.tensor(np.stack(load_sample_images().images)).permute(0, 3, 1, 2) / 255
    corners = random.integers(0, [len(photos), photos.shape[2] - _SIZE, photos.shape[3] - _SIZE], (len(ink), 3))
    backgrounds = torch.stack([photos[n, :, top : top + _SIZE, left : left + _SIZE] for n, top, left in corners])
    colours = torch.tensor(random.uniform(0.5, 1, (len(ink), 3, 1, 1)), dtype=torch.float32)
    plain = ink.expand(-1, 3, -1, -1)
    shifted = 0.4 + 0.6 * (ink * colours + (1 - ink) * 0.5 * backgrounds)
    y = torch.tensor(labels[order])

    def part(images: Tensor, start: int, stop: int | None) -> TensorDataset:
        return TensorDataset((255 * images[start:stop]).round().byte(), y[start:stop])

    return part(plain, 0, 700), part(shifted, 700, 1400), part(shifted, 1400, None)


def _backbone() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(3, 32, 3, padding=1), nn.BatchNorm2d(32), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(32, 48, 3, padding=1), nn.BatchNorm2d(48), nn.MaxPool2d(2), nn.ReLU(), nn.Flatten()),
    ).to(memory_format=torch.channels_last)


@torch.no_grad()
def _features(model: Method, source: Tensor, target: Tensor) -> tuple[np.ndarray, np.ndarray]:
    with model.eval().as_source():
        f_s = model.encoder(model.prepare(source))
    return f_s.numpy(), model.encoder(model.prepare(target)).numpy()


def _draw_examples(axes: figures.Axes, source: TensorDataset, target: TensorDataset) -> None:
    grid = make_grid(torch.cat([source.tensors[0][:18], target.tensors[0][:18]]), nrow=6, padding=1, pad_value=255)
    axes.imshow(grid.permute(1, 2, 0).numpy())
    axes.set_title("Source (top) and target (bottom)")
    axes.set_axis_off()
