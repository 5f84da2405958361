"""A user's own networks, loss and metrics."""

import inspect
from copy import deepcopy

import pytest
import timm
import torch
import torch.nn.functional as F
import torchvision
from lightning.pytorch.callbacks import LambdaCallback
from torch import nn
from torch.utils.data import TensorDataset
from torchmetrics.classification import MulticlassF1Score

from lightning_da import DANN, DSAN, HDA, PADA, VADA, AdaBN, FineTune, SourceOnly, Tent, export, load
from lightning_da.cli import main
from lightning_da.datamodules import DomainDataModule, ImageFolders, Tables
from lightning_da.errors import UsageError
from tests.methods.needs import backbone_for, blobs_for, data_for
from tests.sites import sites
from tests.toys import (
    METHODS,
    as_classifier,
    assert_same_state,
    blob_data,
    blobs,
    plain_backbone,
    small,
    trainer,
    write_classes,
)

WITH_ANY_HEAD = [method for method in METHODS if not issubclass(method, HDA)]


@pytest.mark.parametrize("method", WITH_ANY_HEAD)
def test_modules_as_bottleneck_head_and_discriminator(method):
    def parts():
        own = {"bottleneck": nn.Sequential(nn.Linear(12, 5), nn.BatchNorm1d(5)), "head": nn.Linear(5, 3)}
        if "discriminator" in inspect.signature(method).parameters and method.__name__ != "MADA":
            widths = {"CDAN": (15, 1), "MIC": (15, 1), "MultiDANN": (5, 2)}.get(method.__name__, (5, 1))
            own["discriminator"] = nn.Linear(*widths)
        return own | {"backbone": backbone_for(method)}

    own = parts()
    model = method(**own, **as_classifier(method))
    before = deepcopy(own)
    runner = trainer(max_steps=6)
    runner.fit(model, data_for(method))
    for name, part in own.items():
        assert not torch.equal(next(part.parameters()), next(before[name].parameters())), name
    # A network that stood in two places would be trained for both.
    assert len(list(model.named_parameters(remove_duplicate=False))) == len(list(model.parameters()))
    runner.save_checkpoint("model.ckpt")
    x = blobs_for(method, 5).tensors[0]
    assert torch.equal(load("model.ckpt", **parts())(x), model.eval()(x))
    with pytest.raises(UsageError, match=r"head=\.\.\."):
        load("model.ckpt", backbone_for(method))


class Classifier(nn.Module):
    def __init__(self, trunk):
        super().__init__()
        self.trunk = nn.Sequential(trunk, nn.BatchNorm1d(12))
        self.last = nn.Linear(12, 3)

    def forward(self, x):
        return F.log_softmax(self.last(self.trunk(x)), dim=1)


@pytest.mark.parametrize("method", WITH_ANY_HEAD)
def test_a_trained_network_predicts_as_before_and_is_left_alone(method):
    network = Classifier(backbone_for(method)).eval()
    before = deepcopy(network)
    x = blobs_for(method, 9).tensors[0]
    model = method.from_model(network, **as_classifier(method))
    torch.testing.assert_close(model.eval()(x)[:, :3].log_softmax(1), network(x))
    runner = trainer(max_steps=4)
    runner.fit(model, data_for(method))
    assert not torch.allclose(model.eval()(x)[:, :3].log_softmax(1), network(x))
    assert_same_state(network, before)
    runner.save_checkpoint("model.ckpt")
    assert torch.equal(load("model.ckpt", network)(x), model(x))


def resnet() -> nn.Module:
    torch.manual_seed(0)
    return torchvision.models.resnet18(num_classes=2).eval()


@pytest.mark.parametrize("method", [AdaBN, Tent, FineTune])
def test_it_adapts_without_a_source_and_its_classes_are_matched_by_name(method):
    labels = {"labels_per_class": 1} if method is FineTune else {}
    data = ImageFolders(target=write_classes("target", ["bike", "mug"]), image_size=32, batch_size=4, **labels)
    model = method.from_model(resnet(), class_names=["mug", "bike"])
    trainer(max_steps=2).fit(model, data)
    assert model.stage == 1
    assert data.test_domains()[0].labels.tolist() == [1, 1, 1, 0, 0, 0]


def test_and_from_the_command_line_and_into_an_export():
    model = ["--model=AdaBN", f"--model.backbone={{class_path: {__name__}.resnet}}", "--model.head=last_linear"]
    data = ["--data=ImageFolders", f"--data.target={write_classes('target')}", "--data.image_size=32"]
    main(["fit", *model, "--model.class_names=[bike,mug]", *data, "--data.batch_size=4", "--trainer.max_steps=2"])
    adapted = load("lightning_logs/version_0/checkpoints/last.ckpt", resnet())
    export(adapted, "model.pt2")
    x = torch.randint(256, (3, 3, 32, 32), dtype=torch.uint8)
    torch.testing.assert_close(torch.export.load("model.pt2").module()(x), adapted(x))


class Returning(nn.Module):
    def __init__(self, wrap):
        super().__init__()
        self.layer = nn.Linear(6, 4)
        self.wrap = wrap

    def forward(self, x):
        features = self.layer(x)
        return self.wrap(torch.stack([features - 1, features, features + 1], dim=1))


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda tokens: tokens,
        lambda tokens: tokens.mT[..., None],
        lambda tokens: tokens[:, None],
        lambda tokens: (tokens, None),
        lambda tokens: {"last_hidden_state": tokens, "pooler_output": None},
    ],
)
def test_tokens_and_maps_are_averaged(wrap, frozen):
    backbone, head = Returning(wrap), nn.Linear(4, 3)
    model = DANN(backbone=backbone, head=head, frozen_backbone=frozen)
    trainer(max_steps=2).fit(model, blob_data())
    x = blobs(5).tensors[0]
    torch.testing.assert_close(model.eval()(x), head(backbone.layer(x)))


@pytest.mark.parametrize(
    ("name", "options", "shape"),
    [("test_vit", {"img_size": 32, "in_chans": 1}, (1, 32, 32)), ("mobilenetv3_small_050", {}, (3, 224, 224))],
)
def test_an_own_timm_module_is_sized_by_how_it_was_built(name, options, shape):
    model = SourceOnly(backbone=timm.create_model(name, num_classes=0, **options), num_classes=2)
    trainer(max_steps=1).fit(model, ImageFolders(write_classes("source"), batch_size=2))
    assert model.data_info.input_shape == shape


def partly_frozen():
    backbone = nn.Sequential(nn.Linear(6, 12), nn.BatchNorm1d(12), nn.Linear(12, 12))
    backbone[0].requires_grad_(False)
    backbone[1].eval()
    backbone.num_features = 12
    return backbone


def test_frozen_weights_and_modes_stand_through_loading_and_fine_tuning():
    backbone = partly_frozen()
    before = deepcopy(backbone)
    runner = trainer(max_steps=6)
    runner.fit(small(VADA, backbone=backbone), blob_data())
    runner.save_checkpoint("model.ckpt")
    assert backbone[0].weight not in runner.optimizers[0].state
    # Loading has left this backbone in eval mode throughout, which was not the user's choice.
    model = FineTune(checkpoint="model.ckpt", backbone=partly_frozen().eval())
    trainer(max_steps=6).fit(model, blob_data(labels_per_class=2))
    for trained in (backbone, model.encoder.backbone):
        assert torch.equal(trained[0].weight, before[0].weight)
        assert (trained[1].num_batches_tracked, trained[2].training) == (0, True)


def test_weights_can_be_thawed_during_a_fit():
    backbone = partly_frozen()
    before = backbone[0].weight.clone()
    thaw = LambdaCallback(on_train_epoch_end=lambda *_: backbone.requires_grad_(True))
    trainer(max_steps=6, callbacks=[thaw]).fit(small(DANN, backbone=backbone), blob_data())
    assert not torch.equal(backbone[0].weight, before)


def test_an_own_loss_equals_the_option_that_it_spells_out():
    def trained(**options):
        torch.manual_seed(0)
        model = small(DSAN, backbone=plain_backbone(), **options)
        trainer(max_steps=4).fit(model, blob_data(labels_per_class=1))
        return model

    smoothed = trained(label_smoothing=0.3)
    assert_same_state(trained(loss=nn.CrossEntropyLoss(label_smoothing=0.3)), smoothed, rtol=1e-4, atol=1e-6)
    assert not torch.allclose(trained().head[0].weight, smoothed.head[0].weight)


@pytest.mark.parametrize(("balanced", "share"), [(False, 0.1), (True, 0.5)])
def test_balancing_makes_the_classes_equally_likely(balanced, share):
    samples = TensorDataset(torch.zeros(200, 6), (torch.arange(200) % 10 == 0).long())
    model = small(SourceOnly, num_classes=2, bottleneck="", head="", balance_classes=balanced)
    trainer(max_steps=150).fit(model, DomainDataModule(samples, batch_size=180))
    assert model(torch.zeros(1, 6)).softmax(1)[0, 1].item() == pytest.approx(share, abs=0.03)


def test_own_metrics_are_logged_for_the_labelled_samples():
    x, y = blobs(41, shift=1.0, seed=1).tensors
    data = blob_data(target=TensorDataset(x, y.masked_fill(torch.arange(41) < 9, -1)))
    model, runner = small(DANN, metrics={"f1": MulticlassF1Score(3)}), trainer(max_steps=2)
    runner.fit(model, data)
    assert "val/source_f1" in runner.callback_metrics
    expected = MulticlassF1Score(3)(model.eval()(x[9:]), y[9:])
    assert runner.test(model, data, verbose=False)[0]["test/target_f1"] == pytest.approx(expected)
    runner.save_checkpoint("model.ckpt")
    assert type(load("model.ckpt")) is DANN


class EndsElsewhere(nn.Module):
    def __init__(self):
        super().__init__()
        self.last = nn.Linear(12, 3)
        self.first = nn.Linear(6, 12)

    def forward(self, x):
        return self.last(self.first(x))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: small(DANN, bottleneck="fc8", head=nn.Linear(9, 3)), "head cannot take vectors of 8"),
        (lambda: small(DANN, head=nn.Linear(16, 4)), "4 outputs, but num_classes is 3"),
        (lambda: small(DANN, discriminator=nn.Linear(16, 2)), "one logit"),
        (lambda: small(HDA, head=nn.Linear(16, 3)), "cannot take yours"),
        (lambda: small(DANN, backbone=Returning(lambda tokens: tokens), num_features=7), r"shape \(2, 3, 4\)"),
        (lambda: small(PADA, loss=nn.CrossEntropyLoss()), "reduction='none'"),
        (lambda: DANN.from_model(EndsElsewhere()), "cannot take samples|does not give its output"),
    ],
)
def test_parts_that_do_not_fit_are_named(build, message):
    with pytest.raises(UsageError, match=message):
        trainer(max_steps=1).fit(build(), blob_data())


def test_tables_do_not_scale_the_inputs_of_a_network_that_was_trained_elsewhere():
    with pytest.raises(UsageError, match="scale its inputs"):
        trainer(max_steps=1).fit(DANN.from_model(nn.Sequential(nn.Linear(4, 5), nn.Linear(5, 3))), Tables(*sites()))


class Flattening(nn.Module):
    def forward(self, x):
        return x.view(len(x), -1)


@pytest.mark.parametrize(("last", "is_channels_last"), [(nn.Flatten, True), (Flattening, False)])
def test_images_are_channels_last_only_where_no_layer_can_mind(last, is_channels_last):
    backbone = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), last())
    model = SourceOnly(backbone=backbone, num_features=16, num_classes=3, bottleneck="")
    x = torch.randn(2, 3, 4, 4)
    expected = backbone(x)
    layouts = []
    backbone[1].register_forward_pre_hook(lambda _, inputs: layouts.append(not inputs[0].is_contiguous()))
    torch.testing.assert_close(model.encoder(x), expected)
    assert layouts == [is_channels_last]
    assert backbone[0].weight.is_contiguous()
