import os
import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from lightning_da import DANN
from lightning_da.datamodules import ImageFolders, images
from lightning_da.errors import UsageError
from lightning_da.networks import ImageSpec
from tests.toys import assert_same_state, small, trainer, write_classes, write_image

SPEC = ImageSpec(8, crop_fraction=1.0)


def folders(source="source", target="target", **options):
    return ImageFolders(source, target, **{"image_size": 8, "batch_size": 4, **options})


def labels_by_id(data):
    return dict(
        zip(data.target_ids(), [y for batch in data.predict_dataloader() for y in batch.y.tolist()], strict=True)
    )


@pytest.fixture
def source():
    return write_classes("source", ["bike", "desk lamp", "mug"])


def test_wrapper_levels_hidden_and_stray_files(caplog):
    root = write_classes("amazon/images", suffix="JPG")
    write_image(root / ".ipynb_checkpoints/copy.png")
    for name in ("images/bike/._bike_0.JPG", "images/Thumbs.db", "__MACOSX/x.jpg", "README.txt"):
        Path("amazon", name).parent.mkdir(exist_ok=True)
        Path("amazon", name).write_text("no image")
    data = folders("amazon", "amazon")
    assert data.class_names == ["bike", "mug"]
    assert list(labels_by_id(data).values()) == [0, 0, 0, 1, 1, 1]
    assert "skipped 1 files that are not images of a known type: README.txt" in caplog.text


def test_target_labels_follow_the_sources_names(source):
    write_classes("target", ["Mug", "Desk_Lamp"], count=1)
    assert labels_by_id(folders()) == {"Desk_Lamp/Desk_Lamp_0.png": 1, "Mug/Mug_0.png": 2}
    assert labels_by_id(folders(target=write_classes("one", ["mug"], count=1))) == {"mug/mug_0.png": 2}


def test_names_in_any_script_and_unicode_form():
    data = folders(write_classes("source", ["猫", "caf\u00e9"]), write_classes("target", ["cafe\u0301", "猫"], count=1))
    assert (data.class_names, list(labels_by_id(data).values())) == (["café", "猫"], [0, 1])


def test_unknown_target_folders_are_reported(source, caplog):
    with caplog.at_level("INFO"):
        assert list(labels_by_id(folders(target=write_classes("a", ["mug", "pen"], 1))).values()) == [2, 3]
    assert "count as unknown: pen" in caplog.text
    with pytest.warns(UserWarning, match="taken as unlabelled"):
        assert list(labels_by_id(folders(target=write_classes("b", ["day1", "day2"], 1))).values()) == [-1, -1]


def test_class_subsets_and_several_sources(source):
    write_classes("more", ["Mug", "pen"])
    data = folders(["source", "more"], "source", target_classes=["mug"])
    assert (data.class_names, set(labels_by_id(data).values())) == (["bike", "desk lamp", "mug", "pen"], {2})
    assert folders(source_classes=["mug", "bike"]).class_names == ["bike", "mug"]


def test_neither_the_targets_labels_nor_its_folders_change_the_weights(source):
    write_classes("target", ["bike", "mug"], count=5)
    for number, file in enumerate(sorted(Path("target").rglob("*.png"))):
        for copy in (Path("flat", file.name), Path("shuffled", ["mug", "bike"][number % 2], file.name)):
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, copy)
    models = []
    for target in ("target", "shuffled", "flat"):
        models.append(small(DANN))
        runner = trainer(max_steps=4)
        runner.fit(models[-1], folders(target=target, steps_per_epoch=2))
        assert ("val/target_oracle_accuracy" in runner.callback_metrics) == (target != "flat")
        assert_same_state(models[-1], models[0])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["a.png", "b.png"], "without a class"),
        (["only/a.png"], "two classes"),
        (["bike/a.png", "mug/a.png", "loose.png"], "without a class: loose.png"),
        (["train/bike/a.png", "test/bike/a.png"], "splits"),
        ([f"{site}/{name}/a.png" for site in ("north", "south") for name in ("bike", "mug")], "or their subfolders"),
        ([], "no folder"),
    ],
)
def test_a_source_without_clear_classes_is_refused(files, message):
    for file in files:
        write_image(Path("source", file))
    with pytest.raises(UsageError, match=message):
        folders().train_dataloader()


@pytest.mark.parametrize(
    "text",
    [
        "my bike/a 1.png bike\nmug/b.png mug",
        "my bike/a 1.png\tbike\r\n\r\nmug//b.png   mug \r\n",
        "/home/other/data/my bike/a 1.png bike\nD:\\data\\mug\\b.png mug\n",
        '\ufeffExport of May\npath;label\n"my bike/a 1.png";"bike"\n;\n./mug/b.png;Mug;\n',
        "Label,size,file\nbike,3,my bike/a 1.png\nmug,4,mug/b.png\n",
        "images/my bike/a 1.png,bike\nimages/mug/b.png,mug\n",
    ],
)
def test_list_files(source, text):
    write_image("images/my bike/a 1.png")
    write_image("images/mug/b.png")
    Path("list.txt").write_bytes(text.encode())
    assert labels_by_id(folders(target="list.txt", root="images")) == {"my bike/a 1.png": 0, "mug/b.png": 2}


def test_lists_with_class_numbers_or_no_labels(source):
    Path("source/numbers.txt").write_text("mug/mug_0.png 10\nbike/bike_0.png 2\n")
    Path("source/bare.txt").write_text("mug/mug_0.png\n")
    Path("source/typed.txt").write_text("mug/mug_0.png mug\nmug/mug_1.png Mug.\nbike/bike_0.png bike\n")
    assert folders("source/typed.txt").class_names == ["bike", "mug"]
    assert folders("source/numbers.txt").class_names == ["2", "10"]
    assert list(labels_by_id(folders(target="source/numbers.txt")).values()) == [2, 0]
    assert list(labels_by_id(folders(target="source/bare.txt")).values()) == [-1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mug/mug_0.png 1\nmug/gone.png 1", r"mug/gone.png \(line 2\)"),
        ("mug/mug_0.png,1,0.5", "at most one label"),
        ("mug/mug_0.png 1\nnonsense", "Line 2"),
        ("mug/photo.heic 1\nmug/mug_0.png 1", "Line 1"),
    ],
)
def test_bad_lists_name_the_line(source, text, message):
    Path("source/list.txt").write_text(text)
    with pytest.raises(UsageError, match=message):
        folders("source/list.txt").train_dataloader()


@pytest.mark.parametrize(
    ("image", "suffix", "expected"),
    [
        (Image.new("L", (9, 9), 90), "png", (90, 90, 90)),
        (Image.new("RGB", (9, 9), (0, 102, 204)).convert("P"), "gif", (0, 102, 204)),
        (Image.new("RGBA", (9, 9), (0, 0, 200, 0)), "png", (255, 255, 255)),
        (Image.new("CMYK", (9, 9), (255, 0, 0, 0)), "jpg", (0, 255, 255)),
        (Image.fromarray(np.full((9, 9), 100 * 257, dtype=np.uint16)), "png", (100, 100, 100)),
        (Image.fromarray(np.full((9, 9), 0.2, dtype=np.float32)), "tiff", (51, 51, 51)),
    ],
)
def test_colour_modes(image, suffix, expected):
    image.save(f"image.{suffix}")
    assert images.read_image(f"image.{suffix}", SPEC)[:, 4, 4].tolist() == pytest.approx(expected, abs=2)


def test_exif_rotation_is_applied():
    pixels, exif = np.zeros((16, 16), dtype=np.uint8), Image.Exif()
    pixels[:, :8], exif[0x0112] = 255, 6  # Stored with the bright half left, to be shown with it on top.
    Image.fromarray(pixels).save("image.jpg", exif=exif)
    upright = images.read_image("image.jpg", SPEC)
    assert upright[:, :3].min() > 200 and upright[:, 5:].max() < 50


@pytest.mark.parametrize("side", [9_100, 60_000])
def test_an_oversized_image_is_refused_from_its_header(side):
    data = bytearray(write_image("huge.png").read_bytes())
    data[16:24] = struct.pack(">2I", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    Path("huge.png").write_bytes(data)
    with pytest.raises(UsageError, match="80 million pixels"):
        images.read_image("huge.png", SPEC)


@pytest.mark.parametrize("cache_gb", [1, 0])
def test_a_corrupt_image_is_named_before_training(source, cache_gb):
    broken = source / "mug/mug_1.png"
    broken.write_bytes(broken.read_bytes()[:100])
    with pytest.raises(UsageError, match=r"mug_1\.png"):
        folders(target="source", cache_gb=cache_gb).train_dataloader()


def test_images_are_decoded_once_and_again_when_they_change(source, monkeypatch):
    reads, read = [], images.read_image
    monkeypatch.setattr(images, "read_image", lambda path, spec: reads.append(path.name) or read(path, spec))
    list(folders(target="source").train_dataloader())
    assert len(reads) == 9
    before = (source / "mug/mug_2.png").stat()
    os.utime(write_image(source / "mug/mug_2.png", colour=(1, 2, 3)), ns=(before.st_atime_ns, before.st_mtime_ns))
    *_, last = folders(target="source").predict_dataloader()
    assert reads[9:] == ["mug_2.png"]
    assert last.x[-1, :, 0, 0].tolist() == [1, 2, 3]


def test_images_past_a_full_cache_are_checked_only_once(monkeypatch):
    write_classes("source", count=100)
    folders(target="source", image_size=32, cache_gb=6e-4).train_dataloader()
    monkeypatch.setattr(images, "read_image", lambda *_: pytest.fail("An image was decoded again."))
    folders(target="source", image_size=32, cache_gb=6e-4).train_dataloader()
    assert 500_000 < sum(shard.stat().st_size for shard in Path("cache").rglob("*.rows")) <= 600_000


def test_batches_are_the_same_without_a_cache(source):
    cached, direct = (
        next(iter(folders(target="source", cache_gb=gb, cache_dir=str(gb)).train_dataloader())) for gb in (1, 0)
    )
    assert torch.equal(cached.x_source, direct.x_source)
    assert not list(Path("0").rglob("*.rows"))


@pytest.mark.parametrize(("options", "views"), [({"mirror": True}, 18), ({}, 9), ({"augment": False}, 1)])
def test_training_crops_and_mirrors_and_evaluation_takes_the_centre(source, options, views):
    pixels = np.array(Image.open(write_image("target/a.png", size=(16, 16), seed=0))).transpose(2, 0, 1)
    data = folders(image_size=14, crop=True, **options)
    assert len({x.numpy().tobytes() for batch in data.train_dataloader() for x in batch.x_target}) == views
    np.testing.assert_array_equal(next(iter(data.predict_dataloader())).x[0], pixels[:, 1:15, 1:15])
