import pytest
import timm
import torch
import transformers
from timm.models import VisionTransformer
from torch import nn

from lightning_da.errors import UsageError
from lightning_da.networks import build_backbone
from lightning_da.networks.int8 import Int8Linear, gains_from_int8, in_int8
from lightning_da.networks.prompts import prompts
from lightning_da.networks.siglip import in_timms_names

needs_int8 = pytest.mark.skipif(
    not gains_from_int8(VisionTransformer(16, embed_dim=12, depth=1), torch.device("cpu")), reason="no quick int8 here"
)


def test_timms_vit_gives_the_features_of_transformers_image_tower():
    sizes = {"hidden_size": 32, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
    theirs = transformers.SiglipVisionModel(transformers.SiglipVisionConfig(image_size=32, **sizes)).eval()
    for parameter in theirs.parameters():
        nn.init.normal_(parameter, std=0.3)
    shape = {"img_size": 32, "embed_dim": 32, "depth": 2, "num_heads": 2}
    ours = VisionTransformer(num_classes=0, class_token=False, global_pool="map", act_layer="gelu_tanh", **shape).eval()
    ours.load_state_dict(in_timms_names({k.removeprefix("vision_model."): v for k, v in theirs.state_dict().items()}))
    images = torch.randn(3, 3, 32, 32)
    torch.testing.assert_close(ours(images), theirs(images).pooler_output, atol=1e-4, rtol=1e-4)


def test_it_is_built_offline_without_its_weights_and_says_why_it_cannot_have_them(monkeypatch):
    assert build_backbone("siglip2", pretrained=False, image_size=32).network(torch.zeros(1, 3, 32, 32)).shape == (
        1,
        768,
    )

    def offline(*_):
        raise OSError("no connection")

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(UsageError, match=r"no connection.*another backbone"):
        build_backbone("siglip2")


@needs_int8
def test_a_huge_token_does_not_spoil_the_others_in_int8():
    layer = nn.Linear(64, 32)
    x = torch.randn(2, 10, 64)
    x[0, 0] *= 1000
    errors = (Int8Linear(layer)(x) - layer(x)).norm(dim=2) / layer(x).norm(dim=2)
    assert errors.max() < 0.03


@needs_int8
@torch.no_grad()
def test_an_int8_copy_leaves_the_network_as_it_is_and_keeps_images_apart():
    network = timm.create_model("test_vit", num_classes=0, img_size=32).eval()
    images = torch.randn(4, 3, 32, 32)
    exact = network(images)
    rounded = in_int8(network)
    assert not torch.equal(rounded(images), exact)
    assert torch.cosine_similarity(rounded(images), exact).min() > 0.999
    torch.testing.assert_close(rounded(images)[:1], rounded(images[:1]), atol=1e-3, rtol=0)
    assert torch.equal(network(images), exact)
    assert not gains_from_int8(nn.Linear(2, 2), torch.device("cpu"))


def test_folder_names_become_words():
    phrases = prompts(["001.Black_footed_Albatross", "SeaLake", "7", "c3"], {"7": "back_pack"}, {"C3": "a dent"})
    assert [own[0] for own in phrases] == ["black footed albatross", "sea lake", "back pack", "a dent"]
    with pytest.raises(UsageError, match="no class c4"):
        prompts(["c3"], {}, {"c4": "a dent"})
