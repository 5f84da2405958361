"""Matches class, column and category names as people write them."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

# `1,000` and `1.000` may be a thousand, so exactly three zeros are no empty fraction.
_WHOLE_NUMBER = re.compile(r"\+?(-?)0*([0-9]+)(?:[.,](?:0{1,2}|0{4,}))?")
_PADDED_FRACTION = re.compile(r"(-?[0-9]+\.[0-9]*[1-9])0*")


@lru_cache(maxsize=2**16)  # Each of a wide table's names is asked about many times.
def plain(name: str) -> str:
    """A name without its letter case, Unicode form, final full stop, and choice between spaces and underscores.

    A whole number also loses its padding, so that `01` and `1.0` are both `1`.
    """
    folded = unicodedata.normalize("NFKC", name).casefold()
    spaced = re.sub(r"[\s_]+", " ", folded).strip().removesuffix(".")
    if number := _WHOLE_NUMBER.fullmatch(spaced):
        return number[1] + number[2]
    return spaced


def in_order(names: Iterable[str]) -> list[str]:
    """The distinct names: in numeric order if all are whole numbers, else alphabetically."""
    distinct = sorted(set(names), key=lambda name: (name.casefold(), name))
    if all(re.fullmatch(r"-?[0-9]{1,100}", plain(name)) for name in distinct):
        return sorted(distinct, key=lambda name: int(plain(name)))
    return distinct


def positions(names: Iterable[str], known: Sequence[str]) -> list[int | None]:
    """Where each name is among `known`: spelt the same, or else the only one that is the same in plain form."""
    names = list(names)
    exact = {name: position for position, name in enumerate(known)}
    loose: dict[str, int | None] = {}
    if not exact.keys() >= set(names):
        for name, position in exact.items():
            key = _loosest(name)
            loose[key] = None if key in loose else position
    return [exact[name] if name in exact else loose.get(_loosest(name)) for name in names]


def _loosest(name: str) -> str:
    """A spreadsheet saves `2.50` as `2.5`."""
    fraction = _PADDED_FRACTION.fullmatch(name)
    return fraction[1] if fraction else plain(name)


def listed(names: str | Iterable[str] | None) -> list[str]:
    """One name, several or none, as a list."""
    return [names] if isinstance(names, str) else list(names or ())
