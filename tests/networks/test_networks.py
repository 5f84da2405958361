from dataclasses import replace

import pytest
import timm
import torch
from torch import nn

from lightning_da import VADA
from lightning_da.errors import UsageError
from lightning_da.networks import (
    BUILT_IN,
    Dense,
    ImageSpec,
    Preprocess,
    Standardize,
    build_backbone,
    decoder,
    evaluating,
    private_encoder,
    reverse_gradient,
)
from lightning_da.networks.dense import Dropout


def test_reversal_is_the_identity_with_a_negated_gradient():
    x = torch.tensor([1.0, -2.0], requires_grad=True)
    y = reverse_gradient(x, 0.25)
    (y * torch.tensor([4.0, 8.0])).sum().backward()
    assert torch.equal(y, x)
    assert x.grad.tolist() == [-1.0, -2.0]


def test_dense_reads_the_notation():
    network = Dense(5, "fc7 BN relu drop0.2 fc3 drop")
    assert [type(layer) for layer in network] == [nn.Linear, nn.BatchNorm1d, nn.ReLU, Dropout, nn.Linear, Dropout]
    assert (network.out_features, network[3].p, network[5].p) == (3, 0.2, 0.5)


@pytest.mark.parametrize("p", [0.0, 0.1, 0.5, 0.9])
def test_dropout_drops_its_share_at_every_position_and_keeps_the_mean(p):
    output = Dropout(p)(torch.ones(20_001, 7))
    assert (output == 0).float().mean(0).tolist() == pytest.approx([p] * 7, abs=0.015)
    assert output.max() == pytest.approx(1 / (1 - p))
    assert Dropout(p).eval()(torch.ones(3)).tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    "name", [*(name for name in BUILT_IN if name != "cnn1d"), "test_resnet", "test_vit", "test_efficientnet"]
)
def test_backbones_have_the_width_that_they_state(name):
    built = build_backbone(name, pretrained=False)
    images = torch.randint(256, (2, 3, 40, 50), dtype=torch.uint8)
    assert built.network(Preprocess(built.image)(images)).shape == (2, built.num_features)


def test_preprocessing_with_a_crop_equals_timms():
    from PIL import Image

    built = build_backbone("test_vit.r160_in1k", pretrained=False)
    coarse = torch.randint(256, (6, 8, 3), dtype=torch.uint8).numpy()
    image = Image.fromarray(coarse).resize((320, 240), Image.Resampling.BILINEAR)
    expected = timm.data.create_transform(**timm.data.resolve_model_data_config(built.network))(image)
    pixels = torch.frombuffer(bytearray(image.tobytes()), dtype=torch.uint8).view(240, 320, 3).permute(2, 0, 1)
    cropping = Preprocess(replace(built.image, crop=True))
    torch.testing.assert_close(cropping(pixels[None])[0], expected, atol=0.02, rtol=0)


def test_image_size_rebuilds_a_transformer_and_is_refused_by_a_digit_net():
    built = build_backbone("test_vit", pretrained=False, image_size=32)
    assert built.network(torch.zeros(1, 3, 32, 32)).shape == (1, built.num_features)
    with pytest.raises(UsageError, match="28 px"):
        build_backbone("lenet", image_size=32)


def test_numbers_are_standardised_and_missing_ones_take_the_mean():
    x = torch.tensor([[3.0, torch.nan]], dtype=torch.float64)
    assert Preprocess(ImageSpec(), Standardize([1.0, 5.0], [4.0, 2.0]))(x).tolist() == [[0.5, 0.0]]
    assert x[0, 0] == 3


def test_evaluating_gives_each_layer_its_mode_back():
    network = nn.Sequential(nn.Dropout(), nn.Dropout().eval())
    with evaluating(network):
        assert not network[0].training
    assert [layer.training for layer in network] == [True, False]


@pytest.mark.parametrize("shape", [(7,), (2, 50), (1, 28, 28), (3, 5, 9), (3, 100, 37)])
def test_private_encoders_and_decoders_take_any_shape(shape):
    code = private_encoder(shape, 11)(torch.randn(2, *shape))
    assert (code.shape, decoder(shape, 11)(code).shape) == ((2, 11), (2, *shape))


def test_vadas_network_has_its_convolutional_head():
    model = VADA(backbone="vada", num_classes=10).eval()
    assert sum(isinstance(layer, nn.Conv2d) for layer in model.head.modules()) == 3
    assert model(torch.zeros(2, 3, 32, 32, dtype=torch.uint8)).isfinite().all()
