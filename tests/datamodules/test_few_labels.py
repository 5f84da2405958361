import shutil
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset

from lightning_da import DAN, JointBatch, SourceOnly
from lightning_da.datamodules import ImageFolders
from lightning_da.errors import UsageError
from tests.toys import assert_same_state, blob_data, blobs, plain_backbone, small, trainer, write_classes


def trained_on(data):
    return {
        tuple(x.tolist()): int(y)
        for b in data.train_dataloader()
        for x, y in zip(b.x_labelled, b.y_labelled, strict=True)
    }


def unscored(loader):
    return {tuple(x.tolist()) for batch in loader for x in batch.x[batch.y < 0]}


def test_drawn_samples_follow_the_seed_and_are_never_scored():
    data = blob_data(labels_per_class=2)
    seen = trained_on(data)
    assert sorted(seen.values()) == [0, 0, 1, 1, 2, 2]
    assert unscored(data.test_dataloader()["target"]) == unscored(data.val_dataloader()["target"]) == seen.keys()
    assert sum(len(batch.x) for batch in data.predict_dataloader()) == 41
    assert trained_on(blob_data(labels_per_class=1)).items() < seen.items()
    assert trained_on(blob_data(labels_per_class=2, seed=1)) != seen


def test_copies_of_labelled_files_are_not_scored():
    write_classes("source"), write_classes("target", count=4)
    Path("few/MUG").mkdir(parents=True)
    shutil.copy("target/mug/mug_3.png", "few/MUG/renamed.png")
    data = ImageFolders("source", "target", labelled_target="few", image_size=8, batch_size=2)
    assert next(iter(data.train_dataloader())).y_labelled.tolist() == [1, 1]
    assert torch.cat([batch.y for batch in data.predict_dataloader()]).tolist() == [0, 0, 0, 0, 1, 1, 1, -1]


def test_the_labels_join_any_method_but_not_the_baseline():
    x, y = blobs(12).tensors
    batches = DataLoader([JointBatch(x[:6], y[:6], x, None, False, x[6:], y[6:])], None, collate_fn=lambda batch: batch)
    options = {"num_classes": 3, "bottleneck": "", "optimizer": "sgd", "lr": 1, "weight_decay": 0}
    model = DAN(backbone=plain_backbone(), labelled_weight=0.5, **options)  # Its own term starts at 0.
    weight = model.head[0].weight
    loss = F.cross_entropy(model(x[:6]), y[:6]) + 0.5 * F.cross_entropy(model(x[6:]), y[6:])
    expected = weight.detach() - torch.autograd.grad(loss, weight)[0]
    trainer(max_steps=1).fit(model, batches)
    torch.testing.assert_close(weight.detach(), expected)

    def baseline(**labels):
        trainer(max_steps=4).fit(model := small(SourceOnly), blob_data(**labels))
        return model

    assert_same_state(baseline(), baseline(labels_per_class=2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels_per_class": 0}, "at least 1"),
        ({"labels_per_class": 1, "target": TensorDataset(torch.zeros(4, 6))}, "it has none"),
        ({"labelled_target": TensorDataset(torch.zeros(4, 6))}, "no labels"),
        ({"labelled_target": blobs(8, classes=4)}, "the source lacks"),
    ],
)
def test_mistakes_are_explained(options, message):
    with pytest.raises(UsageError, match=message):
        blob_data(**options).train_dataloader()
