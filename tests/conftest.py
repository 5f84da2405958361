import logging
import socket

import pytest
import torch

from lightning_da.networks import siglip
from tests.cells import write_cells
from tests.colours import ColourTower, colour_vectors
from tests.toys import write_classes, write_digits


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has its own folder, cache and seed, and reaches no other machine."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LIGHTNING_DA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PL_GLOBAL_SEED", "0")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    resolve = socket.getaddrinfo

    def loopback_only(host, *args, **kwargs):
        assert host in ("127.0.0.1", "localhost"), f"a test asked for {host}"
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    logging.getLogger("lightning.pytorch").setLevel(logging.INFO)  # The demo command raises it.
    torch.manual_seed(0)


@pytest.fixture
def tiny_siglip(monkeypatch):
    """Two towers that know colours, in place of the download."""
    monkeypatch.setattr(siglip, "image_tower", lambda *_: ColourTower())
    monkeypatch.setattr(siglip.TextTower, "__call__", lambda _, texts: colour_vectors(texts))


@pytest.fixture(scope="session")
def benchmark_root(tmp_path_factory):
    root = write_digits(tmp_path_factory.mktemp("benchmarks"))
    for domain in ("amazon", "dslr", "webcam"):
        write_classes(root / domain / "images", [f"class{n:02d}" for n in range(31)], count=1)
    for domain, classes in {"Art": 65, "Clipart": 65, "train": 12, "validation": 12}.items():
        write_classes(root / domain, [f"class{n:02d}" for n in range(classes)], count=1)
    for domain in ("tecom", "cellavision"):
        write_cells(root / "field/blood_cells" / domain)
    (root / "amazon_reviews").mkdir()
    for name in ("books_train", "dvd_train", "dvd_test"):
        (root / f"amazon_reviews/{name}.svmlight").write_text("1 0:1 2:2\n-1 1:3\n" * 4)
    (root / "field/wine").mkdir(parents=True)
    for name in ("red", "white"):
        rows = "".join(f"{9 + row / 3},{row % 3},{3 + row / 4}\n" for row in range(20))
        (root / f"field/wine/{name}.csv").write_text(f"alcohol,sugar,quality\n{rows}")
    return root


def pytest_configure():
    # The networks are tiny, so more threads would only wait for each other.
    torch.set_num_threads(1)
