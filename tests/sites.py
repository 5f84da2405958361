"""Two small tables from different sites, and the predictions that `adapt` and `fit` write for them."""

import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch

import lightning_da.workflows.adapt
from lightning_da import DANN, adapt
from lightning_da.callbacks import PredictionWriter
from lightning_da.datamodules import Tables
from tests.toys import trainer


def site(count, shift=0.0, seed=0, names=("ok", "worn", "leak")):
    """Each class is high in one of four columns. The rows are sorted by class, which a counter would give away."""
    labels = np.sort(np.arange(count) % len(names))
    x = 4 * np.eye(4)[labels] + np.random.default_rng(seed).normal(size=(count, 4)) + shift
    return pd.DataFrame(x.round(3), columns=list("abcd")).assign(label=np.array(names, dtype=object)[labels])


def sites(seed=0, **options):
    """A source, and a shuffled target with its labels."""
    target = site(150, 0.3, seed + 100, **options).sample(frac=1, random_state=seed, ignore_index=True)
    return site(240, 0.0, seed, **options), target


def saved(frame, name="table.csv", **options):
    frame.to_csv(name, **{"index": False, **options})
    return name


def read_predictions(path):
    return pd.read_csv(path, dtype={"id": str, "label": str}, keep_default_na=False)


def adapted(source, target, **options):
    """The predictions, with the findings in `attrs`. The report's pictures would take most of the time."""
    folder = tempfile.mkdtemp(dir=".")
    with patch.object(lightning_da.workflows.adapt, "report_page", lambda *_: ""):
        found = adapt(source, target, folder, **options)
    predictions = read_predictions(Path(folder, "predictions.csv"))
    predictions.attrs["found"] = lambda: found  # pandas would copy anything but a function.
    predictions.attrs["model"] = f"{folder}/model.ckpt"
    return predictions


def fitted(source, target, method=DANN, **options):
    torch.manual_seed(0)
    data = Tables(source, target, **options)
    model = method(backbone="mlp", num_classes=data.num_classes)
    trainer(max_steps=60, limit_val_batches=0).fit(model, data)
    return predicted(model, data)


def predicted(model, data):
    path = Path(tempfile.mkdtemp(dir="."), "predictions.csv")
    trainer(callbacks=[PredictionWriter(path)]).predict(model, data)
    return read_predictions(path)


def findings(predictions):
    return predictions.attrs["found"]()


def agreement(first, second):
    return np.mean(np.asarray(first) == np.asarray(second))
