import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch


def fit_with(strategy, folder):
    environment = {"PYTHONPATH": str(Path(__file__).parents[2]), "OMP_NUM_THREADS": "1", "PL_GLOBAL_SEED": "0"}
    command = [sys.executable, "-m", "tests.forked_ranks", strategy]
    subprocess.run(command, cwd=folder, env=os.environ | environment, check=True, timeout=900)
    return torch.load(folder / f"{strategy}.pt")


@pytest.fixture(scope="module")
def with_ddp(tmp_path_factory):
    return fit_with("ddp", tmp_path_factory.mktemp("ddp"))


@pytest.mark.parametrize("strategy", ["ddp_fork", "ddp_spawn", "quick_spawn"])
def test_the_users_process_is_left_with_the_model_that_ddp_gives(strategy, with_ddp, tmp_path):
    runs = fit_with(strategy, tmp_path)
    assert runs["DSN on tables"]["names"] == ["leak", "ok", "worn"]
    assert strategy == "ddp_spawn" or runs.keys() == with_ddp.keys()
    for title, seen in runs.items():
        assert seen.pop("names") == with_ddp[title]["names"]
        expected = {key: with_ddp[title][key] for key in seen}
        torch.testing.assert_close(seen, expected, msg=lambda text, title=title: f"{title}: {text}")
