"""Draws the picture of docs/segmentation.md from generated cells: `python -m benchmarks.drawn_cells FOLDER`."""

import shutil
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from lightning_da.cli import main

NAMES = "[background, cytoplasm, nucleus]"
#: Each domain's colours of the three classes, its blur and its noise.
STAINS = {
    "lab": ([[238, 228, 232], [200, 140, 180], [90, 40, 130]], 0.6, 5.0),
    "field": ([[176, 190, 170], [150, 156, 160], [112, 112, 120]], 1.1, 7.0),
}


def drawn_cells(domain: str, seed: int, side: int = 96) -> tuple[np.ndarray, np.ndarray]:
    """An image of elliptic cells with nuclei under uneven light, and its mask."""
    random = np.random.default_rng([seed, list(STAINS).index(domain)])
    rows, columns = np.indices((side, side))
    mask = np.zeros((side, side), np.uint8)
    for _ in range(side * side // 1500):
        row, column = random.uniform(0, side, 2)
        angle = random.uniform(0, np.pi)
        along = (rows - row) * np.cos(angle) + (columns - column) * np.sin(angle)
        across = (columns - column) * np.cos(angle) - (rows - row) * np.sin(angle)
        length, width = random.uniform(9, 17, 2)
        mask[np.hypot(along / length, across / width) < 1] = 1
        mask[np.hypot(along / length - random.uniform(0, 0.3), across / width) < random.uniform(0.3, 0.55)] = 2
    colours, blur, noise = STAINS[domain]
    light = gaussian_filter(random.normal(size=(side, side, 1)), (16, 16, 0))
    pixels = gaussian_filter(np.array(colours, float)[mask], (blur, blur, 0)) * (1 + 0.04 * light / light.std())
    return (pixels + random.normal(0, noise, pixels.shape)).clip(0, 255).astype(np.uint8), mask


def draw_picture(folder: Path) -> None:
    for domain in STAINS:
        for seed in range(40):
            for kind, pixels in zip(("images", "masks"), drawn_cells(domain, seed), strict=True):
                (folder / domain / kind).mkdir(parents=True, exist_ok=True)
                Image.fromarray(pixels).save(folder / domain / kind / f"{seed}.png")
    data = ["--data=SegmentationFolders", f"--data.source={folder / 'lab'}", f"--data.target={folder / 'field'}"]
    shared = [*data, "--data.crop_size=64", f"--data.class_names={NAMES}", "--trainer.max_steps=400"]
    shared += ["--trainer.logger=false", "--trainer.enable_progress_bar=false"]
    main(["fit", "--model=SourceOnly", *shared, f"--trainer.default_root_dir={folder / 'source_only'}"])
    picture = [
        "--trainer.callbacks=MaskComparison",
        f"--trainer.callbacks.source_only={folder / 'source_only/checkpoints/last.ckpt'}",
        "--trainer.callbacks.count=2",
    ]
    main(["fit", "--model=DACS", *shared, f"--trainer.default_root_dir={folder / 'dacs'}", *picture])
    shutil.copy(folder / "dacs/plots/test_masks.png", Path(__file__).parents[1] / "docs/images/masks.png")


if __name__ == "__main__":
    draw_picture(Path(sys.argv[1]))
