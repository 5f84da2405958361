import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
import yaml

from lightning_da import SourceOnly, adapt, load, predict
from lightning_da.cli import main
from lightning_da.datamodules import ImageFolders
from lightning_da.datamodules.images import sample_of_files
from lightning_da.errors import UsageError
from lightning_da.networks import backbones, int8, siglip
from tests.colours import ColourTower, write_colours
from tests.networks.test_siglip import needs_int8
from tests.sites import read_predictions
from tests.toys import trainer
from tests.workflows.test_adapt import Page

pytestmark = pytest.mark.usefixtures("tiny_siglip")
NAMED = {name: name for name in ("red", "green", "blue")}
CODED = {"c1": "red", "c2": "green", "c3": "blue"}


def is_right(folder):
    predictions = read_predictions(f"{folder}/predictions.csv")
    return (predictions.label == predictions.id.str.partition("/")[0]).all()


def test_with_no_source_and_then_with_labels(monkeypatch):
    main(["adapt", "--classes", "red, green,blue", write_colours("target", NAMED)])
    assert is_right("adapted")
    page = Page("adapted/report.html")
    assert "only the names" in page.text

    asked = read_predictions("adapted/to_label.csv")[:6]
    asked.assign(label=asked.id.str.partition("/")[0]).to_csv("adapted/labels.csv", index=False)
    main(shlex.split(next(line for line in page.text.splitlines() if line.startswith("lightning-da")))[1:])
    assert is_right("adapted_next")
    main(["fit", "--config=adapted/config.yaml"])

    monkeypatch.delattr(siglip, "TextTower")  # A stored model has no use for it.
    assert predict("adapted", "target").label.tolist() == read_predictions("adapted/predictions.csv").label.tolist()


def test_descriptions_stand_in_for_names_that_say_nothing():
    domains = write_colours("source", CODED), write_colours("target", CODED, seed=1)
    assert "names" not in adapt(*domains, "coded").estimator.choice_
    main(["adapt", *domains, *(f"--describe={name}=a {colour} thing" for name, colour in CODED.items())])
    assert "3 of the 3 names fit" in Page("adapted/report.html").text
    assert is_right("coded")
    assert is_right("adapted")


def test_unknown_classes_with_names():
    adapt(write_colours("source", NAMED), write_colours("target", NAMED | {"unknown": "white"}), allow_unknown=True)
    predictions = read_predictions("adapted/predictions.csv")
    assert (predictions.label == predictions.id.str.partition("/")[0]).mean() > 0.85


def test_a_large_source_is_sampled_and_copies_cost_nothing(monkeypatch):
    seen = []
    forward = ColourTower.forward
    monkeypatch.setattr(ColourTower, "forward", lambda self, x: (seen.append(len(x)), forward(self, x))[1])
    found = adapt(write_colours("source", NAMED, count=200), write_colours("target", NAMED, seed=1))
    assert found.source_size == 201
    assert sum(seen) < 260
    assert yaml.safe_load(Path("adapted/config.yaml").read_text())["data"]["init_args"]["source_sample"] == 200

    seen.clear()
    Path("renamed").mkdir()
    for number, path in enumerate(Path("target").glob("*/*")):
        shutil.copy(path, f"renamed/photo {number}.png")
    adapt(shutil.copytree("source", "copy"), "renamed", "again")
    assert not seen


def test_a_sample_keeps_rare_classes_and_grows_around_itself():
    labels = torch.tensor([0] * 90 + [1] * 8 + [2] * 2 + [-1] * 5)
    files = [f"{number}.png" for number in range(len(labels))]
    small, large = (sample_of_files(Path(), files, labels, count) for count in (15, 30))
    assert labels[small].bincount().tolist() == [14, 5, 2]
    assert set(small) < set(large)


@pytest.mark.parametrize("second_sees", [True, False])
def test_a_blind_backbone_is_replaced_or_the_report_says_to_train_one(monkeypatch, second_sees):
    def tower(sees):
        network = ColourTower()
        if not sees:
            network.projection = network.projection * 0 + torch.tensor([1.0, -1] * 6)[:, None] * network.projection[0]
        return network

    monkeypatch.setattr(siglip, "image_tower", lambda *_: tower(sees=False))
    monkeypatch.setattr(backbones, "_timm_backbone", lambda *_: backbones.build_backbone(tower(second_sees)))
    found = adapt(write_colours("source", CODED, count=20), write_colours("target", CODED, seed=1))
    if second_sees:
        assert "dinov2" in load("adapted/model.ckpt").hparams["backbone"]
        assert is_right("adapted")
        assert found.fit_command is None
    else:
        assert found.trust == "low"
        assert found.fit_command in Page("adapted/report.html").text
        main([*shlex.split(found.fit_command)[1:], "--trainer.max_steps=1", "--model.backbone=lenet"])


@needs_int8
@pytest.mark.parametrize("survives", [True, False])
def test_int8_is_used_only_if_the_features_survive(monkeypatch, survives):
    timm_backbone = backbones._timm_backbone
    monkeypatch.setattr(backbones, "_timm_backbone", lambda name, *_: timm_backbone(name, False, 32))
    if not survives:
        monkeypatch.setattr(int8.Int8Linear, "forward", lambda self, x: torch.randn(*x.shape[:-1], len(self.bias)))
    monkeypatch.setattr("lightning_da.core.assembly.build_backbone", _seeded(backbones.build_backbone))
    found = adapt(write_colours("source", NAMED), write_colours("target", NAMED, seed=1), backbone="test_vit")
    assert found.model.allow_int8 == survives
    assert is_right("adapted")
    pd.testing.assert_series_equal(
        predict("adapted", "target").label, read_predictions("adapted/predictions.csv").label
    )


def _seeded(build):
    return lambda *arguments: (torch.manual_seed(0), build(*arguments))[1]


def test_fit_takes_the_backbone_too():
    data = ImageFolders(write_colours("source", NAMED), write_colours("target", NAMED, seed=1))
    model = SourceOnly(backbone="siglip2", num_classes=3, frozen_backbone=True)
    trainer(max_steps=30).fit(model, data)
    assert model.predict("target").tolist() == sorted([*NAMED] * 12)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (None, {}, "either a labelled source"),
        ("target", {"classes": "red,blue"}, "either a labelled source"),
        (None, {"classes": "red,Red"}, "two or more different"),
        (None, {"classes": "red,blue", "allow_unknown": True}, "need a source"),
        (None, {"classes": "red,blue", "backbone": "resnet18"}, "need the backbone siglip2"),
        ("target", {"descriptions": {"pink": "pale"}}, "no class pink"),
    ],
)
def test_mistakes(monkeypatch, source, options, message):
    monkeypatch.setattr(backbones, "_timm_backbone", lambda *_: backbones.build_backbone(ColourTower()))
    with pytest.raises(UsageError, match=message):
        adapt(source, write_colours("target", NAMED), **options)
