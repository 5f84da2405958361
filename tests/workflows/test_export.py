import json
from pathlib import Path

import onnxruntime
import pytest
import torch
from torch.utils.data import TensorDataset

from lightning_da import DANN, HDA, MCD, UAN, ClosedForm, CoDA, OVANet, SourceOnly, export
from lightning_da.cli import main
from lightning_da.datamodules import DomainDataModule, Tables
from lightning_da.errors import UsageError
from tests.methods.needs import blobs_for, data_for, small_for
from tests.toys import METHODS, blobs, small, trainer


def run(path, x):
    if path.endswith(".pt2"):
        return torch.export.load(path).module()(x)
    return torch.from_numpy(onnxruntime.InferenceSession(path).run(["logits"], {"x": x.numpy()})[0])


def assert_exports(model, x, path):
    export(model, path)
    for count in (1, len(x)):
        torch.testing.assert_close(run(path, x[:count]), model.eval()(x[:count]), rtol=1e-3, atol=1e-4)


# ONNX is slower, so it gets one method for each kind of inference network.
@pytest.mark.parametrize(
    ("method", "path"),
    [
        *((method, "model.pt2") for method in METHODS),
        *((method, "model.onnx") for method in (MCD, HDA, CoDA, UAN, OVANet)),
    ],
)
def test_every_method(method, path):
    trainer(max_steps=2, limit_val_batches=0).fit(model := small_for(method), data_for(method))
    assert_exports(model, blobs_for(method, 7).tensors[0], path)


@pytest.mark.parametrize("path", ["model.pt2", "model.onnx"])
def test_images_through_a_frozen_backbone(path):
    images = torch.randint(256, (30, 3, 32, 32), dtype=torch.uint8)
    model = ClosedForm(backbone="test_vit", pretrained=False, image_size=32, num_classes=2, estimator="jda")
    trainer(max_steps=1).fit(
        model, DomainDataModule(TensorDataset(images, torch.arange(30) % 2), TensorDataset(images))
    )
    assert_exports(model, images[:5], path)


def test_a_table_with_gaps_a_threshold_and_a_correction_from_the_command_line():
    x, y = blobs(60).tensors
    model, runner = small(DANN, unknown_threshold=0.4), trainer(max_steps=2)
    runner.fit(model, Tables((5 * x + 9, [f"class {n}" for n in y]), x))
    model.correct_logits(2.0, torch.tensor([1.0, 0, -1]))
    runner.save_checkpoint("model.ckpt")
    x[0, 0], extra = torch.nan, {"lightning_da": ""}
    for path in ("out/model.onnx", "out/model.pt2"):
        main(["export", "model.ckpt", "--out", path])
        torch.testing.assert_close(run(path, x), model.eval()(x))
    assert not any("discriminator" in name for name in torch.export.load("out/model.pt2", extra_files=extra).state_dict)
    assert json.loads(extra["lightning_da"])["output_names"] == ["class 0", "class 1", "class 2", "unknown"]
    assert (
        onnxruntime.InferenceSession("out/model.onnx").get_modelmeta().custom_metadata_map["lightning_da"]
        == extra["lightning_da"]
    )


def test_mistakes_are_explained():
    model, x = small(SourceOnly).eval(), blobs(3).tensors[0]
    Path("mine.pt2").write_text("mine")
    for path, message in (("mine.pt2", "already exists"), ("model.zip", "End it with"), ("new.pt2", "example=")):
        with pytest.raises(UsageError, match=message):
            export(model, path)
    export(model, "mine.pt2", example=x[:1], overwrite=True)
    torch.testing.assert_close(run("mine.pt2", x), model(x))
