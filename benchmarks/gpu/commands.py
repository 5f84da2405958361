"""`adapt`, `fit`, `predict` and `export` on generated files. The commands take the GPU by themselves."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import scipy.sparse
import timm
import torch

from lightning_da import adapt, export, load
from lightning_da.cli import main
from lightning_da.networks import Frozen, backbones
from tests.toys import write_classes


def untrained_backbones() -> object:
    return patch.object(backbones, "_pretrained_network", lambda name, _: timm.create_model(name, num_classes=0))


def predicts_again(kind: str, target: str) -> None:
    main(["predict", "--ckpt_path=run/model.ckpt", f"--data={kind}", f"--data.target={target}", "--out=again.csv"])
    assert pd.read_csv("again.csv").label.equals(pd.read_csv("run/predictions.csv").label)


def exports(x: torch.Tensor) -> None:
    expected = load("run/model.ckpt")(x)
    export("run/model.ckpt", "model.pt2")
    torch.testing.assert_close(torch.export.load("model.pt2").module()(x), expected)
    if find_spec("onnxruntime"):
        import onnxruntime

        export("run/model.ckpt", "model.onnx")
        (logits,) = onnxruntime.InferenceSession("model.onnx").run(None, {"x": x.numpy()})
        np.testing.assert_allclose(logits, expected, rtol=1e-3, atol=1e-3)


def tables(offset: float) -> None:
    """With a large offset, the numbers are centred in float64."""
    random = np.random.default_rng(0)
    labels = np.arange(150) % 3
    for name in ("source", "target"):
        x = offset + 5 * np.eye(4)[labels] + random.normal(size=(150, 4))
        x[7, 0] = -999
        pd.DataFrame(x).add_prefix("sensor").assign(label=labels).to_csv(f"{name}.csv", index=False)
    found = adapt("source.csv", "target.csv", "run", allow_unknown=bool(offset))
    assert found.scores[found.estimator.choice_]["accuracy"] > 0.8
    predicts_again("Tables", "target.csv")
    exports(torch.tensor(x, dtype=torch.float64 if offset else torch.float32))
    data = ["--data=Tables", "--data.source=source.csv", "--data.target=target.csv"]
    main(["fit", "--model=DANN", *data, "--trainer.max_steps=30", "--trainer.callbacks+=LabelShift"])


def sparse_tables() -> None:
    labels = np.arange(1000) % 2
    noise = scipy.sparse.random(1000, 40_000, density=0.001, random_state=np.random.default_rng(0))
    x = scipy.sparse.hstack([noise, 3 * np.eye(2)[labels]])
    found = adapt((x, labels), (x, labels), "run")
    assert found.scores[found.estimator.choice_]["accuracy"] > 0.9


def images() -> None:
    write_classes("source", count=12)
    write_classes("target", count=12)
    with untrained_backbones():  # type: ignore[attr-defined]
        found = adapt("source", "target", "run", backbone="test_resnet")
    assert found.scores[found.estimator.choice_]["accuracy"] > 0.9
    predicts_again("ImageFolders", "target")
    exports(torch.randint(256, (3, *found.model.data_info.input_shape), dtype=torch.uint8))


def features_stay_on_the_device(device: str) -> None:
    for name, count in {"source": 4, "target": 5, "held_back": 6}.items():  # Copies would be cached already.
        write_classes(name, count=count)
    devices = []
    forward = Frozen.forward

    def noting(network: Frozen, x: torch.Tensor) -> torch.Tensor:
        devices.extend([x.device.type] * len(x))
        return forward(network, x)

    model = ["--model=DSAN", "--model.backbone=test_resnet", "--model.frozen_backbone=true"]
    data = ["--data=ImageFolders", "--data.source=source", "--data.target=target", "--data.target_test=held_back"]
    with untrained_backbones(), patch.object(Frozen, "forward", noting):  # type: ignore[attr-defined]
        main(["fit", *model, *data, "--trainer.max_steps=3", f"--trainer.accelerator={device}", "--trainer.devices=1"])
    assert devices == [device] * 12, devices


def fit_with_workers_and_resume(device: str) -> None:
    write_classes("source", count=8)
    model = ["--model=MCD", "--model.backbone=test_resnet", "--model.pretrained=false"]
    data = ["--data=ImageFolders", "--data.source=source", "--data.target=source", "--data.batch_size=4"]
    options = [*model, *data, "--data.num_workers=2", f"--trainer.accelerator={device}", "--trainer.devices=1"]
    main(["fit", *options, "--trainer.max_steps=3", "--trainer.callbacks+=ConfusionMatrix"])
    main(["fit", *options, "--trainer.max_steps=5", "--ckpt_path=lightning_logs/version_0/checkpoints/last.ckpt"])
    assert torch.load(Path("lightning_logs/version_1/checkpoints/last.ckpt"))["global_step"] == 5


def checks(device: str) -> dict[str, Callable[[], None]]:
    return {
        "commands on tables": partial(tables, 0.0),
        "commands on tables in float64": partial(tables, 1e10),
        "commands on sparse tables": sparse_tables,
        "commands on images": images,
        "commands on a frozen backbone": partial(features_stay_on_the_device, device),
        "commands with workers, resumed": partial(fit_with_workers_and_resume, device),
    }
