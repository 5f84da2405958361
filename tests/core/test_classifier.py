import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

from lightning_da import DANN, DSAN, IWAN, MCD, SourceOnly
from lightning_da.errors import UsageError
from tests.toys import blob_data, blobs, plain_backbone, small, trainer


@pytest.mark.parametrize(("method", "mean"), [(SourceOnly, 0), (IWAN, 4.8), (DANN, 5), (DSAN, 10), (MCD, 10)])
def test_batch_norm_statistics_follow_the_policy(method, mean):
    source, target = (TensorDataset(torch.randn(200, 6) + shift, torch.arange(200) % 3) for shift in (0, 10))
    model = method(backbone=nn.BatchNorm1d(6), num_classes=3, head="")
    trainer(max_steps=60).fit(model, blob_data(source=source, target=target, batch_size=32, steps_per_epoch=30))
    assert model.encoder.backbone.running_mean.mean() == pytest.approx(mean, abs=0.3)


def test_separate_statistics_serve_both_domains_in_eval_mode():
    model, runner = DSAN(backbone=nn.BatchNorm1d(6), num_classes=3), trainer(max_steps=60)
    runner.fit(model, blob_data(source=blobs(300), target=blobs(99, shift=10.0), batch_size=32, steps_per_epoch=30))
    assert runner.callback_metrics["val/source_accuracy"] > 0.95
    assert runner.callback_metrics["val/target_oracle_accuracy"] > 0.95


def test_a_model_in_eval_mode_is_trained_in_train_mode():
    backbone = nn.BatchNorm1d(6)
    trainer(max_steps=2).fit(SourceOnly(backbone=backbone, num_classes=3).eval(), blob_data())
    assert backbone.num_batches_tracked == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backbone": nn.Linear(6, 4)}, "num_features"),
        ({"backbone": nn.Linear(5, 4), "num_features": 4}, r"shape \(6,\)"),
        ({"backbone": "lenet"}, "mlp for vectors"),
        ({"backbone": "resnet_18"}, "Did you mean resnet18"),
        ({"backbone": "hf-hub:someone/model"}, "Unknown backbone"),
        ({"backbone": "mlp", "frozen_backbone": True}, "no pretrained weights"),
        ({"num_classes": 1}, "at least two"),
        ({"num_classes": 4}, "data has 3 classes"),
        ({"head": "fc8 gelu"}, "Unknown layer 'gelu'"),
        ({"optimizer": "lion"}, "adamw"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(UsageError, match=message):
        trainer(max_steps=1).fit(small(DANN, **options), blob_data(class_names=["a", "b", "c"]))


def test_too_few_outputs_for_unnamed_classes_are_named():
    with pytest.raises(UsageError, match="label 2"):
        trainer(max_steps=1).fit(small(DANN, num_classes=2), blob_data())


def test_only_source_only_trains_without_a_target():
    runner = trainer(max_steps=4)
    runner.fit(small(SourceOnly), blob_data(target=None))
    assert "val/source_accuracy" in runner.callback_metrics
    with pytest.raises(UsageError, match="needs target data"):
        trainer(max_steps=1).fit(small(DANN), blob_data(target=None))


def test_a_frozen_backbone_keeps_its_weights_and_statistics():
    backbone = nn.Sequential(plain_backbone(), nn.BatchNorm1d(12))
    before = {name: tensor.clone() for name, tensor in backbone.state_dict().items()}
    model = DANN(backbone=backbone, num_features=12, num_classes=3, frozen_backbone=True)
    trainer(max_steps=4).fit(model, blob_data())
    torch.testing.assert_close(backbone.state_dict(), before, rtol=0, atol=0)
