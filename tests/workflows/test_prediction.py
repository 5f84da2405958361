"""`model.predict`, `predict_proba` and `lightning-da predict MODEL DATA`, on what users have."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader

from lightning_da import DANN, adapt, load, predict
from lightning_da.callbacks import PredictionWriter
from lightning_da.cli import main
from lightning_da.datamodules import ImageFolders, Tables
from lightning_da.errors import UsageError
from tests.sites import sites
from tests.toys import assert_same_state, blob_data, blobs, small, trainer, write_classes


def fitted(data, **options):
    """A model, its checkpoint, and its probabilities for the target as the Trainer gives them."""
    model = DANN(backbone="mlp", num_classes=data.num_classes, **options)
    runner = trainer(max_steps=30, callbacks=[PredictionWriter("trainer.csv", probabilities=True)])
    runner.fit(model, data)
    runner.save_checkpoint("model.ckpt")
    return model, torch.cat([outputs.logits for outputs in runner.predict(model, data)]).softmax(1).numpy()


def test_every_form_of_a_table_gives_the_trainers_predictions():
    source, target = sites()
    model, expected = fitted(Tables(source, target))
    target.to_csv("field.csv", index=False, sep=";", decimal=",")
    numbers = target[list("abcd")]
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    forms = [
        *(target, target.iloc[:, ::-1].assign(label="?!", note="x"), "field.csv", Path("field.csv")),
        *(numbers.to_numpy(), numbers.to_numpy().tolist(), torch.tensor(numbers.to_numpy())),
        *(target.to_dict("records"), target.to_dict("list")),
    ]
    for data in forms:
        np.testing.assert_allclose(model.predict_proba(data), expected, atol=1e-5)
    assert model.predict(target).tolist() == [model.class_names[best] for best in expected.argmax(1)]
    for row in (target.iloc[3], target.iloc[3].to_dict()):
        np.testing.assert_allclose(model.predict_proba(row), expected[3:4], atol=1e-5)
    assert model.training
    assert_same_state(model, before)


def test_classes_that_were_numbers_come_back_as_numbers():
    source, target = sites(names=(-5, 10, 200))
    model, _ = fitted(Tables(source, target))
    assert (model.predict(target) == target.label).mean() > 0.9


@pytest.mark.parametrize("crop", [False, True])
def test_every_form_of_images_gives_the_trainers_predictions(crop):
    model, expected = fitted(ImageFolders(write_classes("photos"), "photos", crop=crop), image_size=(10, 12))
    paths = sorted(Path("photos").rglob("*.png"))
    Path("list.txt").write_text("\n".join(map(str, paths)))
    images = [Image.open(path).convert("RGB") for path in paths]
    arrays = [np.array(image) for image in images]
    for data in ("photos", "list.txt", paths, pd.Series(map(str, paths)), images, arrays):
        np.testing.assert_allclose(model.predict_proba(data), expected, atol=1e-5)
    for data in (paths[4], images[4]):
        np.testing.assert_allclose(model.predict_proba(data), expected[4:5], atol=1e-5)
    for data in (np.stack(arrays), torch.tensor(np.stack(arrays)).movedim(3, 1)):
        np.testing.assert_allclose(model.predict_proba(data), expected, atol=0.05 if crop else 1e-5)
    assert model.predict(arrays[4]).tolist() == ["mug"]
    with pytest.raises(UsageError, match="uint8"):
        model.predict(np.stack(arrays) / 255)
    with pytest.raises(UsageError, match="takes images"):
        model.predict(sites()[1])
    with pytest.raises(UsageError, match=r"absent\.png cannot be read"):
        model.predict([paths[0], "absent.png"])


def test_a_model_on_the_users_tensors():
    model, expected = fitted(blob_data())
    target = blobs(41, shift=1.0, seed=1)
    x = target.tensors[0]
    for data in (x, x.double().numpy(), x.tolist(), pd.DataFrame(x.numpy()), target, DataLoader(target, 7, True)):
        np.testing.assert_allclose(model.predict_proba(data), expected, atol=1e-5)
    for data, message in ((["a text"], "inputs that you prepared"), (x[0], "row for each"), (x[:0], "no samples")):
        with pytest.raises(UsageError, match=message):
            model.predict(data)
    with pytest.raises(UsageError, match=r"rows 2 \(from 0\) are NaN"):
        model.predict(x.index_fill(0, torch.tensor([2]), torch.nan))


def test_the_command_needs_only_a_model_and_data():
    source, target = sites(names=("ok", "=worn", "leak"))
    target.insert(0, "id", [f"unit-{row}" for row in range(len(target))])
    _, expected = fitted(Tables(source, target))
    target.drop(columns="label").to_csv("field.csv", index=False)
    main(["predict", "model.ckpt", "field.csv", "--probabilities"])
    table = pd.read_csv("predictions.csv")
    assert list(table) == ["id", "label", "confidence", "probability_=worn", "probability_leak", "probability_ok"]
    assert set(table.label) == {"ok", "'=worn", "leak"}
    np.testing.assert_allclose(table.iloc[:, 3:], expected, atol=1e-5)
    pd.testing.assert_frame_equal(table, pd.read_csv("trainer.csv"), atol=2e-4)

    written = Path("predictions.csv").read_text()
    with pytest.raises(SystemExit, match="already exists"):
        main(["predict", "model.ckpt", "field.csv"])
    with pytest.raises(SystemExit, match="is an input"):
        main(["predict", "model.ckpt", "field.csv", "--out", "field.csv", "--overwrite"])
    with pytest.raises(SystemExit, match="is a folder"):
        main(["predict", "model.ckpt", ".", "--overwrite"])
    assert Path("predictions.csv").read_text() == written


def test_the_folder_of_adapt_is_a_model():
    source, target = sites()
    adapt(source, target, "run")
    table = predict("run", target)
    assert table.label.tolist() == pd.read_csv("run/predictions.csv").label.tolist()
    assert table.label.tolist() == load("run/model.ckpt").predict(target).tolist()


def test_an_array_of_another_width_is_refused():
    source, target = sites()
    with pytest.raises(UsageError, match=r"4 columns \(a, b, c, d\)"):
        fitted(Tables(source, target))[0].predict(np.ones((3, 5)))
    with pytest.raises(UsageError, match="takes no id_column"):
        predict(small(DANN), np.ones((3, 6)), id_column="a")
