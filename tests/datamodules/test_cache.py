import errno
import multiprocessing
import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from torch import nn

from lightning_da import DSAN, load
from lightning_da.cli import main
from lightning_da.datamodules import ImageFolders
from lightning_da.datamodules import cache as module
from lightning_da.datamodules.cache import RowCache
from lightning_da.networks import Frozen
from tests.toys import trainer, write_classes, write_image


@pytest.fixture(autouse=True)
def one_batch_per_shard(monkeypatch):
    monkeypatch.setattr(module, "_SHARD_BYTES", 1)


def fetch(keys, computed, gigabytes=1.0, kind="rows", fail_at=None):
    """Each row is 250 copies of its key, 2 kB."""

    def compute(positions):
        if fail_at in positions.tolist():
            raise KeyboardInterrupt
        computed.extend(keys[position] for position in positions)
        return torch.tensor(keys)[positions, None].repeat(1, 250)

    locations = RowCache("store", gigabytes).fetch(kind, keys, compute, "", row_bytes=2000)
    return [location and int(location.row()[0]) for location in locations]


def test_an_interrupted_run_resumes():
    keys, computed = list(range(100, 200)), []
    with pytest.raises(KeyboardInterrupt):
        fetch(keys, computed, fail_at=70)
    assert fetch(keys, computed) == keys == computed


def test_concurrent_runs_compute_each_row_once():
    keys, computed = list(range(200)), []
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: fetch(keys, computed), range(4))) == [keys] * 4
    assert computed == keys


def test_a_damaged_shard_is_computed_again():
    keys, computed = list(range(64)), []
    fetch(keys, [])
    shard = next(Path("store").rglob("*.rows"))
    shard.write_bytes(shard.read_bytes()[:3000])
    assert fetch(keys, computed) == keys
    assert len(computed) == 32


def test_a_shard_with_zeroed_bytes_is_computed_again():
    keys, computed = list(range(1, 65)), []
    fetch(keys, [])
    shard = next(Path("store").rglob("*.rows"))
    data = shard.read_bytes()
    shard.write_bytes(data[:20_000] + bytes(20_000) + data[40_000:])
    assert fetch(keys, computed) == keys
    assert len(computed) == 32


@pytest.mark.filterwarnings("ignore:Cannot write to the cache")
def test_a_read_only_cache_serves_what_it_has(monkeypatch):
    keys, computed = list(range(64)), []
    fetch(keys, [])

    def refuse(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    # Permissions would not stop root.
    for owner, name in ((os, "open"), (os, "utime"), (Path, "mkdir"), (Path, "unlink"), (torch, "save")):
        monkeypatch.setattr(owner, name, refuse)
    served = fetch(keys, computed), fetch([1, 100], [])
    monkeypatch.undo()
    assert (*served, computed) == (keys, [1, None], [])


def test_a_spawned_worker_maps_the_cache_again():
    write_classes("source", count=20)
    batches = ImageFolders("source", "source", image_size=128, batch_size=2).train_dataloader().dataset
    sent = pickle.dumps(batches)
    assert len(sent) < 100_000
    assert torch.equal(pickle.loads(sent)[3].x_source, batches[3].x_source)
    shutil.rmtree("cache")
    assert torch.equal(pickle.loads(sent)[3].x_source, batches[3].x_source)


@pytest.mark.parametrize(("start_method", "has_workers"), [("fork", True), ("spawn", False), ("forkserver", True)])
def test_workers_are_a_default_only_where_they_do_not_run_the_script_again(start_method, has_workers, monkeypatch):
    data = ImageFolders(write_classes("source"), image_size=8)
    data.trainer = trainer()
    monkeypatch.setattr(data.trainer.strategy, "_root_device", torch.device("mps"))
    monkeypatch.setattr(multiprocessing, "get_start_method", lambda allow_none: start_method)
    assert bool(data.train_dataloader().num_workers) == has_workers


def test_the_test_after_a_fit_extracts_its_features_while_the_model_is_on_its_device(monkeypatch):
    write_classes("source")
    write_classes("held_back", count=4)
    stages, extract = [], Frozen.forward

    def noting(network, x):
        stages.append(cli_trainers[0].state.stage)
        return extract(network, x)

    cli_trainers = []
    monkeypatch.setattr(Frozen, "forward", noting)
    monkeypatch.setattr(DSAN, "on_fit_start", lambda model: cli_trainers.append(model.trainer))
    model = ["--model=DSAN", "--model.backbone=test_resnet", "--model.pretrained=false", "--model.frozen_backbone=true"]
    data = ["--data=ImageFolders", "--data.source=source", "--data.target=source", "--data.target_test=held_back"]
    main(["fit", *model, *data, "--data.image_size=16", "--trainer.max_steps=1"])
    assert stages == ["train", "test"]


def test_the_bound_holds_and_the_least_recently_used_rows_go():
    limit, computed = 150_000 / 1e9, []
    first, second, third = (list(range(start, start + 32)) for start in (100, 200, 300))
    for keys in (first, second, first, third):
        fetch(keys, [], limit)
    fetch(first + third, computed, limit)
    assert not computed
    assert fetch(list(range(1, 101)), [], limit, kind="other") == [*range(1, 71), *[None] * 30]
    assert sum(path.stat().st_size for path in Path("store").rglob("*.rows")) <= 150_000


def test_features_are_cached_by_weights_preprocessing_precision_and_file():
    seen = []

    def backbone(seed=0):
        torch.manual_seed(seed)
        network = nn.Sequential(nn.Conv2d(3, 5, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten())
        network.register_forward_hook(lambda module, inputs, output: seen.append(len(output)))
        return network

    def images_extracted(seed=0, image_size=8, precision="32-true"):
        seen.clear()
        model = DSAN(backbone=backbone(seed), num_features=5, num_classes=2, frozen_backbone=True)
        runner = trainer(max_steps=3, precision=precision)
        runner.fit(model, ImageFolders("source", "target", image_size=image_size, batch_size=2))
        runner.save_checkpoint("model.ckpt")
        return sum(seen)

    write_classes("source")
    write_classes("target", count=5)  # Three of each class are copies of the source's.
    assert [images_extracted(), images_extracted()] == [10, 0]
    others = [images_extracted(seed=1), images_extracted(image_size=7), images_extracted(precision="bf16-mixed")]
    assert others == [10] * 3
    write_image("target/mug/mug_0.png", colour=(9, 9, 9))
    assert images_extracted() == 1

    # The saved model takes raw images, and gives what the cached features gave.
    model, data = load("model.ckpt", backbone(seed=5)), ImageFolders(target="target")
    (from_features,) = trainer().predict(model, data)
    (raw,) = ImageFolders("source", "target", image_size=8).predict_dataloader()
    torch.testing.assert_close(model(raw.x), from_features.logits)
