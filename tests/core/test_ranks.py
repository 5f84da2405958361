import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from torch.utils.data import DataLoader, DistributedSampler

from lightning_da import DANN, MCD, SourceOnly
from lightning_da.callbacks import LabelFreeScores, LabelShift, MaskWriter, PredictionWriter
from tests import two_ranks
from tests.cells import SEGMENTING
from tests.toys import METHODS, assert_same_state, blob_data, blobs, trainer, write_classes


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    write_classes(folder / "images", count=40)
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    environment = {"LIGHTNING_DA_CACHE": str(folder / "cache"), "OMP_NUM_THREADS": "1", "PL_GLOBAL_SEED": "0"}
    subprocess.run(
        [*launcher, *rendezvous, "-m", "tests.two_ranks", folder],
        cwd=Path(two_ranks.__file__).parents[1],
        env=os.environ | environment,
        check=True,
        timeout=500,
    )
    return folder


@pytest.fixture(scope="module")
def ranks(folder):
    return [torch.load(folder / f"rank{rank}.pt") for rank in range(2)]


@pytest.mark.parametrize("name", [*(method.__name__ for method in METHODS), "frozen", "closed form", "overflow"])
def test_ranks_end_with_the_same_weights_and_buffers(ranks, name):
    assert_same_state(ranks[0][name], ranks[1][name])


@pytest.mark.parametrize("name", [method.__name__ for method in SEGMENTING])
def test_so_do_they_in_segmentation(ranks, name):
    assert_same_state(ranks[0][f"masks {name}"], ranks[1][f"masks {name}"])


@pytest.mark.parametrize("count", [5, 1])
def test_each_pixel_is_scored_once_and_each_mask_written(ranks, folder, count):
    expected = two_ranks.mask_scores(trainer(callbacks=[MaskWriter("single")]), count)
    assert ranks[0][f"mask scores {count}"] == ranks[1][f"mask scores {count}"] == expected
    written = [
        {path.name: path.read_bytes() for path in at.iterdir()} for at in (folder / f"masks{count}", Path("single"))
    ]
    assert written[0] == written[1]
    assert len(written[0]) == count


@pytest.mark.parametrize("method", [DANN, MCD])
def test_two_ranks_equal_one_process_with_the_whole_batch(ranks, method):
    model = two_ranks.deterministic(method)
    trainer(max_steps=6).fit(model, blob_data(batch_size=8))
    assert_same_state(ranks[0][f"exact {method.__name__}"], model, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("method", two_ranks.GATHERING)
def test_gathered_statistics_make_two_ranks_equal_one_process(ranks, method):
    model = two_ranks.deterministic(method)
    trainer(max_steps=6).fit(model, blob_data(batch_size=8))
    assert_same_state(ranks[1][f"gathered {method.__name__}"], model, rtol=1e-4, atol=1e-5)


def test_messages_leave_before_the_backward_pass_ends(ranks):
    events = ranks[0]["buckets, plain"]["events"]
    assert events.index("first layer") >= 2
    assert ranks[0]["one message, plain"]["events"] == ["first layer", "message"] * 3


@pytest.mark.parametrize("name", two_ranks.OVERLAPS)
def test_that_changes_no_weight(ranks, name):
    for seen in ranks:
        assert_same_state(seen[f"buckets, {name}"]["state"], ranks[0][f"one message, {name}"]["state"])


def test_an_overflow_on_one_rank_lowers_the_scale_on_both(ranks):
    assert ranks[0]["overflow"]["scale"] == 128


def test_every_collective_gets_contiguous_tensors(ranks):
    assert ranks[0]["not contiguous"] == []


def test_ranks_share_the_work_of_filling_the_cache(ranks):
    for seen in ranks:
        # Without room, the two images of the one batch are decoded again.
        assert seen["cache"] == {(False, 1): 40, (False, 0): 42, (True, 1): 40, (True, 0): 40}


def test_nan_on_one_rank_stops_both(ranks):
    assert all("loss/domain became nan" in seen["stop"] for seen in ranks)


@pytest.mark.parametrize("count", [11, 1])
def test_metrics_and_predictions_count_each_sample_once(ranks, folder, count):
    runner = trainer(callbacks=[LabelFreeScores(), PredictionWriter("single.csv")])
    expected = two_ranks.evaluate(runner, blobs(count, shift=1.0, seed=1))
    for seen in ranks:
        assert seen[f"scores {count}"] == pytest.approx(expected, abs=1e-4)
    predictions = pd.read_csv(folder / f"{count}.csv")
    assert predictions.id.tolist() == list(range(count))
    pd.testing.assert_frame_equal(predictions, pd.read_csv("single.csv"), atol=2e-4)


def test_predictions_from_an_own_loader_are_in_order(folder):
    pd.testing.assert_frame_equal(pd.read_csv(folder / "own.csv"), pd.read_csv(folder / "11.csv"), atol=2e-4)


def test_label_shift_is_estimated_from_all_ranks(ranks):
    shift = LabelShift()
    trainer(callbacks=[shift]).test(two_ranks.deterministic(SourceOnly), blob_data(), verbose=False)
    assert ranks[0]["frequencies"] == ranks[1]["frequencies"] == pytest.approx(shift.frequencies, abs=1e-3)


def test_plots_are_drawn_from_two_ranks(folder):
    assert {"val_features.png", "val_confusion.png", "test_confusion.png"} <= {path.name for path in folder.iterdir()}


@pytest.mark.parametrize("name", two_ranks.OWN_MODULES)
def test_a_term_under_the_users_own_ddp_equals_one_process(ranks, name):
    model = two_ranks.OWN_MODULES[name]()
    # Lightning's sampler for two ranks shuffles in this order.
    order = list(DistributedSampler(range(48), num_replicas=1, rank=0))
    trainer(max_steps=4).fit(model, DataLoader(two_ranks.own_loader(12).dataset, 12, sampler=order))
    for seen in ranks:
        assert_same_state(seen[f"own {name}"], model, rtol=1e-4, atol=1e-5)


def test_regression_on_two_ranks_equals_one_process(ranks):
    model, data = two_ranks.regression(batch_size=8)
    trainer(max_steps=6).fit(model, data)
    assert model.task.half_width > 0
    for seen in ranks:
        assert_same_state(seen["regression"], model, rtol=1e-4, atol=1e-4)
        assert seen["regression scores"] == pytest.approx(trainer().test(model, data, verbose=False)[0], rel=1e-4)


def test_ranks_share_a_stream(ranks, folder):
    source_rows = torch.cat([batch[:4] for seen in ranks for batch in seen["streamed"]])
    assert sorted(source_rows.tolist()) == sorted(blobs(48).tensors[0].tolist())
    assert (folder / "streamed.csv").read_text() == (folder / "11.csv").read_text()
