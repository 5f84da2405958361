"""What is in an image reaches the network."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from lightning_da import SourceOnly, load
from lightning_da.datamodules import ImageFolders, Office31
from lightning_da.errors import UsageError
from lightning_da.workflows.training import run_cli
from tests.toys import trainer, write_classes

RAMP = np.linspace(0, 1, 64).reshape(8, 8)


def write_domain(folder, pixels, suffix="png", count=1):
    for name in "ab":
        Path(folder, name).mkdir(parents=True)
        for number in range(count):
            Image.fromarray(pixels).save(f"{folder}/{name}/{number}.{suffix}")
    return folder


def first_image(source, target=None, **options):
    data = ImageFolders(source, target or source, **{"image_size": 8, **options})
    return next(iter(data.predict_dataloader())).x[0].numpy().astype(int)


@pytest.mark.parametrize(
    ("low", "high", "dtype", "suffix"),
    [
        (0, 1023, "uint16", "png"),
        (0, 4095, "uint16", "tif"),
        (0, 2**20, "int32", "tif"),
        (0, 255, "float32", "tif"),
        (-1024, 2047, "int32", "tif"),
        (290, 310, "float32", "tif"),
    ],
)
def test_the_range_of_deep_images_is_found_and_stated(low, high, dtype, suffix, caplog):
    with caplog.at_level("INFO"):
        image = first_image(write_domain("source", (low + RAMP * (high - low)).astype(dtype), suffix))
    np.testing.assert_allclose(image[0], 255 * RAMP, atol=1.5)
    assert f"reading {low:g} as black" in caplog.text


def test_twelve_bits_of_colour_are_not_cut_to_their_high_bytes():
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    values = np.stack([RAMP, RAMP.T, 1 - RAMP], axis=2)
    rows = b"".join(b"\0" + row.tobytes() for row in (4095 * values).astype(">u2"))
    header = chunk(b"IHDR", struct.pack(">2I5B", 8, 8, 16, 2, 0, 0, 0))
    for name in "ab":
        Path("source", name).mkdir(parents=True)
        png = b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
        Path("source", name, "1.png").write_bytes(png)
    np.testing.assert_allclose(first_image("source"), 255 * values.transpose(2, 0, 1), atol=1.5)


def test_each_domain_has_its_range_unless_it_is_set():
    source = write_domain("source", (4095 * RAMP).astype("uint16"))
    target = write_domain("target", (1023 * RAMP).astype("uint16"), count=10)
    assert first_image(source, target).max() == 255
    assert first_image(source, target, pixel_range=(0, 4095)).max() == 64
    with pytest.raises(UsageError, match="these have 8"):
        first_image(write_classes("photos"), pixel_range=(0, 4095))


def test_a_few_dark_images_are_read_as_the_training_images_were():
    model = SourceOnly(backbone="mlp", num_classes=2)
    source = write_domain("source", (4095 * RAMP).astype("uint16"))
    trainer(max_steps=1).fit(model, ImageFolders(source, image_size=8, batch_size=2))
    data = ImageFolders(target=write_domain("dark", (400 * RAMP).astype("uint16")))
    trainer().predict(model, data)
    assert next(iter(data.predict_dataloader())).x.max() == 25


@pytest.mark.parametrize("shade", [0, 255])
def test_strokes_on_transparency_stay_visible(shade):
    pixels = np.full((8, 8, 4), shade, dtype=np.uint8)
    pixels[..., 3] = 255 * np.eye(8)
    image = first_image(write_domain("source", pixels))[0]
    assert (image[0, 0], image[0, 7]) == (shade, 255 - shade)


def test_a_fourth_band_that_is_a_measurement_does_not_wash_the_colours_out():
    pixels = np.random.default_rng(0).integers(20, 120, (8, 8, 4), dtype=np.uint8)
    with pytest.warns(UserWarning, match="fourth band"):
        image = first_image(write_domain("source", pixels, "tif"))
    np.testing.assert_array_equal(image, pixels[..., :3].transpose(2, 0, 1))


def write_sides(folder):
    """Wide images with a bright end, which is the left one or the right one."""
    for name, columns in {"left": slice(0, 12), "right": slice(-12, None)}.items():
        Path(folder, name).mkdir(parents=True)
        for number in range(6):
            pixels = np.random.default_rng(number).integers(0, 40, (24, 96), dtype=np.uint8)
            pixels[:, columns] = 255
            Image.fromarray(pixels).save(f"{folder}/{name}/{number}.png")
    return folder


@pytest.mark.parametrize("size", [32, (16, 64)])
def test_the_whole_image_is_used_and_never_mirrored(size):
    data = ImageFolders(write_sides("source"), "source", image_size=size, batch_size=8)
    model = SourceOnly(backbone="test_resnet", pretrained=False, num_classes=2)
    runner = trainer(max_steps=1)
    runner.fit(model, data)
    for batch, _ in zip(data.train_dataloader(), range(10), strict=False):
        left, right = (half.float().mean((1, 2, 3)) for half in batch.x_source.chunk(2, dim=3))
        assert torch.equal((right - left).sign(), 2.0 * batch.y_source - 1)
    assert batch.x_source.shape[2:] == (size if size != 32 else (32, 32))

    # The saved model sees the ends of a wide tensor too.
    runner.save_checkpoint("model.ckpt")
    images = torch.zeros(2, 3, 24, 96, dtype=torch.uint8)
    images[1, :, :, :12] = 255
    assert not torch.equal(*load("model.ckpt")(images))


def test_the_benchmarks_crop_and_mirror_as_the_papers_do(benchmark_root):
    cli = run_cli(["--config=office31/dsan", f"--data.root={benchmark_root}", "--model.pretrained=false"], None)
    for data in (cli.datamodule, Office31(benchmark_root)):
        image = data.describe(cli.model.preprocess.image).image
        assert image.crop and image.mirror


@pytest.mark.parametrize("frozen", [False, True])
def test_all_bad_images_are_named_in_one_run(frozen):
    write_classes("source", count=40), write_classes("target")
    broken = ["source/bike/bike_0.png", "source/mug/mug_39.png", "target/mug/mug_1.png"]
    for path in broken:
        Path(path).write_bytes(Path(path).read_bytes()[:100])
    Path("target/bike/gone.png").symlink_to("nowhere.png")
    model = SourceOnly(backbone="test_resnet", pretrained=False, num_classes=2, frozen_backbone=frozen)
    with pytest.raises(UsageError) as refusal:
        trainer(max_steps=1).fit(model, ImageFolders("source", "target", image_size=16))
    assert all(path in str(refusal.value) for path in [*broken, "gone.png"])
