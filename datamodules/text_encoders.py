"""Turns free text into vectors with a frozen sentence encoder."""

import re
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from lightning.pytorch.utilities import rank_zero_info
from torch import Tensor

from lightning_da.datamodules.cache import RowCache
from lightning_da.errors import UsageError
from lightning_da.networks.hardware import has_bf16

ENGLISH = "intfloat/e5-small-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
#: The encoders that a checkpoint may name, with their sizes in megabytes.
KNOWN_ENCODERS = {ENGLISH: 135, MULTILINGUAL: 480}
_MAX_TOKENS = 512
_BATCH_TOKENS = 2048
_ENGLISH_WORDS = frozenset("the and of this that it with for not you have are but be my very they to is".split())  # noqa: SIM905


def suitable_encoder(samples: Sequence[Sequence[str]]) -> str:
    """The English encoder is clearly better on English, and useless between languages."""
    for texts in samples:
        words = re.findall(r"\w+", " ".join(text[:500] for text in texts).lower())
        if words and sum(word in _ENGLISH_WORDS for word in words) < 0.1 * len(words):
            return MULTILINGUAL
    return ENGLISH


def embedded(texts: Sequence[str], encoder: str, cache: RowCache) -> np.ndarray:
    """A unit vector for each text."""
    return cache.rows_for_texts(
        f"texts {encoder} {_MAX_TOKENS} {_precision()}", texts, partial(_encoded, encoder=encoder)
    )


@torch.no_grad()
def _encoded(texts: list[str], encoder: str) -> Tensor:
    tokenizer, network = _loaded(encoder)
    prefix = "query: " if "e5-" in encoder else ""  # As those models were trained.
    limit = min(_MAX_TOKENS, tokenizer.model_max_length)
    readable = [prefix + text.encode(errors="replace").decode() for text in texts]
    tokens = tokenizer(readable, padding=True, truncation=True, max_length=limit, return_tensors="pt")
    vectors = []
    for rows in torch.arange(len(texts)).split(max(_BATCH_TOKENS // tokens["input_ids"].shape[1], 1)):
        is_used = tokens["attention_mask"][rows].any(0)
        batch = {name: tensor[rows][:, is_used].to(network.device) for name, tensor in tokens.items()}
        with torch.autocast(network.device.type, enabled=False):
            states = network(**batch).last_hidden_state
        vectors.append((states.float() * batch["attention_mask"][:, :, None]).sum(1).cpu())
    return torch.nn.functional.normalize(torch.cat(vectors), dim=1)


@lru_cache(maxsize=1)
def _loaded(encoder: str) -> tuple[Any, Any]:
    import transformers  # Takes seconds to import.

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    size = f", a download of {KNOWN_ENCODERS[encoder]} MB the first time" if encoder in KNOWN_ENCODERS else ""
    rank_zero_info(f"Encoding text with {encoder}{size}")
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(encoder, trust_remote_code=False)
        network = transformers.AutoModel.from_pretrained(encoder, trust_remote_code=False, dtype=_precision())
    except (OSError, ValueError) as error:
        raise UsageError(
            f"Could not get the text encoder {encoder} ({str(error).splitlines()[0]}). Check the connection, give a "
            "folder as text_encoder=, or leave the text out with ignore=."
        ) from error
    return tokenizer, network.to(_device()).eval()


def _device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def _precision() -> torch.dtype:
    return torch.bfloat16 if has_bf16(_device()) else torch.float32
