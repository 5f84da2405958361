"""Writes the pinned files. They stand for what users have stored, so run it only with the release that they are of.

The folder `format1` is of commit 7b872a1: `python -m tests.released.write`.
"""

import os
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import torch
from lightning.pytorch.callbacks import ModelCheckpoint

from lightning_da import load
from lightning_da.cli import main
from lightning_da.workflows.plan import Plan
from lightning_da.workflows.results import Results, comparison_table
from tests.released.cases import CASES, FOLDER, PLAN, SAVED_AT, STEPS, write_files
from tests.toys import trainer


def pin(name, case):
    torch.manual_seed(0)
    model = case.model()
    saved_at = 1 if model.trains_on_whole_sets else SAVED_AT
    saver = ModelCheckpoint(name, "{step}", every_n_train_steps=saved_at, save_top_k=-1)
    trainer(max_steps=STEPS, callbacks=[saver], enable_checkpointing=True).fit(model, case.data())
    checkpoint = torch.load(f"{name}/step={saved_at}.ckpt")
    checkpoint["callbacks"] = {}  # It holds this machine's paths.
    for folder in (Path(), FOLDER):
        torch.save(checkpoint, folder / f"{name}.ckpt")
    loaded = load(f"{name}.ckpt", case.backbone and case.backbone())
    logits = torch.cat([outputs.logits for outputs in trainer().predict(loaded, case.data())])
    return {"logits": logits, "class_names": loaded.class_names, "finished": dict(model.state_dict())}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["LIGHTNING_DA_CACHE"] = f"{scratch}/cache"
        write_files()
        torch.save({name: pin(name, case) for name, case in CASES.items()}, FOLDER / "expected.pt")
        Path("plan.yaml").write_text(PLAN, "utf-8")
        main(["compare", "plan.yaml"])
        shutil.copy("runs/plan/runs.jsonl", FOLDER)
        (FOLDER / "table.txt").write_text(comparison_table(Plan.read(Path("plan.yaml")), Results(FOLDER)), "utf-8")
