"""Everything that needs two processes, in one launch. Each rank saves what it saw, for `test_ranks.py` to judge."""

import sys
from itertools import product
from pathlib import Path
from unittest.mock import patch

import torch
import torch.distributed as dist
from lightning.pytorch.callbacks import LambdaCallback
from lightning.pytorch.plugins import MixedPrecision
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from lightning_da import (
    BCDM,
    CMMD,
    CORAL,
    DAN,
    DANN,
    DDC,
    DSAN,
    DSN,
    JAN,
    MCC,
    MCD,
    MSTN,
    WDAN,
    ClosedForm,
    SourceOnly,
    terms,
)
from lightning_da.callbacks import (
    ConfusionMatrix,
    FeatureProjection,
    LabelFreeScores,
    LabelShift,
    MaskComparison,
    MaskWriter,
    PredictionWriter,
)
from lightning_da.core import gradient_sync
from lightning_da.datamodules import ImageFolders
from lightning_da.datamodules import images as image_files
from lightning_da.errors import NonFiniteError
from tests.cells import SEGMENTING, cell_data, cells, segmenter
from tests.methods.needs import data_for, small_for
from tests.toys import METHODS, Own, Streamed, blob_data, blobs, plain_backbone, small, trainer

GATHERING = [DDC, DAN, JAN, WDAN, DSAN, CMMD, CORAL, MCC, MSTN, BCDM]


def deterministic(method, **options):
    """Without BatchNorm and dropout, two half batches give the gradient of the whole one."""
    torch.manual_seed(0)
    extra = {"discriminator": "fc8 relu", **options} if issubclass(method, DANN) else options
    return method(backbone=plain_backbone(), bottleneck="", head="", lr=0.1, **{"num_classes": 3} | extra)


def evaluate(runner, target):
    data = blob_data(target=target)
    model = deterministic(SourceOnly)
    scores = runner.validate(model, data, verbose=False)[0] | runner.test(model, data, verbose=False)[0]
    runner.predict(model, data)
    return scores


def not_contiguous(two):
    """The shapes of all tensors that NCCL would have refused, in a run with channels-last and transposed ones."""
    shapes = []

    def noting(collective):
        def call(tensor, *args, **kwargs):
            shapes.extend([] if tensor.is_contiguous() else [tuple(tensor.shape)])
            return collective(tensor, *args, **kwargs)

        return call

    images = TensorDataset(torch.randn(12, 3, 8, 8), torch.arange(12) % 3)
    with patch.multiple(dist, broadcast=noting(dist.broadcast), all_reduce=noting(dist.all_reduce)):
        two(max_steps=1).fit(ClosedForm(backbone="mlp", num_classes=3, settings={"allow_unknown": True}), blob_data())
        two(max_steps=1).fit(small(DSN), blob_data(source=images, target=images))
    return shapes


def cache_work(two, folder):
    """How many of 80 images this rank decodes, with a cold cache and with one that has no room."""
    counts = {}
    for frozen, gigabytes in product((False, True), (1, 0)):
        backbone = nn.Sequential(nn.Conv2d(3, 4, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten())
        model = SourceOnly(backbone=backbone, num_features=4, num_classes=2, frozen_backbone=frozen)
        cache = {"cache_dir": folder / f"cache_{frozen}_{gigabytes}", "cache_gb": gigabytes}
        data = ImageFolders(folder / "images", image_size=8, batch_size=2, **cache)
        with patch.object(image_files, "read_image", wraps=image_files.read_image) as read:
            two(max_steps=1, limit_val_batches=0).fit(model, data)
        counts[frozen, gigabytes] = read.call_count
    return counts


def with_term(term, call):
    model = deterministic(SourceOnly)
    return Own(model.encoder, model.head, term(), call)


OWN_MODULES = {
    "adversary": lambda: with_term(lambda: terms.Adversary(12, "fc8 relu"), lambda term, f, z, y, p: term(*f, p)),
    "gathered": lambda: with_term(lambda: terms.MMD(gather=True), lambda term, f, z, y, p: term(*f, p)),
}


def own_loader(batch_size):
    x, y = blobs(48).tensors
    dataset = TensorDataset(x, y, blobs(48, shift=1.0, seed=1).tensors[0])
    return DataLoader(dataset, batch_size)


def regression(batch_size):
    x = blobs(60).tensors[0]
    source = TensorDataset(x, 500 + 100 * x[:, 0])
    model = deterministic(SourceOnly, task="regression", num_classes=1)
    return model, blob_data(source=source, target=source, batch_size=batch_size, val_fraction=0.3)


def own_projects(two, folder):
    seen = {}
    for name, build in OWN_MODULES.items():
        model = build()
        two(max_steps=4).fit(model, own_loader(6))
        seen[f"own {name}"] = model.state_dict()

    model, data = regression(batch_size=4)
    two(max_steps=6).fit(model, data)
    seen["regression"] = model.state_dict()
    seen["regression scores"] = two().test(model, data, verbose=False)[0]

    model = deterministic(DANN)
    seen["streamed"] = []
    model.encoder.register_forward_pre_hook(lambda _, x: seen["streamed"].append(x[0]) if model.training else None)
    data = blob_data(source=Streamed(blobs(48)), target=Streamed(blobs(11, shift=1.0, seed=1)), batch_size=4)
    two(max_steps=6).fit(model, data)
    two(callbacks=[PredictionWriter(folder / "streamed.csv")]).predict(deterministic(SourceOnly), data)
    return seen


class Sometimes(nn.Linear):
    """A layer that only rank 0 uses."""

    def forward(self, x):
        return x if dist.get_rank() else x + super().forward(x)


def overlapped(two, bucket_bytes, layer=nn.Linear, **options):
    """The weights after a run with such buckets, and the order of its messages and its first layer's gradients."""
    torch.manual_seed(0)
    backbone = nn.Sequential(nn.Linear(6, 12), nn.Tanh(), layer(12, 12), nn.Tanh())
    model = DANN(backbone=backbone, num_features=12, num_classes=3, bottleneck="", discriminator="fc8 relu", **options)
    events = []
    backbone[0].weight.register_hook(lambda _: events.append("first layer"))
    all_reduce = dist.all_reduce

    def noting(tensor, *args, async_op=False, **kwargs):
        events.extend(["message"] * async_op)
        return all_reduce(tensor, *args, async_op=async_op, **kwargs)

    def halve_gradients(*_):
        model.head[0].weight.grad /= 2

    sizes = {"BUCKET_BYTES": bucket_bytes, "LAST_BUCKET_BYTES": bucket_bytes}
    with patch.multiple(gradient_sync, **sizes), patch.object(dist, "all_reduce", noting):
        two(max_steps=3, callbacks=[LambdaCallback(on_after_backward=halve_gradients)]).fit(model, blob_data())
    return {"state": model.state_dict(), "events": events}


OVERLAPS = {"plain": {}, "accumulated": {"accumulate_batches": 2}, "unused layer": {"layer": Sometimes}}


def mask_scores(runner, count):
    target = cells(count, tint=25, seed=1)
    model = segmenter(SourceOnly)
    runner.predict(model, cell_data(target=target))
    return runner.test(model, cell_data(target=target), verbose=False)[0]


def segmentation(two, folder):
    seen = {}
    for method in SEGMENTING:
        model = segmenter(method, seed=two().global_rank)
        two(max_steps=4).fit(model, cell_data(method))
        seen[f"masks {method.__name__}"] = model.state_dict()
    for count in (5, 1):
        callbacks = [MaskWriter(folder / f"masks{count}"), MaskComparison(count=1, folder=folder)]
        seen[f"mask scores {count}"] = mask_scores(two(callbacks=callbacks), count)
    return seen


def main(folder):
    def two(**options):
        return trainer(devices=2, strategy="ddp", **options)

    rank = two().global_rank
    seen = {}
    for method in METHODS:
        # Different seeds: whatever a rank draws at construction must be replaced by rank 0's.
        model = small_for(method, seed=rank)
        two(max_steps=6).fit(model, data_for(method))
        seen[method.__name__] = model.state_dict()

    for method in (DANN, MCD):
        model = deterministic(method)
        two(max_steps=6).fit(model, blob_data(batch_size=4))
        seen[f"exact {method.__name__}"] = model.state_dict()

    for method in GATHERING:
        model = deterministic(method, gather_statistics=True)
        two(max_steps=6).fit(model, blob_data(batch_size=4))
        seen[f"gathered {method.__name__}"] = model.state_dict()

    for count in (11, 1):
        plots = [ConfusionMatrix(folder), FeatureProjection(folder=folder)]
        runner = two(callbacks=[LabelFreeScores(), PredictionWriter(folder / f"{count}.csv"), *plots])
        seen[f"scores {count}"] = evaluate(runner, blobs(count, shift=1.0, seed=1))
    two(callbacks=[PredictionWriter(folder / "own.csv")]).predict(
        deterministic(SourceOnly), DataLoader(blobs(11, shift=1.0, seed=1), batch_size=4)
    )

    model = small(MCD, backbone=plain_backbone(), frozen_backbone=True)
    two(max_steps=3).fit(model, blob_data())
    seen["frozen"] = model.state_dict()

    model = ClosedForm(backbone="mlp", num_classes=3, estimator="jda")
    two(max_steps=3).fit(model, blob_data())
    seen["closed form"] = {"logits": model(blobs(5).tensors[0])}

    seen |= own_projects(two, folder)
    for name, options in OVERLAPS.items():
        seen[f"buckets, {name}"] = overlapped(two, 100, **options)
        seen[f"one message, {name}"] = overlapped(two, 10**9, **options)
    seen |= segmentation(two, folder)
    seen["not contiguous"] = not_contiguous(two)
    seen["cache"] = cache_work(two, folder)

    shift = LabelShift()
    two(callbacks=[shift]).test(deterministic(SourceOnly), blob_data(), verbose=False)
    seen["frequencies"] = shift.frequencies

    model, scaler = deterministic(MCD), torch.amp.GradScaler("cpu", init_scale=256.0)
    if rank == 1:
        overflows = iter([torch.inf])
        model.head[0][0].weight.register_hook(lambda gradient: gradient + next(overflows, 0))
    two(max_steps=3, plugins=[MixedPrecision("16-mixed", "cpu", scaler)]).fit(model, blob_data())
    seen["overflow"] = {**model.state_dict(), "scale": torch.tensor(scaler.get_scale())}

    x, y = blobs(8).tensors
    poisoned = DataLoader(TensorDataset(x, y, x.index_fill(0, torch.tensor([0]), torch.nan)), 2)
    try:
        two(max_steps=2).fit(deterministic(DANN), poisoned)
    except NonFiniteError as error:
        seen["stop"] = str(error)
    torch.save(seen, folder / f"rank{rank}.pt")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
