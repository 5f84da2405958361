"""Subsets of the public data that several benchmarks use."""

from pathlib import Path

import numpy as np
from torchvision.transforms.functional import to_pil_image

from lightning_da.datamodules import Digits
from lightning_da.networks import ImageSpec

SCRATCH = Path(__file__).parents[1] / "runs/subsets"


def long_tailed(labels: np.ndarray, seed: int, ratio: float = 20) -> np.ndarray:
    """Rows whose class sizes fall exponentially from the mean size to 1/`ratio` of it, in a random order of classes."""
    random, classes = np.random.default_rng(seed), np.unique(labels)
    sizes = len(labels) / len(classes) * ratio ** -np.linspace(0, 1, len(classes))
    by_class = (random.permutation(np.flatnonzero(labels == label)) for label in random.permutation(classes))
    return np.sort(np.concatenate([rows[: max(round(size), 1)] for rows, size in zip(by_class, sizes, strict=True)]))


def digit_folder(root: str, name: str, count: int = 600) -> Path:
    """Class folders with a random sample of a digit set's test images, written once."""
    folder = SCRATCH / name
    if not folder.exists():
        data = Digits(root, name, name)
        domain = data.open(name, "target_test", data.describe(ImageSpec(28, fixed_size=True)))
        for row in np.random.default_rng(0).permutation(len(domain))[:count]:
            (folder / str(int(domain.labels[row]))).mkdir(parents=True, exist_ok=True)
            to_pil_image(domain.x[row]).save(folder / f"{int(domain.labels[row])}/{row}.png")
    return folder
