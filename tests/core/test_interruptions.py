import multiprocessing
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from lightning_da import DANN, load
from tests import two_nodes
from tests.toys import assert_same_state, blob_data, small, trainer


def launch(folder, fate):
    """Two launchers on loopback, and their exit codes."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nnodes=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    options = {"cwd": Path(two_nodes.__file__).parents[1], "env": os.environ | {"OMP_NUM_THREADS": "1"}}
    nodes = [
        subprocess.Popen([*command, f"--node-rank={n}", "-m", "tests.two_nodes", folder, fate], **options)
        for n in (0, 1)
    ]
    try:
        return [node.wait(300) for node in nodes]
    finally:
        for node in nodes:
            node.terminate()


def test_a_job_that_loses_a_node_resumes_to_the_uninterrupted_result(tmp_path):
    assert launch(tmp_path / "whole", "whole") == [0, 0]
    assert 0 not in launch(tmp_path / "broken", "killed")
    assert torch.load("broken/last.ckpt")["global_step"] == 5
    assert launch(tmp_path / "broken", "resumed") == [0, 0]
    assert_same_state(load("broken/last.ckpt"), load("whole/last.ckpt"))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_kill_while_saving_leaves_the_last_checkpoint():
    model, runner = small(DANN), trainer(max_steps=2)
    runner.fit(model, blob_data())
    runner.save_checkpoint("last.ckpt")

    def die_half_way():
        def save(checkpoint, file):
            file.write(b"half"), file.flush()
            os.kill(os.getpid(), signal.SIGKILL)

        torch.save = save
        runner.save_checkpoint("last.ckpt")

    child = multiprocessing.get_context("fork").Process(target=die_half_way)
    child.start(), child.join(60)
    assert Path("last.ckpt.partial").read_bytes() == b"half"
    assert_same_state(load("last.ckpt"), model)
