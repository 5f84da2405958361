"""SigLIP 2 (Tschannen et al., 2025), whose two towers put images and texts in one space.

The image tower is timm's ViT, so that it trains, loads offline and exports as any other. Only texts need transformers.
"""

import logging
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lightning_da.errors import UsageError
from lightning_da.networks.hardware import has_bf16

_REPOSITORY = "google/siglip2-base-patch16-224"
_WEIGHTS = "model.safetensors"
ARCHITECTURE = "vit_base_patch16_siglip_224"
#: What it is called as a backbone.
NAMES = ("siglip2", _REPOSITORY)
_TOKENS = 64
_RENAMED = {
    "embeddings.patch_embedding": "patch_embed.proj",
    "encoder.layers": "blocks",
    "self_attn.out_proj": "attn.proj",
    "layer_norm": "norm",
    "post_layernorm": "norm",
    "head.attention.out_proj": "attn_pool.proj",
    "head.layernorm": "attn_pool.norm",
    "head.mlp": "attn_pool.mlp",
    "head.probe": "attn_pool.latent",
}


def image_tower(pretrained: bool, image_size: int | tuple[int, int] | None) -> nn.Module:
    import timm
    from timm.layers import resample_abs_pos_embed

    with torch.device("meta" if pretrained else "cpu"):
        network = timm.create_model(ARCHITECTURE, num_classes=0, img_size=image_size, act_layer="gelu_tanh")
    if pretrained:
        state = in_timms_names(_published("vision_model."))
        grid = list(network.patch_embed.grid_size)  # type: ignore[union-attr,arg-type]
        state["pos_embed"] = resample_abs_pos_embed(state["pos_embed"], grid, num_prefix_tokens=0)
        network.load_state_dict(state, assign=True)
    return network


def in_timms_names(published: dict[str, Tensor]) -> dict[str, Tensor]:
    """The state of transformers' image tower, as timm's ViT takes it."""
    state = {}
    for name, tensor in published.items():
        if name == "embeddings.position_embedding.weight":
            state["pos_embed"] = tensor[None]
        elif ".q_proj." in name:
            parts = [published[name.replace("q_proj", f"{letter}_proj")] for letter in "qkv"]
            state[_renamed(name).replace("self_attn.q_proj", "attn.qkv")] = torch.cat(parts)
        elif name.startswith("head.attention.in_proj_"):
            kind = name.rpartition("_")[2]
            state[f"attn_pool.q.{kind}"] = tensor[: len(tensor) // 3]
            state[f"attn_pool.kv.{kind}"] = tensor[len(tensor) // 3 :]
        elif ".k_proj." not in name and ".v_proj." not in name:
            state[_renamed(name)] = tensor
    return state


class TextTower:
    """Gives a unit vector for each text, in the space of the image tower's features. It loads at its first call."""

    #: What its vectors are cached under.
    key = f"texts {_REPOSITORY}"

    @torch.no_grad()
    def __call__(self, texts: Sequence[str]) -> Tensor:
        tokenizer, network = self._loaded
        # It was trained on lower case, padded to one length, with no mask.
        readable = [text.lower().encode(errors="replace").decode() for text in texts]
        tokens = tokenizer(readable, padding="max_length", max_length=_TOKENS, truncation=True, return_tensors="pt")
        with torch.autocast("cpu", enabled=has_bf16("cpu")):
            return F.normalize(network(tokens["input_ids"]).pooler_output.float())

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        import transformers  # Takes seconds to import.

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            tokenizer = transformers.AutoTokenizer.from_pretrained(_REPOSITORY)
            return tokenizer, transformers.SiglipTextModel.from_pretrained(_REPOSITORY).eval()
        except OSError as error:
            raise _not_downloaded(error) from error


def _renamed(name: str) -> str:
    for theirs, timms in _RENAMED.items():
        name = name.replace(theirs, timms)
    return name


def _published(prefix: str) -> dict[str, Tensor]:
    from safetensors import safe_open

    with safe_open(_weights_file(), "pt") as file:
        return {name.removeprefix(prefix): file.get_tensor(name) for name in file.keys() if name.startswith(prefix)}  # noqa: SIM118


def _weights_file() -> str:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(path := try_to_load_from_cache(_REPOSITORY, _WEIGHTS), str):
        return path
    logging.getLogger("lightning.pytorch").info(f"Downloading {_REPOSITORY} once, which is 1.5 GB")
    try:
        return hf_hub_download(_REPOSITORY, _WEIGHTS)
    except Exception as error:  # Its HTTP client has errors of its own.
        raise _not_downloaded(error) from error


def _not_downloaded(error: Exception) -> UsageError:
    return UsageError(
        f"Could not get {_REPOSITORY} ({str(error).splitlines()[0]}). Check the connection, or choose another backbone."
    )
