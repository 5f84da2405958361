"""What users stored with a released version opens, predicts and resumes as it did then."""

import shutil
from pathlib import Path

import pytest
import torch

from lightning_da import ClosedForm, load
from lightning_da.cli import main
from tests.released.cases import CASES, FOLDER, PLAN, STEPS, write_files
from tests.toys import assert_same_state, trainer

EXPECTED = torch.load(FOLDER / "expected.pt")
# Processors round differently.
TOLERANCE = {"rtol": 1e-3, "atol": 1e-4}


@pytest.fixture(autouse=True)
def files(isolated):
    write_files()


def opened(name, path):
    backbone = CASES[name].backbone
    return load(path, backbone and backbone())


@pytest.mark.parametrize("name", CASES)
def test_a_checkpoint_gives_its_logits_also_after_saving_it_again(name):
    path = FOLDER / f"{name}.ckpt"
    for _ in range(2):
        model = opened(name, path)
        runner = trainer()
        logits = torch.cat([outputs.logits for outputs in runner.predict(model, CASES[name].data())])
        torch.testing.assert_close(logits, EXPECTED[name]["logits"], **TOLERANCE)
        assert model.class_names == EXPECTED[name]["class_names"]
        path = "again.ckpt"
        runner.save_checkpoint(path)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.method is not ClosedForm])
def test_a_checkpoint_resumes_to_the_same_weights(name):
    path = FOLDER / f"{name}.ckpt"
    model = opened(name, path)
    trainer(max_steps=STEPS).fit(model, CASES[name].data(), ckpt_path=path)
    assert_same_state(dict(model.state_dict()), EXPECTED[name]["finished"], **TOLERANCE)


def test_results_give_their_table_and_are_not_run_again(capsys):
    Path("plan.yaml").write_text(PLAN, "utf-8")
    Path("runs/plan").mkdir(parents=True)
    shutil.copy(FOLDER / "runs.jsonl", "runs/plan")
    main(["compare", "plan.yaml"])
    assert (FOLDER / "table.txt").read_text("utf-8") in capsys.readouterr().out
    assert Path("runs/plan/runs.jsonl").read_bytes() == (FOLDER / "runs.jsonl").read_bytes()
