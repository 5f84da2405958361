"""Regression and tags from tables and image lists, through the commands, the pictures and the export."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
import yaml

from lightning_da import DANN, export, load
from lightning_da.callbacks import ClassDistribution, ConfusionMatrix, FeatureProjection, LabelFreeScores
from lightning_da.cli import main
from lightning_da.datamodules import ImageFolders, Tables
from lightning_da.errors import UsageError
from lightning_da.networks import ImageSpec
from tests.toys import trainer, write_image

NAN = np.nan
FEATURES = pd.DataFrame({"a": [0.5, 1.25, -2.5, 3.75], "b": [1.5, 0.25, 2.5, 0.75]})
TAGS = [[1, 0, 0], [1, 1, 0], [0, 0, 0], [0, 1, 1]]


def labels_of(data, role="source"):
    info = data.describe(ImageSpec(8))
    return info.class_names, data.open(data.parts[role][0], role, info).labels.numpy()


def site(count=200, shift=0.0, seed=0):
    x = np.random.default_rng(seed).normal(size=(count, 3))
    tags = [";".join(name for name, value in zip("xyz", row, strict=True) if value > 0) for row in x]
    frame = pd.DataFrame(x + shift, columns=["a", "b", "c"])
    return frame.assign(price=2e5 + 3e4 * x[:, 0], size=1e-3 * x[:, 1], tags=tags)


@pytest.mark.parametrize(
    "cells",
    [
        ["cat", "cat;dog", "", "dog; fox"],
        ["cat", "dog|cat", None, "fox|dog"],
        ["cat", "cat, dog", " ", "dog,fox,"],
        ["cat", "cat dog", "", "dog  fox"],
        ["['cat']", "['cat', 'dog']", "[]", '["dog", "fox"]'],
        [["cat"], ["cat", "dog"], [], ["dog", "fox"]],
    ],
    ids=["semicolons", "bars", "commas", "spaces", "saved lists", "lists"],
)
@pytest.mark.parametrize("saved_as", [None, "csv", "jsonl"])
def test_a_column_of_tags_however_it_is_written(cells, saved_as):
    source = FEATURES.assign(label=cells)
    if saved_as == "csv":
        source.to_csv(source := "source.csv", index=False)
    elif saved_as == "jsonl":
        source.to_json(source := "source.jsonl", orient="records", lines=True)
    names, labels = labels_of(Tables(source, task="multilabel"))
    assert names == ["cat", "dog", "fox"]
    np.testing.assert_array_equal(labels, TAGS)


@pytest.mark.parametrize(("no", "yes"), [(0, 1), (False, True), ("No", "yes"), (None, "x"), (-1, 1), (0.0, 1.0)])
def test_a_column_for_each_tag(no, yes):
    columns = pd.DataFrame([[yes if has else no for has in row] for row in TAGS], columns=["cat", "dog", "fox"])
    FEATURES.join(columns).to_csv("source.csv", index=False, sep=";")
    data = Tables("source.csv", label=["Cat", "dog", "fox"])
    assert data.num_classes == 3
    data.use_task("multilabel")
    np.testing.assert_array_equal(labels_of(data)[1], TAGS)


def test_a_targets_tags_are_matched_to_the_sources():
    source = FEATURES.assign(label=["red car", "red car;dog", "", "dog"])
    target = FEATURES.assign(label=["Red car", "?", "wolf", "dog"])
    names, labels = labels_of(Tables(source, target, task="multilabel"), "target")
    assert names == ["dog", "red car"]
    np.testing.assert_array_equal(labels, [[0, 1], [NAN, NAN], [0, 0], [1, 0]])
    assert np.isnan(labels_of(Tables(source, FEATURES, task="multilabel"), "target")[1]).all()


def test_values_with_decimal_commas_gaps_and_codes():
    rows = [f"{n % 7};{1 + n / 8:.3f}".replace(".", ",") for n in range(40)] + ["1;", "2;NA", "3;-999"]
    Path("source.csv").write_text("\n".join(["a;mass", *rows]))
    with pytest.warns(UserWarning, match="-999 is read as no label"):
        _, labels = labels_of(Tables("source.csv", label="mass", task="regression"))
    np.testing.assert_array_equal(labels[:, 0], [*(1 + np.arange(40) / 8), NAN, NAN, NAN])


def test_label_columns_are_found_by_name_and_never_become_inputs():
    source = site().drop(columns="tags")
    target = source[["size", "c", "b", "a"]]
    data = Tables(source, target, label=["price", "size"], task="regression")
    assert list(data.describe(ImageSpec()).columns) == ["a", "b", "c"]
    expected = np.column_stack([np.full(200, NAN), source["size"]]).astype(np.float32)
    np.testing.assert_array_equal(labels_of(data, "target")[1], expected)


def test_arrays_of_labels():
    np.savez("source.npz", X=FEATURES.to_numpy(), y=TAGS)
    np.testing.assert_array_equal(labels_of(Tables("source.npz", task="multilabel"))[1], TAGS)
    pair = (FEATURES.to_numpy(), [0.5, 1.5, 2.5, 3.5])
    np.testing.assert_array_equal(labels_of(Tables(pair, task="regression"))[1], [[0.5], [1.5], [2.5], [3.5]])


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"label": ["1", "2", "heavy", "4"]}, {"task": "regression"}, "'heavy' in row 2"),
        ({"label": [1, 2, np.inf, 4]}, {"task": "regression"}, "infinite"),
        ({"label": 1.7e9 + np.arange(4)}, {"task": "regression"}, "Subtract"),
        ({"label": NAN}, {"task": "regression"}, "no labels"),
        ({"p": [0, 1, 2, 1], "q": 1}, {"task": "multilabel", "label": ["p", "q"]}, "'2' in row 2"),
        ({"p": 1}, {"task": "regression", "label": ["p", "q"]}, "no label column q"),
        ({"p": [0, 1, 0, 1], "q": 1}, {"label": ["p", "q"]}, "task='multilabel'"),
    ],
)
def test_bad_labels_are_named(columns, options, message):
    with pytest.raises(UsageError, match=message):
        labels_of(Tables(FEATURES.assign(**columns), **options))


@pytest.mark.parametrize(
    ("task", "label", "text", "expected"),
    [
        ("regression", None, "0.png 1.5\n1.png -1\n2.png\n", [[1.5], [-1], [NAN]]),
        ("regression", None, "0.png 1.5 7\n1.png 2 8\n", [[1.5, 7], [2, 8]]),
        ("regression", "Age", "file;width;age\n0.png;12;1,5\n1.png;12;20\n", [[1.5], [20]]),
        ("regression", ["y", "x"], "x,y,file\n1,2,0.png\n3,4,1.png\n", [[2, 1], [4, 3]]),
        ("multilabel", None, "0.png cat;dog\n1.png\n2.png dog\n", [[1, 1], [0, 0], [0, 1]]),
        ("multilabel", None, "0.png 1 0 1\n1.png 0 1 0\n", [[1, 0, 1], [0, 1, 0]]),
        ("multilabel", "tags", "image,tags\n0.png,haze road\n1.png,road\n", [[1, 1], [0, 1]]),
        ("multilabel", ["cat", "dog"], "image,dog,cat\n0.png,0,1\n1.png,1,1\n", [[1, 0], [1, 1]]),
    ],
)
def test_image_lists(task, label, text, expected):
    for number in range(3):
        write_image(f"{number}.png", seed=number)
    Path("list.csv").write_text(text)
    np.testing.assert_array_equal(labels_of(ImageFolders("list.csv", label=label, task=task))[1], expected)


def test_the_brightness_of_images_is_learnt():
    levels = np.arange(20, 230, 5)
    lines = [f"{write_image(f'images/{level}.png', (level,) * 3)} {level * 1000}" for level in levels]
    Path("list.txt").write_text("\n".join(lines))
    model = DANN(backbone="mlp", task="regression", image_size=4)
    trainer(max_steps=150).fit(model, ImageFolders("list.txt", "images", batch_size=16))
    assert np.abs(model.predict("list.txt") / 1000 - levels).mean() < 15


TASKS = pytest.mark.parametrize(
    ("task", "label", "metric", "header"),
    [
        ("regression", "price", "r2", "id,value,low,high"),
        ("regression", "[price,size]", "r2", "id,value_price,low_price,high_price,value_size,low_size,high_size"),
        ("multilabel", "tags", "macro_f1", "id,label,confidence"),
    ],
)


def write_sites(label):
    kept = ["a", "b", "c", *label.strip("[]").split(",")]
    site()[kept].to_csv("lab.csv", index=False)
    site(shift=0.2, seed=1)[kept].to_csv("field.csv", index=False)


@TASKS
def test_fit_predict_and_export_from_the_shell(task, label, metric, header, capsys):
    write_sites(label)
    data = ["--data=Tables", "--data.target=field.csv"]
    fit = ["fit", "--model=DANN", f"--model.task={task}", *data, "--data.source=lab.csv", f"--data.label={label}"]
    main([*fit, "--trainer.max_steps=150", "--trainer.precision=32-true", "--trainer.accelerator=cpu"])
    assert float(capsys.readouterr().out.split(f"test/target_{metric}")[1].split()[0]) > 0.85
    checkpoint = str(next(Path().rglob("last.ckpt")))
    main(["predict", checkpoint, "field.csv"])
    main(["predict", f"--ckpt_path={checkpoint}", *data, "--out=other.csv", "--trainer.precision=32-true"])
    table = pd.read_csv("predictions.csv")
    assert ",".join(table) == header
    pd.testing.assert_frame_equal(table, pd.read_csv("other.csv"), rtol=1e-4, atol=1e-4)

    model = load(checkpoint)
    export(model, "model.onnx")
    session = onnxruntime.InferenceSession("model.onnx")
    x = pd.read_csv("field.csv")[["a", "b", "c"]].to_numpy(np.float32)
    (exported,) = session.run(["values" if task == "regression" else "logits"], {"x": x})
    assert json.loads(session.get_modelmeta().custom_metadata_map["lightning_da"])["task"] == task
    if task == "regression":
        np.testing.assert_allclose(exported, table.filter(like="value"), rtol=1e-4, atol=1e-7)
        assert (table.iloc[:, 2] < table.iloc[:, 1]).all()
    else:
        assert [";".join(np.array(list("xyz"))[row >= 0]) for row in exported] == table.label.fillna("").tolist()


@TASKS
def test_the_pictures_and_the_label_free_scores(task, label, metric, header):
    write_sites(label)
    data = Tables("lab.csv", "field.csv", label=label.strip("[]").split(","), task=task, max_val_samples=40)
    plots = [plot(folder="plots") for plot in (FeatureProjection, ConfusionMatrix, ClassDistribution)]
    runner = trainer(max_steps=20, callbacks=[*plots, LabelFreeScores()])
    runner.fit(DANN(backbone="mlp", task=task, num_classes=data.num_classes), data)
    assert {path.stem for path in Path("plots").iterdir()} == {"val_features", "val_confusion", "val_classes"}
    assert torch.isfinite(runner.callback_metrics["val/dev"])
    assert "val/bnm" not in runner.callback_metrics


def test_compare_shows_errors_and_its_oracle_takes_the_least(capsys):
    write_sites("price")
    options = {"data": "Tables", "data.label": "price", "model.task": "regression", "data.steps_per_epoch": 5}
    plan = {
        "methods": ["DAN"],
        "tasks": {"field": {"source": "lab.csv", "target": "field.csv"}},
        "options": options | {"trainer.max_steps": 20},
        "seeds": [0],
    }
    Path("plan.yaml").write_text(yaml.safe_dump(plan))
    main(["compare", "plan.yaml", "--out", "runs"])
    history = json.loads(Path("runs/runs.jsonl").read_text().splitlines()[-1])["history"]
    errors = history["test_rmse"]
    chosen = errors[np.argmax(history["source_r2"])]
    row = next(line for line in capsys.readouterr().out.splitlines() if line.startswith("| DAN"))
    assert [float(cell) for cell in row.split("|")[2:5]] == pytest.approx([errors[-1], chosen, min(errors)], abs=0.51)
    assert min(errors) < max(errors)
