"""The task's loss and scores, its networks, and prediction in tiles."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.metrics import accuracy_score, f1_score, jaccard_score
from torch import nn
from torchmetrics.classification import MulticlassJaccardIndex

from lightning_da import DACS, MCD, SourceOnly, Tent
from lightning_da.errors import UsageError
from lightning_da.metrics import MaskScores
from lightning_da.networks.tiles import logit_blocks, put_together, resized, resized_masks
from lightning_da.tasks import Segmentation
from tests.cells import TwoLevels, cell_data, cells, segmenter, tiny_network
from tests.toys import trainer


def test_the_loss_is_cross_entropy_plus_dice_on_the_labelled_pixels():
    logits = torch.randn(2, 3, 5, 4)
    masks = torch.randint(3, (2, 5, 4), dtype=torch.uint8)
    masks[0, :3] = 255
    rows = logits.movedim(1, -1)[masks != 255]
    labels = masks[masks != 255].long()
    p = rows.softmax(1)
    dice = [(2 * p[labels == k, k].sum() + 1) / (p[:, k].sum() + (labels == k).sum() + 1) for k in range(3)]
    task = Segmentation(3)
    expected = F.cross_entropy(rows, labels)
    torch.testing.assert_close(task.loss(logits, task.as_labels(masks)), expected + 1 - sum(dice) / 3)
    own = Segmentation(3, loss=nn.CrossEntropyLoss())
    torch.testing.assert_close(own.loss(logits, own.as_labels(masks)), expected)
    assert task.loss(logits, torch.full((2, 5, 4), -1)) == 0


def test_255_among_two_classes_is_not_silently_ignored():
    task = Segmentation(2)
    with pytest.raises(UsageError, match="has the value 255"):
        task.check_values(task.as_labels(torch.tensor([[[0, 255]]], dtype=torch.uint8)))


def test_the_scores_are_scikit_learns_over_all_pixels():
    true = torch.randint(-1, 3, (5, 6, 7))
    predicted = torch.randint(3, (5, 6, 7), dtype=torch.uint8)
    metric = MaskScores(["a", "b", "c", "absent"])
    for rows in torch.arange(5).split(2):
        metric.update(predicted[rows], true[rows])
    pair = (true[true >= 0], predicted[true >= 0])
    iou = jaccard_score(*pair, average=None)
    dice = f1_score(*pair, average=None)
    expected = {"miou": iou.mean(), "mean_dice": dice.mean(), "pixel_accuracy": accuracy_score(*pair)}
    expected |= {f"iou_{name}": value for name, value in zip("abc", iou, strict=True)}
    expected |= {f"dice_{name}": value for name, value in zip("abc", dice, strict=True)}
    assert {name: float(value) for name, value in metric.compute().items()} == pytest.approx(expected)


def test_own_metrics_get_the_labelled_pixels():
    model = segmenter(SourceOnly, metrics={"jaccard": MulticlassJaccardIndex(3)})
    scores = trainer().test(model, cell_data(), verbose=False)[0]
    assert scores["test/target_jaccard"] == pytest.approx(scores["test/target_miou"])


@pytest.mark.parametrize("shape", [(5, 7), (48, 49), (85, 121), (120, 13)])
def test_tiles_equal_one_pass_where_the_overlap_covers_the_context(shape):
    network = nn.Conv2d(3, 2, 9, padding=4).requires_grad_(False)
    images = torch.randn(2, 3, *shape)
    blocks = list(logit_blocks(network, images, tile=48, overlap=12))
    torch.testing.assert_close(put_together(blocks, *shape), network(images))
    assert sum(block[0, 0].numel() for _, _, block in blocks) == shape[0] * shape[1]


def test_a_large_image_reaches_the_network_only_in_tiles():
    model = segmenter(SourceOnly, backbone=nn.Conv2d(3, 2, 1))
    image = torch.randint(256, (1, 3, 8, 2000), dtype=torch.uint8)
    expected = model(image).argmax(1)
    widths = []
    model.encoder.register_forward_pre_hook(lambda _, inputs: widths.append(inputs[0].shape[3]))
    assert (torch.from_numpy(model.predict(image)) == expected).float().mean() > 0.999
    assert max(widths) == 768


def test_tiles_that_disagree_fade_into_each_other():
    ramp = torch.arange(300.0).expand(1, 1, 300, 300)
    logits = put_together(logit_blocks(lambda tile: tile.mean().expand_as(tile), ramp, 96, 48), 300, 300)
    assert logits.diff(dim=3).abs().max() <= 48 / 16 + 1e-3  # Neighbours differ by 48, over a fade of 16 pixels.


def test_logits_are_enlarged_as_one_interpolation_would():
    images = torch.randint(256, (1, 3, 430, 50), dtype=torch.uint8)
    expected = F.interpolate(resized(images, (40, 30)).float(), (430, 50), mode="bilinear").argmax(1)
    assert (resized_masks(torch.Tensor.float, images, (40, 30)) == expected).float().mean() > 0.999


@pytest.mark.parametrize("backbone", ["unet", "fpn/test_resnet", "test_resnet"])
def test_named_networks_train_and_take_any_size(backbone):
    if backbone != "unet":
        pytest.importorskip("segmentation_models_pytorch")
    model = DACS(backbone=backbone, num_classes=3, pretrained=False)
    trainer(max_steps=1, limit_val_batches=0).fit(model, cell_data())
    assert model.eval()(torch.zeros(1, 1, 37, 5, dtype=torch.uint8)).shape == (1, 3, 37, 5)


def test_the_backbone_names_the_task_and_the_task_its_optimizer():
    model = SourceOnly(backbone="unet", num_classes=2)
    optimizer = model.configure_optimizers()
    assert model.task.name == "segmentation"
    assert (type(optimizer), optimizer.param_groups[0]["lr"]) == (torch.optim.AdamW, 0.003)


@pytest.mark.parametrize("method", [Tent, MCD, DACS])
def test_an_own_trained_network_predicts_as_before_and_then_adapts(method):
    network = TwoLevels().eval()
    model = method.from_model(network, task="segmentation")
    x = torch.randn(2, 3, 32, 64)
    torch.testing.assert_close(model.eval()(x), network(x)["out"])
    trainer(max_steps=1, limit_val_batches=0).fit(model, cell_data())
    assert model.predict(cells(1, shape=(21, 35))).shape == (1, 21, 35)


def test_a_wide_coarse_map_is_narrowed_and_enlarged():
    model = segmenter(SourceOnly, backbone=nn.Conv2d(3, 100, 4, stride=4))
    assert model.encoder(torch.zeros(2, 3, 16, 24)).shape == (2, 32, 16, 24)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"image_size": 64}, "to SegmentationFolders"),
        ({"frozen_backbone": True}, "no frozen_backbone"),
        ({"backbone": "lenet"}, "Use unet"),
        ({"backbone": "unet/hf-hub:someone"}, "Use unet"),
        ({"backbone": nn.Sequential(tiny_network(), nn.Flatten())}, "needs a map"),
        ({"num_classes": 1}, "2 to 255"),
        ({"target_losses": {"mcc": 1.0}}, "not for the task segmentation"),
    ],
)
def test_what_cannot_work_is_refused(options, message):
    with pytest.raises(UsageError, match=message):
        segmenter(SourceOnly, **options)


def test_images_in_any_form_give_the_same_mask():
    model = segmenter(SourceOnly)
    x = cells(2).tensors[0]
    expected = model.eval()(x).argmax(1)
    pixels = x.permute(0, 2, 3, 1).numpy()
    for data in (x, pixels, list(pixels)):
        np.testing.assert_array_equal(model.predict(data), expected)
