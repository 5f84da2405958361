"""The segmentation methods against plain loops written from their papers, and their parts against NumPy."""

import math
from copy import deepcopy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader

from lightning_da import DACS, FDA, AdaptSegNet
from lightning_da.core.randomness import seeded
from lightning_da.errors import UsageError
from lightning_da.views import Views, colours, mixing
from tests.cells import cell_data, cells, segmenter, tiny_network
from tests.methods.reference import STEPS, Loop, bce
from tests.toys import assert_same_state, trainer


def assert_matches_loop(method, iteration, **options):
    settings = {"backbone": tiny_network(norm=False), "optimizer": "nesterov", "lr": 0.1, "schedule": "inverse"}
    model = segmenter(method, **settings | options)
    twin = deepcopy(model)
    batches = []
    for step in range(STEPS):
        x_s, y_s = cells(2, seed=step).tensors
        batches.append((x_s / 128 - 1, y_s.long(), cells(2, tint=25, seed=9 + step).tensors[0] / 128 - 1))
    trainer(max_epochs=1).fit(model, DataLoader(batches, batch_size=None))
    loop = Loop(twin)
    network = nn.Sequential(twin.encoder, twin.head)
    for step, batch in enumerate(batches):
        loop.progress = step / STEPS
        with seeded(twin.updater.seed, 0, step):
            iteration(loop, network, step, *batch)
    ours, theirs = ({k: v for k, v in m.state_dict().items() if not k.startswith("teacher")} for m in (model, twin))
    assert_same_state(ours, theirs, rtol=1e-4, atol=1e-5)


def source_loss(logits, masks):
    p = logits.softmax(1)
    dice = [(2 * p[:, k][masks == k].sum() + 1) / (p[:, k].sum() + (masks == k).sum() + 1) for k in range(3)]
    return F.cross_entropy(logits, masks) + 1 - sum(dice) / 3


def fourier_swap(source, target, beta):
    """As the paper has it: on pixels that are not negative, with the spectrum's centre in the middle."""
    spectra = [np.fft.fftshift(np.fft.fft2(x.numpy() + 10), axes=(2, 3)) for x in (source, target)]
    height, width = source.shape[2:]
    b = math.floor(beta * min(height, width))
    centre = (..., slice(height // 2 - b, height // 2 + b + 1), slice(width // 2 - b, width // 2 + b + 1))
    amplitude = np.abs(spectra[0])
    amplitude[centre] = np.abs(spectra[1])[centre]
    swapped = np.fft.ifftshift(amplitude * np.exp(1j * np.angle(spectra[0])), axes=(2, 3))
    return torch.from_numpy(np.fft.ifft2(swapped).real - 10).float()


@pytest.mark.parametrize(("mix", "mask_weight"), [("classes", 0.0), ("boxes", 0.5)])
@pytest.mark.parametrize("weighting", ["pixel", "image"])
def test_dacs(mix, mask_weight, weighting):
    teachers = []

    def iteration(loop, network, step, x_s, y_s, x_t):
        if step == 0:
            return loop.step((network, source_loss(network(x_s + 0.2), y_s)))
        teachers[:] = teachers or [deepcopy(network)]
        decay = min(1 - 1 / step, 0.4)
        with torch.no_grad():
            for average, weight in zip(teachers[0].parameters(), network.parameters(), strict=True):
                average.copy_(decay * average + (1 - decay) * weight)
            confidence, y_t = teachers[0](x_t).softmax(1).max(1)
        q = (confidence >= 0.4).float()
        assert step < STEPS - 1 or 0 < q.mean() < 1
        if weighting == "image":
            q = torch.full_like(q, q.mean())
        if mask_weight:
            down, right = (int(torch.randint(32, ())) for _ in range(2))
            x_t = x_t.roll((down, right), (2, 3))
            y_t = y_t.roll((down, right), (1, 2))
            q = q.roll((down, right), (1, 2))
        pasted = mixing.boxes(y_s) if mix == "boxes" else mixing.half_of_the_classes(y_s, 3)
        logits = network(0.9 * (pasted[:, None] * x_s + ~pasted[:, None] * x_t))
        on_source = F.cross_entropy(logits, y_s, reduction="none")[pasted].sum()
        on_target = (q * F.cross_entropy(logits, y_t, reduction="none"))[~pasted].sum()
        loss = source_loss(network(x_s + 0.2), y_s) + (on_source + on_target) / y_s.numel()
        if mask_weight:
            kept = (torch.rand(2, 1, 8, 8) >= 0.7).repeat_interleave(4, 2).repeat_interleave(4, 3)
            with_holes = torch.where(kept, x_t, x_t.mean((2, 3), keepdim=True))
            loss = loss + mask_weight * (q * F.cross_entropy(network(0.9 * with_holes), y_t, reduction="none")).mean()
        return loop.step((network, loss))

    views = Views(weak=lambda x: 0.9 * x, strong=lambda x: x + 0.2)
    options = {"threshold": 0.4, "teacher_decay": 0.4, "warmup_fraction": 0.1, "views": views}
    assert_matches_loop(DACS, iteration, mix=mix, mask_weight=mask_weight, weighting=weighting, **options)


def test_with_separate_statistics_dacs_predicts_with_those_of_the_unchanged_target():
    backbone = nn.Sequential(nn.BatchNorm2d(3, momentum=1.0), nn.Conv2d(3, 4, 1))
    model = segmenter(DACS, backbone=backbone, batch_norm="separate", warmup_fraction=0.0)
    x_t = 3 + torch.randn(3, 3, 32, 32)
    batch = (torch.randn(2, 3, 32, 32), cells(2).tensors[1], x_t)
    trainer(max_epochs=1).fit(model, DataLoader([batch], batch_size=None))
    torch.testing.assert_close(model.encoder.backbone[0].running_mean, x_t.mean((0, 2, 3)))


def test_fda():
    def iteration(loop, network, step, x_s, y_s, x_t):
        h = torch.distributions.Categorical(logits=network(x_t).movedim(1, -1)).entropy() / math.log(3)
        loss = source_loss(network(fourier_swap(x_s, x_t, 0.07)), y_s) + 0.5 * ((h**2 + 1e-8) ** 2).mean()
        loop.step((network, loss))

    assert_matches_loop(FDA, iteration, beta=0.07, entropy_weight=0.5)


@pytest.mark.parametrize("beta", [0.0, 0.2])
def test_the_fourier_swap_at_odd_sizes_and_negative_means(beta):
    source = torch.randn(2, 3, 11, 16) + 1
    target = torch.randn(2, 3, 11, 16) - 1
    swapped = mixing.with_low_frequencies_of(source, target, beta)
    torch.testing.assert_close(swapped, fourier_swap(source, target, beta), atol=1e-4, rtol=0)


def test_adaptsegnet():
    def iteration(loop, network, step, x_s, y_s, x_t):
        discriminator = loop.model.discriminator
        loop.scales[discriminator] = 0.3
        logits = network(x_s)
        on_source = discriminator(logits.softmax(1))
        on_target = discriminator(network(x_t).softmax(1))
        fooling = F.binary_cross_entropy_with_logits(on_target, torch.ones_like(on_target))
        loop.step((network, source_loss(logits, y_s) + 5 * fooling), (discriminator, bce(on_source, on_target)))

    assert_matches_loop(AdaptSegNet, iteration, adversarial_weight=5.0, discriminator=4)


def test_classmix_pastes_half_of_each_masks_own_classes():
    masks = torch.tensor([[[0, 1, 2, 3, 4, -1]], [[4, 4, 2, 2, -1, -1]], [[3, 3, 3, 3, 3, 3]]]).repeat(30, 1, 1)
    pasted = mixing.half_of_the_classes(masks, 6)
    chosen = [frozenset(mask[where].tolist()) for mask, where in zip(masks, pasted, strict=True)]
    assert [len(classes) for classes in chosen] == [3, 1, 1] * 30
    assert frozenset().union(*chosen[::3]) == {0, 1, 2, 3, 4}
    for mask, where, classes in zip(masks, pasted, chosen, strict=True):
        assert torch.equal(where, torch.isin(mask, torch.tensor(list(classes))))


@pytest.mark.parametrize("channels", [1, 3])
def test_the_views_change_colours_and_move_nothing(channels):
    x = torch.zeros(20, channels, 9, 12)
    x[:, :, 2, 7] = 1.0
    view = colours.strong(x)
    contrast = (view - view.median(3, keepdim=True).values).abs().sum(1)
    assert (contrast.flatten(1).argmax(1) == 2 * 12 + 7).all()
    assert view[:, 0, 2, 7].std() > 0.1


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        (DACS, {"mix": "halves"}, "classes or boxes"),
        (DACS, {"num_classes": 2, "mask_ratio": 0.5}, "mask_weight=1"),
        (DACS, {"source_view": "weak"}, "Leave source_view out"),
        (DACS, {"task": "multiclass"}, "cannot do the task multiclass"),
        (FDA, {"beta": 0.7}, "0 to 0.5"),
    ],
)
def test_arguments_without_an_effect_are_refused(method, options, message):
    with pytest.raises(UsageError, match=message):
        segmenter(method, **options)


def test_adaptsegnet_names_a_crop_that_is_too_small():
    small = cells(4, shape=(16, 16))
    with pytest.raises(UsageError, match="crop_size of 32"):
        trainer(max_steps=1).fit(segmenter(AdaptSegNet), cell_data(source=small, target=small))
