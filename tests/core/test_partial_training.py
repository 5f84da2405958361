"""LoRA, the last blocks, and checkpoints without their frozen weights."""

from copy import deepcopy
from pathlib import Path

import pytest
import timm
import torch
from torch import nn
from torch.utils.data import TensorDataset

from lightning_da import DANN, DIRTT, MIC, SHOT, CoDA, FixMatch, SourceOnly, Tent, export, load
from lightning_da.cli import main
from lightning_da.datamodules import DomainDataModule
from lightning_da.errors import UsageError
from lightning_da.networks import backbones
from tests.methods.needs import backbone_for, data_for, small_for
from tests.toys import METHODS, assert_same_state, trainer, write_classes

X = torch.randint(256, (12, 3, 32, 32), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


def published(name, image_size=None, seed=0):
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        return timm.create_model(name, num_classes=0, img_size=image_size)


@pytest.fixture(autouse=True)
def no_download(monkeypatch):
    monkeypatch.setattr(backbones, "_pretrained_network", published)


def built(method, **options):
    torch.manual_seed(0)
    return method(backbone="test_vit", image_size=32, num_classes=3, bottleneck="fc8 bn relu", head="", **options)


def fit(model, steps=4, ckpt_path=None):
    images = TensorDataset(X, torch.arange(12) % 3)
    runner = trainer(max_steps=steps, limit_val_batches=0)
    runner.fit(model, DomainDataModule(images, images, batch_size=4, seed=0), ckpt_path=ckpt_path)
    runner.save_checkpoint("model.ckpt")
    return model.eval()


def trained_names(model):
    before = deepcopy(dict(model.encoder.backbone.named_parameters()))
    after = fit(model).encoder.backbone.named_parameters()
    return {name for name, parameter in after if not torch.equal(parameter, before[name])}


def test_lora_starts_as_the_backbone_and_trains_only_adapters():
    model = built(DANN, lora_rank=2)
    x = torch.randn(2, 3, 32, 32)
    torch.testing.assert_close(model.encoder.backbone(x), published("test_vit", 32)(x))
    names = trained_names(model)
    assert len(names) == 6 * 4 * 2  # Blocks, their linear layers, and the two factors.
    assert all(".lora_" in name for name in names)


def test_only_the_last_blocks_train():
    names = trained_names(built(DANN, trainable_blocks=2))
    assert {".".join(name.split(".")[:2]) for name in names} == {"blocks.4", "blocks.5", "norm.weight", "norm.bias"}
    adapters = trained_names(built(DANN, trainable_blocks=1, lora_rank=2))
    assert len(adapters) == 8
    assert all(name.startswith("blocks.5") for name in adapters)


@pytest.mark.parametrize("options", [{"lora_rank": 2}, {"trainable_blocks": 1}], ids=["lora", "blocks"])
@pytest.mark.parametrize("method", METHODS)
def test_every_method_keeps_the_fixed_weights_and_loads(method, options):
    def backbone():
        torch.manual_seed(0)
        network = backbone_for(method)
        if not method.needs.images:
            network.extend([nn.Linear(12, 12), nn.Tanh()])
        return network

    model = small_for(method, backbone=backbone(), **options)
    runner = trainer(max_steps=4, limit_val_batches=0)
    data = data_for(method)
    runner.fit(model, data)
    first = backbone()[0].weight
    copies = [p for p in model.parameters() if p.shape == first.shape and torch.equal(p, first)]
    assert len(copies) == 1  # Unchanged, and shared by any teacher or twin.
    runner.save_checkpoint("model.ckpt")
    x = data.parts["target"][0].tensors[0]
    assert torch.equal(load("model.ckpt", backbone=backbone())(x), model.eval()(x))


@pytest.mark.parametrize("method", [DANN, MIC, FixMatch, CoDA, DIRTT, Tent])
@pytest.mark.parametrize("options", [{"lora_rank": 2}, {"trainable_blocks": 1}], ids=["lora", "blocks"])
def test_a_checkpoint_without_frozen_weights_is_small_and_whole(method, options):
    model = fit(built(method, save_frozen_weights=False, **options))
    state = torch.load("model.ckpt")["state_dict"]
    assert not any("patch_embed" in name or "pos_embed" in name for name in state)
    assert torch.equal(load("model.ckpt")(X), model(X))


def test_such_a_checkpoint_resumes_and_goes_on_in_another_method():
    options = {"lora_rank": 2, "save_frozen_weights": False, "schedule_steps": 4}
    whole = fit(built(MIC, **options))
    fit(built(MIC, **options), steps=2)
    assert_same_state(fit(built(MIC, **options), ckpt_path="model.ckpt"), whole)
    continued = SHOT(checkpoint="model.ckpt")
    assert torch.equal(continued.eval()(X), whole(X))
    assert torch.equal(fit(continued)(X), load("model.ckpt")(X))


def test_other_pretrained_weights_are_noticed(monkeypatch):
    fit(built(DANN, lora_rank=2, save_frozen_weights=False))
    monkeypatch.setattr(backbones, "_pretrained_network", lambda name, size: published(name, size, seed=1))
    with pytest.raises(UsageError, match="not the ones"):
        load("model.ckpt")


@pytest.mark.parametrize("backbone", ["test_vit", "test_resnet"])
def test_export_merges_the_adapters(backbone):
    model = fit(SourceOnly(backbone=backbone, image_size=32, num_classes=3, lora_rank=2, lr=0.3))
    expected = model(X)
    export(model, "model.pt2")
    program = torch.export.load("model.pt2")
    assert not any("lora" in name for name in program.state_dict)
    torch.testing.assert_close(program.module()(X), expected, rtol=1e-3, atol=1e-4)
    assert torch.equal(model(X), expected)


def test_from_the_command_line():
    write_classes("photos", count=4)
    data = ["--data=ImageFolders", "--data.source=photos", "--data.target=photos", "--data.batch_size=4"]
    model = ["--model=DANN", "--model.backbone=test_vit", "--model.image_size=32", "--model.lora_rank=2"]
    main(["fit", *model, "--model.save_frozen_weights=false", *data, "--trainer.max_steps=2"])
    last = "lightning_logs/version_0/checkpoints/last.ckpt"
    main(["test", f"--ckpt_path={last}", *data])
    main(["predict", last, "photos", "--out=labels.csv"])
    assert len(Path("labels.csv").read_text().splitlines()) == 9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lora_rank": 0}, "at least 1"),
        ({"trainable_blocks": 50}, "the backbone has 7 blocks"),
        ({"lora_rank": 2, "frozen_backbone": True}, "frozen"),
        ({"save_frozen_weights": False}, "this model has none"),
        ({"save_frozen_weights": False, "lora_rank": 2, "pretrained": False}, "this model has none"),
    ],
)
def test_what_cannot_work_is_refused(options, message):
    with pytest.raises(UsageError, match=message):
        built(DANN, **options)
