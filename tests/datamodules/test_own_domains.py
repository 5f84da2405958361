"""Loaders, streams, `collate_fn` and `transform` as the domains of a DomainDataModule."""

from itertools import cycle

import pandas as pd
import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, IterableDataset, TensorDataset, WeightedRandomSampler
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from lightning_da import DANN, ClosedForm, FineTune, SourceOnly
from lightning_da.callbacks import PredictionWriter
from lightning_da.datamodules import DomainDataModule, Tables
from lightning_da.errors import UsageError
from tests.toys import Streamed, assert_same_state, blob_data, blobs, plain_backbone, small, trainer, write_classes

TARGET = blobs(41, shift=0.3, seed=1)
FORMS = {
    "loader": lambda dataset: DataLoader(dataset, batch_size=10, shuffle=True),
    "stream": Streamed,
    "loader of a stream": lambda dataset: DataLoader(Streamed(dataset), batch_size=10),
    "loader of batches": lambda dataset: DataLoader(list(DataLoader(dataset, 10)), batch_size=None),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_trains_is_scored_and_predicts_in_order(form):
    data = DomainDataModule(FORMS[form](blobs(60)), FORMS[form](TARGET), steps_per_epoch=20)
    model = small(DANN, num_classes=data.num_classes)
    runner = trainer(max_steps=60, callbacks=[PredictionWriter()])
    runner.fit(model, data)
    x, y = TARGET.tensors
    expected = model.predict(x)
    accuracy = runner.test(model, data, verbose=False)[0]["test/target_accuracy"]
    assert accuracy == pytest.approx((expected == y.numpy()).mean())
    assert accuracy > 0.9
    runner.predict(model, data)
    assert pd.read_csv("predictions.csv")[["id", "label"]].to_numpy().tolist() == list(map(list, enumerate(expected)))


@pytest.mark.parametrize("form", FORMS)
def test_a_streams_target_labels_change_nothing(form):
    def trained(target):
        model = small(DANN)
        trainer(max_steps=8).fit(model, blob_data(target=FORMS[form](target)))
        return model

    assert_same_state(trained(TARGET), trained(TensorDataset(TARGET.tensors[0])))


def test_a_loader_keeps_its_sampler_and_its_batch_size():
    source = blobs(60)
    only_class_two = WeightedRandomSampler((source.tensors[1] == 2).double(), 30)
    data = blob_data(source=DataLoader(source, batch_size=5, sampler=only_class_two), steps_per_epoch=10)
    assert [(batch.y_source.tolist(), len(batch.x_target)) for batch in data.train_dataloader()] == [([2] * 5, 8)] * 10


def test_an_endless_stream_is_validated_on_its_start():
    class Forever(IterableDataset):
        def __iter__(self):
            return cycle(Streamed(TARGET))

    runner = trainer(max_steps=4)
    runner.fit(small(DANN), blob_data(source=Forever(), target=Forever(), max_val_samples=50))
    assert "val/target_oracle_accuracy" in runner.callback_metrics


def test_a_loaders_classes_are_matched_by_name():
    def loader(root, classes):
        return DataLoader(ImageFolder(write_classes(root, classes), v2.PILToTensor()), batch_size=3)

    data = DomainDataModule(loader("source", ["bike", "mug", "pen"]), loader("target", ["pen"]))
    assert data.class_names == ["bike", "mug", "pen"]
    assert [batch.y.tolist() for batch in data.predict_dataloader()] == [[2, 2, 2]]


def test_a_streams_samples_that_training_saw_labelled_are_not_scored():
    few = TensorDataset(*(tensor[:6] for tensor in TARGET.tensors))
    labels = torch.cat(
        [batch.y for batch in blob_data(target=Streamed(TARGET), labelled_target=few).predict_dataloader()]
    )
    assert labels.tolist() == [-1] * 6 + TARGET.tensors[1][6:].tolist()


def test_transforms_apply_to_training_and_to_evaluation():
    ones = TensorDataset(torch.ones(20, 2), torch.arange(20) % 2)

    def firsts(**options):
        data = DomainDataModule(ones, ones, batch_size=4, **options)
        return next(iter(data.train_dataloader())).x_target, next(iter(data.predict_dataloader())).x

    assert [x.unique().item() for x in firsts(transform=lambda x: 2 * x)] == [2, 2]
    assert [x.unique().item() for x in firsts(transform=lambda x: 2 * x, eval_transform=lambda x: 3 * x)] == [2, 3]
    training, evaluation = firsts(transform=lambda x: (x, -x))
    assert training[:, 0].tolist() == [1] * 4 + [-1] * 4
    assert evaluation[:, 0].tolist() == [1] * 8


class MeanToken(nn.Module):
    num_features = 8

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(9, 8)

    def forward(self, batch):
        return self.embedding(batch["ids"])


@pytest.mark.parametrize("frozen", [False, True])
def test_a_collate_fn_pads_each_batch_and_names_its_labels(frozen):
    def sentences(length):
        return [{"words": [n % 2 + 1] * (length + n % 3), "mood": ["sad", "glad"][n % 2]} for n in range(40)]

    def collate(items):
        ids = pad_sequence([torch.tensor(item["words"]) for item in items], batch_first=True)
        labels = torch.tensor([item["mood"] == "glad" for item in items])
        return {"ids": ids, "attention_mask": ids > 0, "labels": labels}

    sources = [torch.utils.data.Subset(sentences(length), range(40)) for length in (1, 2)]
    data = DomainDataModule(sources, sentences(5), batch_size=8, collate_fn=collate)
    model = DANN(backbone=MeanToken(), num_classes=data.num_classes, frozen_backbone=frozen, discriminator="fc8 relu")
    runner = trainer(max_steps=30)
    runner.fit(model, data)
    assert runner.test(model, data, verbose=False)[0]["test/target_accuracy"] == 1


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (DANN, lambda: blob_data(source=iter(Streamed(TARGET))), "Wrap a generator"),
        (DANN, lambda: blob_data(source=DataLoader(TARGET, 1)), "no batch of two"),
        (DANN, lambda: blob_data(source=Streamed(TensorDataset(TARGET.tensors[0]))), "has no label"),
        (DANN, lambda: blob_data(source=Streamed(blobs(40, classes=4))), "label 3"),
        (DANN, lambda: blob_data(source=Streamed(TARGET), num_workers=2), "one process"),
        (DANN, lambda: blob_data(source=DataLoader(TARGET, 4), transform=abs), "for Datasets"),
        (DANN, lambda: Tables("lab.csv", transform=abs), "for Datasets"),
        (FineTune, lambda: blob_data(labelled_target=Streamed(TARGET)), "with a length"),
        (ClosedForm, lambda: blob_data(target=Streamed(TARGET)), "all samples at once"),
    ],
)
def test_what_a_stream_cannot_do_is_named(model, data, message):
    with pytest.raises(UsageError, match=message):
        trainer(max_steps=2).fit(model(backbone=plain_backbone(), num_classes=3), data())


def test_a_frozen_backbone_runs_on_a_stream():
    model = SourceOnly(backbone=plain_backbone(), num_classes=3, frozen_backbone=True)
    trainer(max_steps=40).fit(model, blob_data(source=Streamed(blobs(60))))
    assert (model.predict(TARGET) == TARGET.tensors[1].numpy()).mean() > 0.9
