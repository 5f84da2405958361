"""What can be shown about accelerators without one.

The meta device has no values, so reading one on the host fails, and so does mixing its tensors with the CPU's.
"""

from functools import partial
from itertools import product

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from lightning_da import DANN, MCD, VADA, load
from lightning_da.core.updater import Updater
from tests.methods.needs import data_for, small_for
from tests.toys import METHODS, assert_same_state, blob_data, plain_backbone, small, trainer


class NoBlockingUploads(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        result = operation(*arguments, **(options or {}))
        if operation is torch.ops.aten._to_copy.default and arguments[0].is_cpu and result.is_meta:
            assert options.get("non_blocking"), "a copy to the device waits for it"
        return result


def step_on_meta(method, monkeypatch, **options):
    data, model = (
        data_for(method, **({} if method.needs.target_labels else {"labels_per_class": 1})),
        small_for(method, **options),
    )
    trainer(max_steps=2, limit_val_batches=0).fit(model, data)
    batch, autocast, updates = next(iter(data.train_dataloader())).to(torch.device("meta")), torch.autocast, []
    monkeypatch.setattr(torch, "autocast", lambda device, *args, **kwargs: autocast("cpu", *args, **kwargs))
    monkeypatch.setattr(Updater, "update", lambda _, loss, networks: updates.append(loss.backward(retain_graph=True)))
    monkeypatch.setattr(data, "whole_target", lambda: None)
    model.to("meta")
    # Some renew their state at intervals.
    for stage, step in product(range(len(model.stage_boundaries) + 1), (0, 1, 124)):
        vars(model.updater).update(stage=stage, stage_step=step, progress=0.5)
        before = len(updates)
        with NoBlockingUploads():
            model.train_on(batch)
        assert len(updates) > before


@pytest.mark.parametrize("method", [method for method in METHODS if not method.needs.host])
def test_no_step_waits_for_the_device_or_leaves_it(method, monkeypatch):
    step_on_meta(method, monkeypatch)


def test_nor_do_the_target_losses(monkeypatch):
    step_on_meta(DANN, monkeypatch, target_losses={"entropy": 1, "mcc": 1, "teacher": 1, "vat": 1})


@pytest.mark.parametrize(
    "fault", [lambda x: x * float(x.sum()), lambda x: x[x[:, 0] > 0], lambda x: x + torch.ones(x.shape)]
)
def test_the_check_finds_such_faults(fault, monkeypatch):
    class Faulty(DANN):
        def adapt(self, batch):
            fault(batch.x_source)
            super().adapt(batch)

    with pytest.raises((RuntimeError, NotImplementedError)):
        step_on_meta(Faulty, monkeypatch)


@pytest.mark.parametrize("method", [MCD, VADA])
def test_a_compiled_backbone_trains_alike(method, monkeypatch):
    class Backbone(torch.nn.Sequential):
        num_features = 12

        def forward(self, x):
            return self[1](self[0](x))

    graphs = []
    monkeypatch.setattr(
        torch, "compile", partial(torch.compile, backend=lambda graph, _: graphs.append(graph) or graph)
    )

    def trained(**options):
        torch.manual_seed(0)
        model, runner = small(method, backbone=Backbone(*plain_backbone()), **options), trainer(max_steps=3)
        runner.fit(model, blob_data())
        runner.save_checkpoint("model.ckpt")
        return load("model.ckpt", plain_backbone())

    assert_same_state(trained(), trained(compile_networks=True))
    assert graphs
