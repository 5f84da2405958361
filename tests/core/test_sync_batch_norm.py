"""DDP refuses SyncBatchNorm on a CPU, so the layers are converted here as it would convert them."""

import pytest
import torch
from lightning.pytorch.plugins import TorchSyncBatchNorm
from torch import nn

from lightning_da import CDAN, DANN, DSAN, MCD
from lightning_da.core import batch_norms, statistics_held
from lightning_da.errors import UsageError
from tests.toys import assert_same_state, blob_data, small, trainer


def plugin_for(model):
    runner = trainer(strategy="ddp", sync_batchnorm=True)
    runner.strategy.connect(model)
    model.trainer = runner
    runner.state.fn = "fit"
    model.configure_callbacks()
    return runner.strategy._layer_sync


def test_timms_activations_survive_the_conversion_and_its_reversal():
    model = DANN(backbone="test_efficientnet", pretrained=False, num_classes=3).eval()
    x = torch.randn(2, 3, 32, 32)
    expected, layers, names = model(x), list(model.modules()), list(model.state_dict())
    plugin = plugin_for(model)
    plugin.apply(model)
    assert all(isinstance(layer, nn.SyncBatchNorm) for layer in batch_norms(model))
    assert list(model.state_dict()) == names
    assert torch.equal(model(x), expected)

    for layer in batch_norms(model):  # As moving to a device does.
        layer.running_mean = layer.running_mean - 0.1
    trained = model(x)
    plugin.revert(model)
    assert list(model.modules()) == layers
    assert torch.equal(model(x), trained) and not torch.equal(trained, expected)


def test_a_layer_that_would_lose_its_own_forward_is_refused():
    class Doubling(nn.BatchNorm1d):
        def forward(self, x):
            return 2 * super().forward(x)

    model = small(DANN, backbone=nn.Sequential(nn.Linear(6, 4), Doubling(4)), num_features=4)
    with pytest.raises(UsageError, match="Doubling"):
        plugin_for(model).apply(model)


@pytest.mark.parametrize("method", [MCD, CDAN, DSAN])
def test_a_model_validates_after_lightnings_own_reversal(method):
    model = small(method)
    trainer(max_steps=3).fit(model, blob_data())
    expected = trainer().validate(model, blob_data(), verbose=False)
    TorchSyncBatchNorm().revert(TorchSyncBatchNorm().apply(model))
    assert trainer().validate(model, blob_data(), verbose=False) == expected


def test_held_statistics_are_still_tracked_but_on_scratch_copies():
    layer, untouched = nn.BatchNorm1d(3), nn.BatchNorm1d(3)
    with statistics_held(layer):
        assert layer.track_running_stats  # Without it, SyncBatchNorm's CUDA kernel refuses half precision.
        output = layer(torch.randn(8, 3) + 5)
        layer(torch.full((8, 3), torch.inf))
    assert output.mean().abs() < 1e-5
    assert layer.momentum == untouched.momentum
    assert_same_state(layer, untouched)
