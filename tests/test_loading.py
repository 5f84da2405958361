import subprocess
import sys
from pathlib import Path

import fsspec
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

from lightning_da import DANN, SourceOnly, load
from lightning_da.cli import main
from lightning_da.datamodules import ImageFolders
from lightning_da.errors import UsageError
from tests.toys import blob_data, plain_backbone, small, trainer, write_classes

built = []


class Trap(torch.nn.Module):
    def __init__(self, *args, **kwargs):
        built.append(self)


class Payload:
    def __reduce__(self):
        return Trap, ()


class OwnMethod(SourceOnly):
    pass


@pytest.fixture
def checkpoint():
    runner = trainer(max_steps=1)
    data = ImageFolders(write_classes("source"), write_classes("target"), batch_size=2, image_size=8)
    runner.fit(small(DANN, num_classes=2), data)
    runner.save_checkpoint("model.ckpt")
    return torch.load("model.ckpt")


def test_a_new_process_needs_only_the_path(monkeypatch):
    import timm

    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, **options: create(name, **options | {"pretrained": False}))
    model, runner = DANN(backbone="test_resnet.r160_in1k", num_classes=2, discriminator=""), trainer(max_steps=1)
    runner.fit(model, ImageFolders(write_classes("source"), write_classes("target"), batch_size=2, image_size=32))
    runner.save_checkpoint("model.ckpt")
    images = torch.randint(256, (2, 3, 50, 70), dtype=torch.uint8)
    torch.save(images, "images.pt")
    script = """
import torch, lightning_da
model = lightning_da.load("model.ckpt")
torch.save((model(torch.load("images.pt")), model.class_names, model.preprocess.image.size), "out.pt")
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    logits, names, size = torch.load("out.pt")
    torch.testing.assert_close(logits, model.eval()(images))
    assert (names, size) == (["bike", "mug"], 32)


TRAP = f"{__name__}.Trap"


@pytest.mark.parametrize(
    "change",
    [
        {"backbone": {"class_path": TRAP}},
        {"backbone": TRAP},
        {"optimizer": TRAP},
        {"schedule": {"class_path": TRAP}},
        {"_class_path": TRAP, "_instantiator": TRAP},
        {"lr": Payload()},
    ],
)
def test_a_checkpoint_cannot_build_classes(checkpoint, change):
    checkpoint["hyper_parameters"] |= change
    torch.save(checkpoint, "strange.ckpt")
    data = ["--data=ImageFolders", "--data.source=source", "--data.target=target", "--ckpt_path=strange.ckpt"]
    for attempt in (
        lambda: load("strange.ckpt"),
        lambda: main(["test", *data]),
        lambda: main(["fit", "--model=DANN", "--trainer.max_steps=2", "--weights_only=false", *data]),
    ):
        try:
            attempt()
        except (UsageError, SystemExit) as refusal:
            assert "\n" not in str(refusal)
        assert not built


@pytest.mark.parametrize(("change", "message"), [({"format": 3}, "Upgrade"), ({"method": TRAP}, "Import that class")])
def test_unknown_formats_and_methods_are_refused(checkpoint, change, message):
    checkpoint["lightning_da"] |= change
    torch.save(checkpoint, "strange.ckpt")
    with pytest.raises(UsageError, match=message):
        load("strange.ckpt")


def test_other_files_are_refused(checkpoint):
    Path("text.ckpt").write_text("hello")
    Path("half.ckpt").write_bytes(Path("model.ckpt").read_bytes()[:5000])
    torch.save(checkpoint["state_dict"], "weights.ckpt")
    for name, message in {
        "text": "damaged",
        "half": "damaged",
        "weights": "not a lightning_da",
        "no": "no checkpoint",
    }.items():
        with pytest.raises(UsageError, match=message):
            load(f"{name}.ckpt")


class WithSettings(SourceOnly):
    def __init__(self, *, settings=None, **kwargs):
        super().__init__(**kwargs)
        self.settings = settings


def test_a_dict_argument_comes_back_or_is_refused_when_saving():
    settings = {"mode": "fast", "layers": ["a", "b"], "by_class": {1: 0.5, 2: None}}
    runner = trainer(max_steps=1)
    runner.fit(small(WithSettings, settings=settings), blob_data())
    runner.save_checkpoint("model.ckpt")
    assert load("model.ckpt").settings == settings
    with pytest.raises(UsageError, match="argument settings cannot be saved"):
        trainer(max_steps=1, enable_checkpointing=True).fit(small(WithSettings, settings={"to": Path()}), blob_data())


@pytest.mark.parametrize("form", ["local://{}/precious", "{}/saved/mine.ckpt", "{}/saved/../thesis.ckpt", "trap://a"])
@pytest.mark.parametrize("monitor", [None, "val/source_accuracy"])
def test_no_path_in_a_checkpoint_is_acted_on(form, monitor, tmp_path):
    def fit(steps, **options):
        saver = ModelCheckpoint("saved", monitor=monitor, mode="max")
        trainer(max_steps=steps, callbacks=[saver], enable_checkpointing=True).fit(small(DANN), blob_data(), **options)
        return saver.best_model_path

    fsspec.register_implementation("trap", Trap, clobber=True)
    checkpoint = torch.load(fit(4))
    files = [Path("precious/notes.txt"), Path("saved/mine.ckpt"), Path("thesis.ckpt")]
    for file in files:
        file.parent.mkdir(exist_ok=True)
        file.write_text("mine")
    path, worst = form.format(tmp_path), torch.tensor(-1.0)
    for state in checkpoint["callbacks"].values():
        state.update(best_model_path=path, kth_best_model_path=path, best_k_models={path: worst}, kth_value=worst)
    torch.save(checkpoint, "saved/strange.ckpt")
    fit(8, ckpt_path="saved/strange.ckpt")
    assert all(file.exists() for file in files) and not built


def test_a_run_that_resumes_in_its_own_folder_remembers_its_best_checkpoint():
    def fit(steps, **options):
        saver = ModelCheckpoint("saved", "{step}", monitor="step", mode="min", save_last=True)
        trainer(max_steps=steps, callbacks=[saver], enable_checkpointing=True).fit(small(DANN), blob_data(), **options)
        return Path(saver.best_model_path).name

    assert fit(8) == fit(16, ckpt_path="saved/last.ckpt") == "step=4.ckpt"


def test_an_own_method_and_backbone():
    runner = trainer(max_steps=1)
    runner.fit(small(OwnMethod, backbone=plain_backbone()), blob_data())
    runner.save_checkpoint("model.ckpt")
    assert type(load("model.ckpt", plain_backbone())) is OwnMethod
    with pytest.raises(UsageError, match="Pass it in again"):
        load("model.ckpt")


class Recomputing(SourceOnly):
    def __init__(self, *, checkpoint=False, **kwargs):
        super().__init__(**kwargs)
        self.checkpoint = checkpoint


def test_an_own_argument_called_checkpoint_is_restored():
    runner = trainer(max_steps=1)
    runner.fit(small(Recomputing, checkpoint=True), blob_data())
    runner.save_checkpoint("own.ckpt")
    assert load("own.ckpt").checkpoint is True
