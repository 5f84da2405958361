"""The methods that start from a checkpoint."""

from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader

from lightning_da import HDA, MCD, AdaBN, CoDA, FineTune, JointBatch, SourceOnly, Tent, load
from lightning_da.cli import main
from lightning_da.core import batch_norms
from lightning_da.datamodules import DomainDataModule
from lightning_da.errors import UsageError
from tests.methods.reference import Loop, mean_entropy
from tests.toys import assert_same_state, blob_data, blobs, plain_backbone, small, trainer, write_classes

X, Y = blobs(48, shift=1.0, seed=4).tensors


def saved(method=SourceOnly, **options):
    model, runner = small(method, **options), trainer(max_steps=8)
    runner.fit(model, blob_data(class_names=["a", "b", "c"]))
    runner.save_checkpoint("start.ckpt")
    return model.eval()


def changed(model, start):
    before = dict(start.named_parameters())
    return {name for name, value in model.named_parameters() if name in before and not torch.equal(value, before[name])}


@pytest.mark.parametrize("origin", [SourceOnly, MCD, HDA, CoDA])
def test_any_checkpoint_goes_on_and_the_new_one_stands_alone(origin):
    start, model = saved(origin), FineTune(checkpoint="start.ckpt")
    assert torch.equal(model.eval()(X), start(X))
    runner = trainer(max_steps=5)
    runner.fit(model, DomainDataModule(labelled_target=blobs(6, shift=1.0)))
    runner.save_checkpoint("tuned.ckpt")
    Path("start.ckpt").unlink()
    again = load("tuned.ckpt")
    assert again.class_names == ["a", "b", "c"]
    assert torch.equal(again(X), model.eval()(X))
    assert not torch.equal(again(X), start(X))
    assert torch.equal(Tent(checkpoint="tuned.ckpt").eval()(X), again(X))


def test_an_own_frozen_backbone_is_passed_in_again():
    start = saved(backbone=plain_backbone(), frozen_backbone=True)
    with pytest.raises(UsageError, match="own backbone"):
        AdaBN(checkpoint="start.ckpt")
    model, runner = AdaBN(checkpoint="start.ckpt", backbone=plain_backbone()), trainer(max_steps=3)
    runner.fit(model, DomainDataModule(target=blobs(20)))
    runner.save_checkpoint("next.ckpt")
    assert_same_state(model.frozen, start.frozen)
    assert torch.equal(load("next.ckpt", plain_backbone())(X), model.eval()(X))


@pytest.mark.parametrize(
    ("scope", "prefixes"), [("head", ["head"]), ("norm", ["head", "encoder.bottleneck.1"]), ("all", [""])]
)
def test_fine_tuning_keeps_to_its_scope_and_to_the_statistics(scope, prefixes):
    start, model = saved(), FineTune(checkpoint="start.ckpt", scope=scope)
    trainer(max_steps=3).fit(model, DomainDataModule(labelled_target=blobs(6, shift=1.0)))
    assert changed(model, start) == {name for name, _ in start.named_parameters() if name.startswith(tuple(prefixes))}
    assert_same_state(dict(model.encoder.named_buffers()), dict(start.encoder.named_buffers()))


def test_fine_tuning_against_a_plain_loop():
    twin = saved(bottleneck="fc8 bn relu")
    model = FineTune(checkpoint="start.ckpt", lr=1.0, anchor_weight=0.7, source_weight=0.4)
    batch = JointBatch(X[:9], Y[:9], X[:0], x_labelled=X[9:20], y_labelled=Y[9:20])
    trainer(max_epochs=1).fit(model, DataLoader([batch] * 3, batch_size=None, collate_fn=lambda batch: batch))
    loop, anchors = Loop(twin), [parameter.detach().clone() for parameter in twin.encoder.parameters()]
    for step in range(3):
        loop.progress = step / 3
        drift = sum((a - b).square().sum() for a, b in zip(twin.encoder.parameters(), anchors, strict=True))
        loss = F.cross_entropy(twin(X[9:20]), Y[9:20]) + 0.4 * F.cross_entropy(twin(X[:9]), Y[:9]) + 0.35 * drift
        loop.step((twin.encoder, loss), (twin.head, loss))
    torch.testing.assert_close(model.eval()(X), twin(X))


def test_adabn_takes_the_targets_statistics_and_changes_no_weight():
    start, model = saved(), AdaBN(checkpoint="start.ckpt")
    trainer(max_steps=6).fit(model, DomainDataModule(target=blobs(48, shift=1.0, seed=4), batch_size=8))
    inputs = start.encoder.bottleneck[0](start.encoder.backbone(X))
    torch.testing.assert_close(model.encoder.bottleneck[1].running_mean, inputs.mean(0))
    assert not changed(model, start)


def test_tent_against_a_plain_loop():
    twin, model = saved(), Tent(checkpoint="start.ckpt", lr=1.0)
    trainer(max_epochs=1).fit(model, DataLoader([(X[:0], Y[:0], x) for x in X.split(16)], batch_size=None))
    loop, layers = Loop(twin), [layer.train() for layer in batch_norms(twin)]
    for step, x in enumerate(X.split(16)):
        loop.progress, loss = step / 3, mean_entropy(twin(x))
        loop.step(*((layer, loss) for layer in layers))
    torch.testing.assert_close(model.eval()(X), twin.eval()(X))


def test_what_cannot_work_is_refused():
    saved(bottleneck="fc8", head="")
    with pytest.raises(UsageError, match="BatchNorm"):
        Tent(checkpoint="start.ckpt")
    with pytest.raises(UsageError, match="labelled_target"):
        trainer(max_steps=1).fit(small(FineTune), blob_data())


def test_from_the_command_line_without_a_source(capsys):
    write_classes("source", count=6), write_classes("target", count=4), write_classes("few", count=1)
    quick = ["--data=ImageFolders", "--data.target=target", "--data.batch_size=4", "--trainer.max_steps=3"]
    main(["fit", "--model=SourceOnly", "--model.backbone=mcd_usps", *quick, "--data.source=source"])
    last = "lightning_logs/version_{}/checkpoints/last.ckpt".format
    main(["fit", "--model=Tent", f"--model.checkpoint={last(0)}", *quick])
    main(["fit", "--model=FineTune", f"--model.checkpoint={last(1)}", *quick, "--data.labelled_target=few"])
    main(["test", f"--ckpt_path={last(2)}", *quick])
    assert capsys.readouterr().out.count("test/target_accuracy") == 4
    assert load(last(2)).class_names == ["bike", "mug"]
