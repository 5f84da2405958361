"""Runs each project in `examples` as a user would."""

import runpy
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import torch
from torchvision.models import resnet18
from transformers import BertConfig, BertModel, BertTokenizerFast

from lightning_da.datamodules import ImageFolders
from tests.toys import write_classes

ROOT = Path(__file__).parents[1]


def run(name, monkeypatch, *arguments):
    path = str(ROOT / "examples" / name)
    monkeypatch.setattr(sys, "argv", [path, *arguments])
    return runpy.run_path(path, run_name="__main__")


def test_the_embedding_page_shows_each_example():
    page = (ROOT / "docs/embedding.md").read_text("utf-8")
    assert [path.name for path in ROOT.glob("examples/*.py") if path.read_text("utf-8") not in page] == []


def test_own_module(monkeypatch):
    assert run("own_module.py", monkeypatch)["trainer"].callback_metrics["accuracy"] > 0.9


def test_own_cli(monkeypatch):
    arguments = ["--model=DANN", "--model.backbone=mlp", "--trainer.max_steps=40", "--optimizer=Adam"]
    cli = run("own_cli.py", monkeypatch, "fit", *arguments)["cli"]
    assert type(cli.trainer.optimizers[0]) is torch.optim.Adam
    tested = run("own_cli.py", monkeypatch, "test", f"--ckpt_path={next(Path().rglob('*.ckpt'))}", "--model=DANN")
    assert tested["cli"].trainer.callback_metrics["test/accuracy"] > 0.85


def test_text_model(monkeypatch):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad", "phone", "soup", "very"]
    Path("vocab.txt").write_text("\n".join(words))
    BertTokenizerFast("vocab.txt").save_pretrained("tiny")
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    BertModel(BertConfig(vocab_size=len(words), **sizes)).save_pretrained("tiny")
    for name, ending in {"source": "phone", "target": "soup"}.items():
        rows = [(f"{'very ' * (n % 3)}{mood} {ending}", mood) for n in range(30) for mood in ("good", "bad")]
        pd.DataFrame(rows, columns=["text", "label"]).to_csv(f"{name}.csv", index=False)
    run("text_model.py", monkeypatch, "source.csv", "target.csv", "tiny")
    table = pd.read_csv("text_predictions.csv")
    assert (table.prediction == table.label).mean() > 0.9


def test_no_source(monkeypatch):
    torch.save(resnet18(num_classes=2).state_dict(), "weights.pt")
    # At the example's 224 px, its twenty steps would take a minute.
    monkeypatch.setattr("lightning_da.datamodules.ImageFolders", partial(ImageFolders, image_size=32))
    run("no_source.py", monkeypatch, "weights.pt", str(write_classes("field")), "bike", "mug")
    table = pd.read_csv("adapted_predictions.csv")
    assert table.id.tolist() == [f"{name}/{name}_{n}.png" for name in ("bike", "mug") for n in range(3)]
    assert set(table.label) <= {"bike", "mug"}


def test_regression(monkeypatch):
    errors = run("regression.py", monkeypatch)["errors"]
    assert errors["DAN"] < errors["SourceOnly"] / 2
