import socket

import pytest
import torch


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
    torch.manual_seed(0)


def pytest_configure():
    # The networks are tiny, so more threads would only wait for each other.
    torch.set_num_threads(1)
