from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from lightning_da import DACS, FineTune, SourceOnly, load
from lightning_da.datamodules import ImageFolders, SegmentationFolders
from lightning_da.errors import UsageError
from tests.cells import cell, intersections_over_unions, save, segmenter, tiny_network, write_cells
from tests.toys import assert_same_state, trainer

COLOURS = np.array([[0, 0, 0], [0, 128, 0], [128, 0, 0]], np.uint8)


def with_palette(mask, colours=COLOURS):
    image = Image.fromarray(mask)
    image.putpalette(np.pad(colours, ((0, 256 - len(colours)), (0, 0)), constant_values=224).ravel().tolist())
    return image


def transparent(mask):
    return np.dstack([np.zeros((*mask.shape, 3), np.uint8), 255 * (mask > 0).astype(np.uint8)])


def masks_read(data):
    return [mask for batch in data.predict_dataloader() for mask in batch.y.numpy()]


THREE_CLASSES = {
    "indices": (lambda mask: mask, "png"),
    "from one": (lambda mask: mask + 1, "png"),
    "greys": (lambda mask: np.array([0, 128, 255], np.uint8)[mask], "bmp"),
    "greys as colours": (lambda mask: np.dstack([mask * 100] * 3), "png"),
    "16 bits": (lambda mask: mask.astype(np.uint16) * 1000, "png"),
    "floats": (lambda mask: mask.astype(np.float32), "tif"),
    "colours": (lambda mask: COLOURS[mask], "tif"),
    "palette": (lambda mask: with_palette(mask, COLOURS[::-1]), "png"),
    "black palette": (lambda mask: with_palette(mask, 0 * COLOURS), "png"),
}
TWO_CLASSES = {
    "0 and 1": (lambda mask: (mask > 0).astype(np.uint8), "png"),
    "0 and 255": (lambda mask: 255 * (mask > 0).astype(np.uint8), "gif"),
    "one bit": (lambda mask: mask > 0, "png"),
    "red": (lambda mask: COLOURS[2 * (mask > 0)], "png"),
    "red first": (lambda mask: with_palette((mask == 0).astype(np.uint8), COLOURS[::-2]), "png"),
    "drawn on nothing": (transparent, "png"),
    "white first": (lambda mask: with_palette((mask == 0).astype(np.uint8), np.array([[255] * 3, [0] * 3])), "png"),
}


@pytest.mark.parametrize("form", THREE_CLASSES)
def test_each_form_gives_the_class_indices(form):
    encode, suffix = THREE_CLASSES[form]
    masks = write_cells("lab", encode=encode, suffix=suffix)
    data = SegmentationFolders("lab", "lab")
    assert data.num_classes == 3
    np.testing.assert_array_equal(masks_read(data), masks)


@pytest.mark.parametrize("source", ["0 and 1", "0 and 255", "red first"])
@pytest.mark.parametrize("target", TWO_CLASSES)
def test_two_classes_match_in_any_two_forms(source, target):
    write_cells("lab", 2, encode=TWO_CLASSES[source][0], suffix=TWO_CLASSES[source][1])
    masks = write_cells("field", 2, seed=1, encode=TWO_CLASSES[target][0], suffix=TWO_CLASSES[target][1])
    np.testing.assert_array_equal(masks_read(SegmentationFolders("lab", "field")), np.array(masks) > 0)


@pytest.mark.parametrize(
    ("source", "target"), [("palette", "indices"), ("indices", "palette"), ("greys", "indices"), ("colours", "indices")]
)
def test_indices_match_the_other_forms(source, target):
    write_cells("lab", encode=THREE_CLASSES[source][0])
    masks = write_cells("field", seed=1, encode=THREE_CLASSES[target][0])
    np.testing.assert_array_equal(masks_read(SegmentationFolders("lab", "field")), masks)


def test_palettes_in_different_orders_go_by_colour():
    masks = write_cells("lab", encode=with_palette)
    save("lab/masks/1.png", with_palette(2 - masks[1], COLOURS[::-1]))
    np.testing.assert_array_equal(masks_read(SegmentationFolders("lab", "lab")), masks)


@pytest.mark.parametrize(
    ("encode", "options"),
    [
        (lambda mask: np.array([0, 1, 255], np.uint8)[mask], {}),
        (lambda mask: with_palette(np.array([0, 1, 255], np.uint8)[mask]), {}),
        (lambda mask: np.array([0, 255, 128], np.uint8)[mask], {"ignore": 128}),
        (lambda mask: COLOURS[mask], {"ignore": "#800000"}),
        (lambda mask: COLOURS[2 - mask], {"mask_values": [(128, 0, 0), "#008000"], "ignore": [0]}),
    ],
)
def test_ignored_pixels_have_no_label(encode, options):
    masks = write_cells("lab", encode=encode)
    data = SegmentationFolders("lab", "lab", **options)
    assert data.num_classes == 2
    np.testing.assert_array_equal(masks_read(data), np.array([0, 1, -1])[np.array(masks)])


def test_a_class_that_the_source_lacks_keeps_its_number():
    write_cells("lab", encode=lambda mask: np.array([0, 1, 3], np.uint8)[mask])
    assert SegmentationFolders("lab").class_names == ["0", "1", "2", "3"]


def test_blurred_masks_are_named_and_a_threshold_reads_them():
    masks = write_cells("lab", encode=TWO_CLASSES["0 and 255"][0], suffix="jpg")
    with pytest.raises(UsageError, match=r"0\.jpg has \d+ different values, as JPEG.*mask_threshold"):
        _ = SegmentationFolders("lab").num_classes
    data = SegmentationFolders("lab", "lab", mask_threshold=127)
    np.testing.assert_array_equal(masks_read(data), np.array(masks) > 0)

    write_cells("smooth", encode=lambda mask: Image.fromarray(100 * mask).resize((23, 23)).resize((32, 32)))
    with pytest.raises(UsageError, match=r"0\.png has \d+ different values, as after smoothing"):
        _ = SegmentationFolders("smooth").num_classes


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda: Path("lab/masks/2.png").unlink(), r"source lab has no mask for 2\.png"),
        (lambda: save("lab/masks/2.png", cell((32, 20))[1]), r"2\.png is 20 × 32 pixels, but its image 2\.png is 32"),
        (lambda: save("field/masks/1.png", cell((9, 9))[1]), r"1\.png is 9 × 9"),
        (lambda: save("field/masks/1.png", 7 * cell()[1]), r"none of the classes \(0, 1, 2\): 7 in field.masks.1"),
        (lambda: save("lab/masks/2.bmp", cell()[1]), "several masks for the image 2.png"),
        (lambda: Path("lab/masks/2.png").write_text("?"), r"2\.png cannot be read"),
        (lambda: Path("field/images/3.png").write_bytes(Path("field/images/3.png").read_bytes()[:900]), r"3\.png can"),
    ],
)
def test_faults_are_named_before_training(spoil, message):
    write_cells("lab")
    write_cells("field", seed=1)
    spoil()
    runner = trainer(max_steps=1)
    with pytest.raises(UsageError, match=message):
        runner.fit(segmenter(SourceOnly), SegmentationFolders("lab", "field"))
    assert runner.global_step == 0


def test_1_and_255_in_different_files_are_not_guessed_at():
    masks = write_cells("lab", encode=TWO_CLASSES["0 and 1"][0])
    save("lab/masks/1.png", TWO_CLASSES["0 and 255"][0](masks[1]))
    with pytest.raises(UsageError, match="mask_threshold=0"):
        _ = SegmentationFolders("lab").num_classes
    np.testing.assert_array_equal(masks_read(SegmentationFolders("lab", "lab", mask_threshold=0)), np.array(masks) > 0)


def test_names_may_differ_in_case_and_by_a_word_and_a_turned_photo_fits_its_mask():
    pixels, mask = cell((20, 30))
    turned = Image.Exif()
    turned[0x0112] = 6
    for image, name in (("A.JPG", "a_mask.png"), ("day/img_7.jpg", "day/mask_7.tif"), ("c.1.jpg", "c.1.png")):
        save(f"lab/Images/{image}", np.rot90(pixels), format="JPEG", exif=turned, quality=95, subsampling=0)
        save(f"lab/Masks/{name}", mask)
    data = SegmentationFolders("lab", "lab")
    (batch,) = data.predict_dataloader()
    np.testing.assert_array_equal(batch.y, [mask] * 3)
    assert np.abs(batch.x[0].permute(1, 2, 0).numpy().astype(int) - pixels).mean() < 5


@pytest.mark.parametrize("options", [{"crop_size": 16}, {"crop_size": (24, 70)}, {"crop_size": 16, "cache_gb": 0}])
def test_image_and_mask_are_cropped_and_flipped_together(options):
    for number, shape in enumerate([(40, 17), (9, 90), (64, 64)]):
        rows, columns = np.indices(shape)
        mask = ((rows // 4 + columns // 7) % 3).astype(np.uint8)
        save(f"lab/images/{number}.png", np.dstack([mask, rows, columns]).astype(np.uint8))
        save(f"lab/masks/{number}.png", mask)
    batches = list(SegmentationFolders("lab", "lab", steps_per_epoch=12, **options).train_dataloader())
    x = torch.cat([batch.x_source for batch in batches]).long()
    assert x.shape[2:] == batches[0].x_target.shape[2:] == tuple(np.broadcast_to(options["crop_size"], 2))
    assert torch.equal(x[:, 0], torch.cat([batch.y_source for batch in batches]).long())
    for steps in (x[:, 1].diff(dim=1), x[:, 2].diff(dim=2)):  # At the images' own scale, in both directions.
        assert {-1, 1} <= set(steps.unique().tolist()) <= {-1, 0, 1}


def test_flips_can_keep_images_upright():
    save("lab/images/0.png", np.indices((8, 8)).astype(np.uint8)[0])
    save("lab/masks/0.png", np.eye(8, dtype=np.uint8))
    for batch in SegmentationFolders("lab", "lab", flips="horizontal", steps_per_epoch=4).train_dataloader():
        assert (batch.x_source.long().diff(dim=2) == 1).all()


@pytest.mark.parametrize("image_size", [None, 24])
def test_whole_images_of_any_size_are_scored_at_their_own(image_size):
    write_cells("lab")
    masks = write_cells("field", 3, seed=1, shapes=[(33, 50), (21, 20)])
    data = SegmentationFolders("lab", "field", crop_size=16, image_size=image_size)
    model = segmenter(SourceOnly, lr=0.05)
    runner = trainer(max_steps=30, limit_val_batches=0)
    runner.fit(model, data)
    runner.save_checkpoint("model.ckpt")
    loaded = load("model.ckpt", backbone=tiny_network())
    miou = runner.test(loaded, SegmentationFolders(target="field"), verbose=False)[0]["test/target_miou"]
    assert miou == pytest.approx(np.mean(intersections_over_unions(loaded.predict("field"), masks, 3)), abs=1e-6)
    assert miou > 0.8


def test_the_targets_mask_files_change_nothing():
    def checkpoint(target):
        runner = trainer(max_steps=3)
        runner.fit(segmenter(DACS), SegmentationFolders("lab", target, crop_size=16))
        runner.save_checkpoint("model.ckpt")
        return torch.load("model.ckpt")

    write_cells("lab")
    write_cells("with", seed=1, encode=lambda mask: mask // 2)
    write_cells("without", seed=1, encode=None)
    first = checkpoint("with")
    second = checkpoint("without/images")
    assert_same_state(first["state_dict"], second["state_dict"])
    assert first["lightning_da"] == second["lightning_da"]


def test_masks_that_training_has_seen_are_not_scored():
    write_cells("lab")
    masks = write_cells("field", seed=1)
    write_cells("few", 1, seed=1)
    data = SegmentationFolders("lab", "field", labelled_target="few", crop_size=16)
    trainer(max_steps=2).fit(segmenter(FineTune), data)
    np.testing.assert_array_equal(masks_read(data), [np.full((32, 32), -1), *masks[1:]])


def test_data_and_a_model_for_another_task_are_refused():
    write_cells("lab")
    with pytest.raises(UsageError, match="task='segmentation'"):
        trainer(max_steps=1).fit(SourceOnly(backbone="lenet", num_classes=3), SegmentationFolders("lab"))
    with pytest.raises(UsageError, match="Use SegmentationFolders"):
        trainer(max_steps=1).fit(segmenter(SourceOnly), ImageFolders("lab"))
    with pytest.raises(UsageError, match=r"2 outputs, but the data has 3 classes"):
        trainer(max_steps=1).fit(segmenter(SourceOnly, num_classes=2), SegmentationFolders("lab"))
