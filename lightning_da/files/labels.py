"""The one rule by which every reader turns labels, as they were written, into classes."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from lightning_da.errors import UsageError, some
from lightning_da.files.names import in_order, plain, positions

#: What a column or array of labels is usually called.
LABEL_NAMES = ("y", "label", "labels", "class", "target")
_NO_LABEL = {"NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "?", "-", "–", "—"}
_NO_LABEL_WORDS = {"unlabelled", "unlabeled", "-1"}


class Labels(NamedTuple):
    """Each row is labelled `names[code]`, or has no label if its code is −1."""

    names: list[str]
    codes: np.ndarray

    def counts(self) -> dict[str, int]:
        counts = np.bincount(self.codes[self.codes >= 0], minlength=len(self.names))
        return dict(zip(self.names, counts.tolist(), strict=True))

    def looked_up(self, values: Sequence[int]) -> np.ndarray:
        """For each row the value that belongs to its name, or −1."""
        return np.array([*values, -1], dtype=np.int64)[self.codes]


def as_written(values: Any) -> Labels:
    """The distinct values as text. Only surrounding spaces and the Unicode form of accents are evened out."""
    codes, distinct = pd.factorize(pd.Series(values))
    texts = [_text(value) for value in distinct]
    code_of = {text: code for code, text in enumerate(dict.fromkeys(filter(None, texts)))}
    recoded = Labels(texts, codes).looked_up([code_of.get(text, -1) for text in texts])
    return Labels(list(code_of), recoded)


def _text(value: Any) -> str:
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    # One missing label makes a column of whole numbers floats.
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    return unicodedata.normalize("NFC", str(value)).strip()


@dataclass(frozen=True)
class LabelRules:
    """What the user has said about labels that could be read in two ways.

    Attributes:
        similar_names: Whether names such as `CO` and `Co` are one class ("merge") or two ("keep"). By default a rare
            spelling is taken as a slip for the usual one, and anything less clear is an error.
        unlabelled: The labels that mean "no label". By default these are `NA`, `?`, `-1` and the like.
    """

    similar_names: Literal["merge", "keep"] | None = None
    unlabelled: Sequence[str | int] | None = None

    def __post_init__(self) -> None:
        if self.similar_names not in (None, "merge", "keep"):
            raise UsageError(f"similar_names is {self.similar_names!r}. Choose merge or keep.")

    def classes(self, sources: Iterable[tuple[str, Labels]]) -> list[str]:
        """The classes of these named sources together, in the order of their indices."""
        classes: list[str] = []
        for where, labels in sources:
            counts = labels.counts()
            for name in self._markers(labels.names, where):
                del counts[name]
            own = self._distinct(counts, where)
            found = positions(own, classes)
            taken = set(own) & set(classes)
            for name, position in zip(own, found, strict=True):
                if position is None or (name not in taken and self._stays_apart(classes[position], taken)):
                    classes.append(name)
        return in_order(classes)

    def match(self, labels: Labels, classes: Sequence[str]) -> list[int | None]:
        """For each name its position among the classes, −1 if it means "no label", or None if it is another class."""
        counts = labels.counts()
        matches: list[int | None] = []
        for name, position in zip(labels.names, positions(labels.names, classes), strict=True):
            if position is not None and classes[position] == name:
                matches.append(position)
            elif self.is_marker(name) or (position is None and self.unlabelled is None and name == "None"):
                is_number = position is not None and plain(name) == "-1"
                matches.append(position if is_number else -1)
            elif position is not None and self._is_other_class(name, classes[position], counts):
                matches.append(None)
            else:
                matches.append(position)
        return matches

    def is_marker(self, name: str) -> bool:
        """Whether it means "no label"."""
        if self.unlabelled is not None:
            markers = [self.unlabelled] if isinstance(self.unlabelled, str) else self.unlabelled
            return plain(name) in {plain(str(marker)) for marker in markers}
        return name in _NO_LABEL or plain(name) in _NO_LABEL_WORDS

    def _markers(self, names: Sequence[str], where: str) -> list[str]:
        """Those of a source's names that mean "no label"."""
        markers = [name for name in names if self.is_marker(name)]
        if self.unlabelled is not None:
            return markers
        others = {plain(name) for name in names if name not in markers}
        if others == {"0", "1"} and "-1" in map(plain, markers):
            raise UsageError(
                f"{where} has the labels -1, 0 and 1, so -1 could be a class or mean that there is no label. For no "
                "label pass unlabelled=['-1'] (--unlabelled=-1). For a class pass unlabelled=[] (--unlabelled=)."
            )
        classes = set()
        if others == {"1"} or any(name.startswith("-") for name in others):
            classes.add("-1")
        if "+" in others:
            classes.add("-")
        return [name for name in markers if plain(name) not in classes]

    def _distinct(self, counts: dict[str, int], where: str) -> list[str]:
        """One source's names without those that are other spellings of a class."""
        if self.similar_names == "keep":
            return list(counts)
        distinct = []
        for usual, *others in spellings(counts):
            distinct.append(usual)
            for other in others if self.similar_names is None else ():
                if _is_letter(other):
                    distinct.append(other)
                elif not is_slip(other, usual, counts):
                    raise UsageError(
                        f"{where} has the labels {some(map(repr, [usual, *others]))}, which could be one class or "
                        "several. Choose with similar_names='merge' or 'keep' (--similar-names), or rename them."
                    )
        return distinct

    def _stays_apart(self, known: str, taken: set[str]) -> bool:
        """Whether a further source's name is a class of its own, though it looks like a known one."""
        return known in taken or self.similar_names == "keep"

    def _is_other_class(self, name: str, similar_class: str, counts: dict[str, int]) -> bool:
        if similar_class not in counts or self.similar_names == "merge":
            return False
        return self.similar_names == "keep" or (is_symbol(name) and not is_slip(name, similar_class, counts))


def spellings(counts: dict[str, int]) -> list[list[str]]:
    """The names in groups that look alike, each with its most frequent spelling first."""
    groups = defaultdict(list)
    for name in sorted(counts, key=lambda name: (-counts[name], name.endswith("."), name)):
        groups[plain(name)].append(name)
    return list(groups.values())


def is_symbol(name: str) -> bool:
    """Whether it is so short that its letter case may carry meaning, as in `Co` or `mW`."""
    return len(name) <= 2 and name.isalpha()


def is_slip(name: str, usual: str, counts: dict[str, int]) -> bool:
    """Whether `name` is rare enough beside `usual` to be a slip of the hand."""
    if _is_letter(name):
        return False
    if name.endswith(".") and not usual.endswith("."):
        return True
    if is_symbol(name):
        return 30 * counts[name] < counts[usual]
    return counts[name] == 1 < counts[usual] or 8 * counts[name] < counts[usual]


def _is_letter(name: str) -> bool:
    return len(name) == 1 and name.isalpha()
