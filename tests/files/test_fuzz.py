"""Damaged files give a result or a `UsageError`. FUZZ_ROUNDS sets how many of each kind are tried."""

import os
import random
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from lightning_da.datamodules import ImageFolders, Tables
from lightning_da.errors import UsageError
from tests.files.test_saved_as import SAVED_AS, TABLE, TEXT, write
from tests.toys import write_classes

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 15))
PIECES = [
    *b'\n\r\t ,;|"#.-0e\x00\xff\xc3\\/'.replace(b"", b"~").split(b"~"),
    b"NA",
    b"1e999",
    b"9" * 400,
    b"\n\n",
    b"id",
]
PIECES += [b"label", b"inf", b"True", b"-1", b"1,5", b".png", b"..", b"\xef\xbb\xbf", b"\xff\xfe", b",,,,\n", b"{}"]
TABLES = SAVED_AS | {
    "plain.csv": lambda name: write(name, TEXT),
    "numbers.txt": lambda name: np.savetxt(name, np.eye(4), fmt="%.1f"),
    "table.svmlight": lambda name: write(name, "1 0:1 2:2\n-1 1:3\n1 0:2 7:1\n"),
    "table.npz": lambda name: np.savez(name, X=np.eye(4), y=[0, 1, 0, 1]),
    "table.parquet": lambda name: TABLE.to_parquet(name),
}
LISTS = [
    "bike/bike_0.png 0\nmug/mug_0.png 1\nmug/mug_1.png 1\n",
    'Photos\npath;width;label\n"bike/bike_0.png";3;bike\n/old/mug/mug_0.png;4;mug\n',
]
pytestmark = pytest.mark.filterwarnings("ignore")


def damaged(original, seed):
    generator = random.Random(seed)
    data = bytearray(original)
    for _ in range(generator.choice([1, 1, 2, 3, 8])):
        start = generator.randrange(len(data) + 1)
        stop = start + generator.choice([0, 0, 1, 1, 5, 40, 4000])
        other = generator.randrange(len(original))
        data[start:stop] = generator.choice([generator.choice(PIECES), original[other : other + 30], b""])
    return bytes(data)


@pytest.mark.parametrize("name", TABLES)
def test_tables(name):
    TABLES[name](name)
    original = Path(name).read_bytes()
    for seed in range(ROUNDS):
        Path(f"damaged_{name}").write_bytes(damaged(original, seed))
        for source in (name, f"damaged_{name}"):
            with suppress(UsageError):
                data = Tables(source, f"damaged_{name}", batch_size=2)
                next(iter(data.train_dataloader()))
                assert sum(len(batch.x) for batch in data.predict_dataloader()) == len(data.target_ids())


@pytest.mark.parametrize("text", LISTS)
def test_lists(text):
    write_classes(".", count=2)
    for seed in range(4 * ROUNDS):
        Path("list.txt").write_bytes(damaged(text.encode(), seed))
        with suppress(UsageError):
            data = ImageFolders("list.txt", "list.txt", image_size=4, batch_size=2)
            next(iter(data.train_dataloader()))
            assert sum(len(batch.x) for batch in data.predict_dataloader()) == len(data.target_ids())
