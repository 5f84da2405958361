import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import Dataset, IterableDataset, Subset, TensorDataset
from torchvision.datasets import ImageFolder

from lightning_da.datamodules import DomainDataModule
from lightning_da.datamodules.domains import TensorDomain, held_out
from lightning_da.datamodules.loaders import JointBatches, stream_rows
from lightning_da.errors import UsageError
from tests.toys import write_classes


def numbered(count, first=0):
    """Each input is its own number, and its label is that number's parity."""
    numbers = torch.arange(first, first + count)
    return TensorDataset(numbers[:, None].float(), numbers % 2)


def numbers(x):
    return x.flatten().long().tolist()


@pytest.mark.parametrize("count", [1044, 65, 5])
def test_batches_are_always_full_and_keep_their_labels(count):
    loader = DomainDataModule(numbered(count), numbered(3), batch_size=64, steps_per_epoch=20).train_dataloader()
    assert len(loader) == 20
    for x_s, y_s, x_t in loader:
        assert len(x_s) == len(x_t) == 64
        assert torch.equal(x_s[:, 0].long() % 2, y_s)


@pytest.mark.parametrize(("count", "steps"), [(50, 100), (2000, 225)])
def test_an_epoch_is_one_pass_over_the_training_share_but_at_least_100_steps(count, steps):
    assert len(DomainDataModule(numbered(count), numbered(3), batch_size=8).train_dataloader()) == steps


def test_ranks_have_disjoint_shares_and_each_pass_a_new_order():
    source, target = (TensorDomain(*numbered(count).tensors) for count in (12, 6))
    ranks = [JointBatches([source], [target], [], 3, 0, rank, 2, False) for rank in range(2)]
    passes = [
        [n for step in steps for rank in ranks for n in numbers(rank[step].x_source)] for steps in ((0, 1), (2, 3))
    ]
    assert sorted(passes[0]) == sorted(passes[1]) == list(range(12))
    assert passes[0] != passes[1]
    assert sorted(numbers(ranks[0][0].x_target) + numbers(ranks[1][0].x_target)) == list(range(6))


@pytest.mark.parametrize("seed", range(10))
def test_the_stream_does_not_depend_on_where_it_is_cut(seed):
    size, start, length = np.random.default_rng(seed).integers(1, 20, 3).tolist()
    assert torch.equal(stream_rows(size, start, start + length, seed), stream_rows(size, 0, 40, seed)[start:][:length])


def test_domains_of_equal_size_are_shuffled_independently_and_anew_each_epoch():
    loader = DomainDataModule(numbered(50), numbered(50), 25, val_fraction=0, steps_per_epoch=1).train_dataloader()
    (first,), (second,) = loader, loader
    assert numbers(first.x_source) != numbers(first.x_target)
    assert not set(numbers(first.x_source)) & set(numbers(second.x_source))


def test_held_out_samples_are_never_trained_on():
    data = DomainDataModule(numbered(100), numbered(10), 10)
    validation = {n for batch in data.val_dataloader()["source"] for n in numbers(batch.x)}
    training = {n for batch in data.train_dataloader() for n in numbers(batch.x_source)}
    assert (len(validation), len(training), len(validation | training)) == (10, 90, 100)


def test_the_held_out_share_is_stratified_and_bounded():
    labels = torch.tensor([0] * 100 + [1] * 20 + [2])
    assert labels[held_out(labels, 0.9, 1000)].bincount(minlength=3).tolist() == [90, 18, 0]
    assert labels[held_out(labels, 0.5, 12)].bincount().tolist() == [10, 2]


def test_several_sources_share_each_batch_equally():
    data = DomainDataModule([numbered(90), numbered(10, first=1000)], [numbered(4), numbered(2, first=50)], 6)
    for batch in data.train_dataloader():
        assert batch.source_domain.tolist() == [n // 1000 for n in numbers(batch.x_source)] == [0, 0, 0, 1, 1, 1]
    assert [row for batch in data.predict_dataloader() for row in batch.rows.tolist()] == list(range(6))
    assert data.target_ids() == ["0/0", "0/1", "0/2", "0/3", "1/0", "1/1"]


class Noisy(Dataset):
    def __init__(self, labelled):
        self.labelled = labelled

    def __len__(self):
        return 20

    def __getitem__(self, index):
        x = torch.rand(2).numpy()
        return (x, index % 4, "extra") if self.labelled else x


def test_any_map_style_dataset_works_and_its_randomness_follows_the_seed():
    def first_batch(seed):
        data = DomainDataModule(Noisy(True), Noisy(False), 4, seed=seed)
        assert (data.num_classes, data.target_is_labelled) == (4, False)
        return next(iter(data.train_dataloader()))

    assert torch.equal(first_batch(1).x_target, first_batch(1).x_target)
    assert not torch.equal(first_batch(1).x_target, first_batch(2).x_target)


def test_a_torchvision_target_follows_the_sources_class_names():
    source = ImageFolder(write_classes("source", ["bike", "mug", "pen"]))
    data = DomainDataModule(Subset(source, range(9)), ImageFolder(write_classes("target", ["Pen"])))
    (batch,) = data.predict_dataloader()
    assert (data.class_names, batch.y.tolist(), batch.x.dtype) == (["bike", "mug", "pen"], [2, 2, 2], torch.uint8)


class Stream(IterableDataset):
    def __iter__(self):
        return iter(())


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (Stream(), "yields nothing"),
        ("photos/", "ImageFolders"),
        (numbered(0), "no samples"),
        (TensorDataset(torch.zeros(4, 1), torch.tensor([-1, 1, 1, -1])), "from 0 up"),
        (TensorDataset(torch.zeros(4, 1)), "from 0 up"),
        (Noisy(False), "from 0 up"),
        (TensorDataset(torch.zeros(4, 1), torch.rand(4)), "whole number"),
        ([(torch.zeros(1), "cat")] * 4, "class indices"),
        ([(Image.new("L", (n + 1, 2)), 0) for n in range(4)], "one shape"),
    ],
)
def test_unusable_sources_are_named(source, message):
    with pytest.raises(UsageError, match=message):
        next(iter(DomainDataModule(source, numbered(4), 4).train_dataloader()))
