"""What Apple's MPS cannot do is never asked of a device."""

import pytest
import torch
import torch.nn.functional as F
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.data import TensorDataset

from lightning_da import DSN
from lightning_da.core import EvalBatch, JointBatch
from lightning_da.datamodules import DomainDataModule
from tests.toys import small, trainer

aten = torch.ops.aten


class AsOnMps(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        if operation.overloadpacket in (aten.index_add, aten.index_add_):
            assert arguments[0].dtype != torch.int64
        if operation.overloadpacket is aten._adaptive_avg_pool2d:
            assert all(
                length % pooled == 0 for length, pooled in zip(arguments[0].shape[-2:], arguments[1], strict=True)
            )
        result = operation(*arguments, **(options or {}))
        assert not (isinstance(result, torch.Tensor) and result.is_meta and result.dtype == torch.float64)
        return result


@pytest.mark.parametrize(("backbone", "shape"), [("cnn1d", (1, 100)), ("mlp", (1, 35, 50))])
def test_training_and_scoring(backbone, shape):
    samples = TensorDataset(torch.randn(30, *shape), torch.arange(30) % 3)
    runner = trainer(max_steps=2)
    with AsOnMps():
        runner.fit(small(DSN, backbone=backbone), DomainDataModule(samples, samples, 4, steps_per_epoch=2))
    assert "val/source_accuracy" in runner.callback_metrics


def test_float64_is_cast_before_it_moves():
    model = small(DSN).to("meta")
    x, y = torch.zeros(4, 6, dtype=torch.float64), torch.zeros(4, dtype=torch.long)
    with AsOnMps():
        for batch in (JointBatch(x, y, x), EvalBatch(x, y)):
            moved_x, moved_y, *_ = model.transfer_batch_to_device(batch, torch.device("meta"), 0)
            assert model.prepare(moved_x).is_meta and moved_y.is_meta


@pytest.mark.parametrize("shape", [(8, 12), (7, 13), (3, 2)])
def test_our_pooling_is_torchs(shape):
    from lightning_da.networks.pooling import AveragePool

    x = torch.randn(2, 3, *shape)
    torch.testing.assert_close(AveragePool(4, 3)(x), F.adaptive_avg_pool2d(x, (4, 3)))
    torch.testing.assert_close(AveragePool(4)(x[0]), F.adaptive_avg_pool1d(x[0], 4))
