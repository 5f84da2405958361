import shutil
from html.parser import HTMLParser
from pathlib import Path

import pandas as pd
import pytest
import timm
import torch

from lightning_da import adapt, load
from lightning_da.cli import main
from lightning_da.networks import backbones
from tests.toys import blobs, write_classes, write_image

HOSTILE = ["<script>alert(1)<\\script>", '=cmd" onerror="x', "{{7*7}} $\\frac$ 日本"]


@pytest.fixture
def tiny_backbone(monkeypatch):
    def network(*_):
        torch.manual_seed(0)
        return timm.create_model("test_resnet", num_classes=0)

    monkeypatch.setattr(backbones, "_pretrained_network", network)
    return "test_resnet"


def table(path, shift=0.0, seed=0, classes=3, labelled=True):
    x, y = blobs(120, shift, seed, classes).tensors
    frame = pd.DataFrame(x.numpy(), columns=list("abcdef"))
    (frame.assign(fault=[f"kind {n}" for n in y]) if labelled else frame).to_csv(path, index=False)
    return x


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_tables_give_six_files_that_agree():
    table("lab.csv")
    x = table("field.csv", shift=1.0, seed=1)
    main(["adapt", "lab.csv", "field.csv", "--label", "fault", "--out", "run"])
    assert {path.name for path in Path("run").iterdir()} == {
        "predictions.csv",
        "model.ckpt",
        "config.yaml",
        "report.html",
        "report.json",
        "to_label.csv",
    }
    predictions, model = pd.read_csv("run/predictions.csv"), load("run/model.ckpt")
    assert predictions.id.tolist() == list(range(120))
    assert predictions.label.tolist() == [model.class_names[n] for n in model(x).argmax(1)]
    accuracy = (predictions.label == pd.read_csv("field.csv").fault).mean()
    assert f"right for {accuracy:.1%}" in Page("run/report.html").text

    main(["fit", "--config", "run/config.yaml"])
    main(["predict", "--config=run/config.yaml", "--ckpt_path=lightning_logs/version_0/checkpoints/last.ckpt"])
    assert Path("predictions.csv").read_bytes() == Path("run/predictions.csv").read_bytes()

    table("blind.csv", shift=1.0, seed=1, labelled=False)
    assert not adapt(pd.read_csv("lab.csv"), "blind.csv", "blind", label="fault").scores
    assert Path("blind/predictions.csv").read_bytes() == Path("run/predictions.csv").read_bytes()

    field = pd.read_csv("field.csv", dtype=str)
    field.assign(fault=field.fault.sample(frac=1, random_state=0).to_numpy()).to_csv("shuffled.csv", index=False)
    adapt("lab.csv", "shuffled.csv", "shuffled", label="fault")
    assert Path("shuffled/predictions.csv").read_bytes() == Path("run/predictions.csv").read_bytes()


def test_absent_and_unknown_classes_are_named():
    table("lab.csv"), table("fewer.csv", seed=1, classes=2), table("more.csv", seed=1, classes=4)
    assert adapt("lab.csv", "fewer.csv", "fewer", label="fault").absent == ["kind 2"]
    found = adapt("lab.csv", "more.csv", "more", label="fault", allow_unknown=True)
    assert found.scores[found.estimator.choice_]["h_score"] > 0.95
    assert (pd.read_csv("more/predictions.csv").label[3::4] == "unknown").mean() > 0.9


def test_images_with_hostile_names_and_a_flattened_target(tiny_backbone):
    write_classes("photos", HOSTILE, count=5), write_classes("sketches", HOSTILE, count=8)
    Path("flat").mkdir()
    renamed = {}
    for number, path in enumerate(sorted(Path("sketches").glob("*/*"), reverse=True)):
        renamed[path.relative_to("sketches").as_posix()] = shutil.copy(path, f"flat/{number}.png").removeprefix("flat/")
    for target in ("sketches", "flat"):
        adapt("photos", target, f"{target}_run", backbone=tiny_backbone)
    nested, flat = (pd.read_csv(f"{name}_run/predictions.csv", index_col="id").label for name in ("sketches", "flat"))
    assert nested.tolist() == [flat[renamed[name.removeprefix("'")]] for name in nested.index]

    page = Page("sketches_run/report.html")
    assert all(name in page.text for name in HOSTILE)
    assert not any(tag == "script" or "onerror" in attributes for tag, attributes in page.tags)
    assert [attributes["src"][:11] for tag, attributes in page.tags if tag == "img"] == ["data:image/"] * (24 + 3 * 5)


def test_an_earlier_run_is_kept_unless_asked_and_even_if_the_new_one_fails():
    table("lab.csv")
    Path("run").mkdir(), Path("run/model.ckpt").write_text("mine"), Path("bad.csv").write_text("a,b\n1,2\n")
    with pytest.raises(SystemExit, match="earlier run"):
        main(["adapt", "lab.csv", "lab.csv", "--label=fault", "--out=run"])
    with pytest.raises(SystemExit, match=r"^error"):
        main(["adapt", "lab.csv", "bad.csv", "--label=fault", "--out=run", "--overwrite"])
    assert [path.read_text() for path in Path("run").iterdir()] == ["mine"]
    main(["adapt", "lab.csv", "lab.csv", "--label=fault", "--out=run", "--overwrite"])
    assert load("run/model.ckpt").num_classes == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["photos", "lab.csv"], "images and the target a table"),
        (["photos", "nowhere"], "no folder or file"),
        (["photos", "photos", "--label=fault"], "label= names a column"),
        (["lab.csv", "lab.csv", "--label=fault", "--backbone=resnet18"], "only images"),
        (["lab.csv", "lab.csv"], "fault"),
    ],
)
def test_a_mistake_is_one_line(arguments, message):
    write_classes("photos"), table("lab.csv")
    with pytest.raises(SystemExit, match=f"^error: .*{message}"):
        main(["adapt", *arguments, "--out=run"])
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("header", "row", "options", "kind"),
    [
        ("", "{file} {label}", [], "ImageFolders"),
        ("Photos\n\n;path;label;split", "{n};{file};{label};train", [], "ImageFolders"),
        ("file,width,height,label", "{file},64{n},48{n},{label}", [], "ImageFolders"),
        ("a,b,label,photo", "0.{n},{label}.5,{label},{file}", [], "Tables"),
        ("a,label,photo", "{n},{label},elsewhere/{file}", [], "Tables"),
        ("age,label,photo", "{n},{label},{file}", ["--kind=table"], "Tables"),
        ("age,label,photo", "{n},{label},{file}", ["--kind=images"], "ImageFolders"),
        ("age,label,photo", "{n},{label},{file}", [], None),
    ],
)
def test_a_list_of_images_is_told_from_a_table(header, row, options, kind, tiny_siglip, monkeypatch):
    monkeypatch.setattr("lightning_da.workflows.adapt.report_page", lambda *_: "")
    rows = [row.format(n=n, label=n % 2, file=write_image(f"{n}.jpg", seed=n)) for n in range(6)]
    Path("input.csv").write_text("\n".join([header, *rows]))
    command = ["adapt", "input.csv", "input.csv", "--out=run", *options]
    if kind is None:
        with pytest.raises(SystemExit, match=r"also has the columns age.*--kind"):
            main(command)
    else:
        main(command)
        assert f"class_path: {kind}" in Path("run/config.yaml").read_text()
