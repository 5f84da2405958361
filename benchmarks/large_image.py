"""The memory and the seams of predicting 8,000 × 8,000 pixels: `python -m benchmarks.large_image CHECKPOINT`."""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from benchmarks.drawn_cells import drawn_cells
from benchmarks.script_tables import RESULTS
from lightning_da import load
from lightning_da.networks.tiles import OVERLAP, TILE

SIDE = 8000


def measure(checkpoint: str, folder: Path) -> dict[str, float]:
    pieces = [drawn_cells("field", seed, side=200)[0] for seed in range(25)]
    block = np.concatenate([np.concatenate(pieces[start : start + 5], axis=1) for start in range(0, 25, 5)])
    image = np.tile(block, (SIDE // len(block), SIDE // len(block), 1))
    Image.fromarray(image).save(folder / "large.png", compress_level=1)
    corner = image[: 2 * TILE, : 2 * TILE].copy()
    del image
    command = ["lightning_da", "predict", checkpoint, str(folder / "large.png"), "--out", str(folder / "masks")]
    subprocess.run([sys.executable, "-m", *command], check=True)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)

    # The corner holds four seams, and is small enough for one pass. Its far edges lack context, so they are left out.
    model = load(checkpoint)
    pixels = torch.from_numpy(corner).permute(2, 0, 1)[None]
    inner = slice(0, 2 * TILE - OVERLAP)
    with torch.no_grad():
        in_one_pass = model(pixels).max(1).indices[0, inner, inner].numpy()
    in_tiles = model.predict(pixels)[0, inner, inner]
    return {
        "peak_gigabytes": round(usage.ru_maxrss * 1024 / 1e9, 2),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime),
        "compared_pixels": in_tiles.size,
        "differing_pixels": int((in_tiles != in_one_pass).sum()),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        figures = measure(sys.argv[1], Path(scratch))
    (RESULTS / "large_image.json").write_text(json.dumps(figures, indent=1) + "\n")
    print(figures)
