"""Images of one colour each, and two towers that put those and their names in one space."""

import zlib
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import nn

COLOURS = {"red": (200, 60, 60), "green": (60, 200, 60), "blue": (60, 60, 200), "white": (250, 250, 250)}
_WIDTH = 128


class ColourTower(nn.Module):
    num_features = _WIDTH

    def __init__(self):
        super().__init__()
        self.register_buffer("projection", torch.randn(12, _WIDTH, generator=torch.Generator().manual_seed(0)))

    def forward(self, images):
        return F.avg_pool2d(images, 112).flatten(1) @ self.projection


def colour_vectors(texts):
    """A text without a colour points anywhere."""
    vectors = []
    for text in texts:
        vector = torch.randn(_WIDTH, generator=torch.Generator().manual_seed(zlib.crc32(text.encode())))
        for name in COLOURS.keys() & set(text.split()):
            vector = ColourTower()((torch.tensor(COLOURS[name]) / 127.5 - 1).view(1, 3, 1, 1).expand(1, 3, 224, 224))[0]
        vectors.append(vector)
    return F.normalize(torch.stack(vectors).float())


def write_colours(folder, colours, count=12, seed=0):
    """`colours` has each class folder's colour."""
    random = np.random.default_rng(seed)
    for name, colour in colours.items():
        Path(folder, name).mkdir(parents=True)
        for number in range(count):
            pixels = (np.array(COLOURS[colour]) + 15 * random.normal(size=(2, 2, 3))).clip(0, 255)
            Image.fromarray(pixels.astype("uint8")).save(Path(folder, name, f"{number}.png"))
    return folder
