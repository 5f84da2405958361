"""Matches class, column and category names as people write them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from lightning.pytorch.utilities import rank_zero_info, rank_zero_warn
from torch import Tensor

from lightning_da.core import UNLABELLED
from lightning_da.errors import UsageError, some

#: What a column or array of labels is usually called.
LABEL_NAMES = ("y", "label", "labels", "class", "target")


def plain(name: str) -> str:
    """A name without its letter case, Unicode form, final full stop, and choice between spaces and underscores."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip().removesuffix(".")


def in_order(names: Iterable[str]) -> list[str]:
    """The distinct names: in numeric order if all are whole numbers, else alphabetically."""
    distinct = sorted(set(names), key=lambda name: (name.casefold(), name))
    return sorted(distinct, key=int) if all(re.fullmatch(r"-?[0-9]+", name) for name in distinct) else distinct


def positions(names: Iterable[str], known: Sequence[str]) -> list[int | None]:
    """Where each name is among `known`: spelt the same, or else the only one that is the same in plain form."""
    exact = {name: position for position, name in enumerate(known)}
    loose: dict[str, int | None] = {}
    for name, position in exact.items():
        loose[plain(name)] = None if plain(name) in loose else position
    return [exact[name] if name in exact else loose.get(plain(name)) for name in names]


def categories(values: Any, where: str) -> tuple[list[str], np.ndarray]:
    """The distinct values as text, and each row's position among them or −1. `1.0` is `1`, and `Mug ` is `mug`."""
    codes, distinct = pd.factorize(pd.Series(values))
    texts = pd.Series([str(value) for value in distinct], dtype=object).str.strip()
    texts = texts.str.replace(r"^\+?(-?[0-9]+)(?:[.,]0+)?$", r"\1", regex=True).tolist()
    # The most frequent spelling stands for all. Single letters keep their case: `A` and `a` may be two classes.
    spelling: dict[str, str] = {}
    keys = [text if len(text) == 1 else plain(text) for text in texts]
    uses: Counter[str] = Counter()
    for text, count in zip(texts, np.bincount(codes[codes >= 0], minlength=len(texts)), strict=True):
        uses[text] += count
    for key, text in sorted(zip(keys, texts, strict=True), key=lambda pair: -uses[pair[1]]):
        spelling.setdefault(key, text)
    if merged := [
        f"{text!r} as {spelling[key]!r}" for text, key in zip(texts, keys, strict=True) if spelling[key] != text
    ]:
        rank_zero_info(f"{where}: reading {some(merged, 3)}")
    spelling.pop("", None)
    code_of = {key: code for code, key in enumerate(spelling)}
    return list(spelling.values()), np.array([*(code_of.get(key, -1) for key in keys), -1])[codes]


def label_indices(names: Sequence[str], codes: np.ndarray, class_names: Sequence[str], role: str, where: str) -> Tensor:
    """The model's class index for samples labelled `names[code]`, or unlabelled where the code is −1.

    A target's class that the source lacks gets the index one past the last.
    """
    found = positions(names, class_names)
    unknown = [name for name, position in zip(names, found, strict=True) if position is None]
    if unknown and role == "source":
        raise UsageError(f"{where} has classes that the model lacks: {some(unknown)}. It knows {some(class_names)}.")
    if unknown and len(unknown) == len(names):
        rank_zero_warn(
            f"{where} is taken as unlabelled: none of its labels ({some(names)}) is a source class "
            f"({some(class_names)}). Rename them if you want accuracy on it."
        )
        return torch.full((len(codes),), UNLABELLED)
    if unknown:
        rank_zero_info(f"{where} has classes that the source lacks, which count as unknown: {some(unknown)}")
    lookup = [len(class_names) if position is None else position for position in found]
    return torch.tensor([*lookup, UNLABELLED])[torch.from_numpy(codes.astype(np.int64))]
