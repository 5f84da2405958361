"""From labels as they were read to a model's class indices."""

from collections.abc import Sequence

import torch
from lightning.pytorch.utilities import rank_zero_info, rank_zero_warn
from torch import Tensor

from lightning_da.core import UNLABELLED
from lightning_da.errors import UsageError, some
from lightning_da.files.labels import LabelRules, Labels


def label_indices(
    labels: Labels, class_names: Sequence[str], role: str, where: str, rules: LabelRules | None = None
) -> Tensor:
    """Each row's class index, or `UNLABELLED`. A target's class that the source lacks gets the index past the last."""
    matches = dict(enumerate((rules or LabelRules()).match(labels, class_names)))
    unknown = [labels.names[code] for code, match in matches.items() if match is None]
    known = {labels.names[code]: class_names[match] for code, match in matches.items() if match not in (None, -1)}  # type: ignore[index]
    if unknown and role == "source":
        raise UsageError(f"{where} has classes that the model lacks: {some(unknown)}. It knows {some(class_names)}.")
    if unknown and not known:
        rank_zero_warn(
            f"{where} is taken as unlabelled: none of its labels ({some(unknown)}) is a source class "
            f"({some(class_names)}). Rename them if you want accuracy on it."
        )
        return torch.full((len(labels.codes),), UNLABELLED)
    if unknown:
        rank_zero_info(f"{where} has classes that the source lacks, which count as unknown: {some(unknown)}")
    if respelt := [f"{name!r} as {class_name!r}" for name, class_name in known.items() if name != class_name]:
        rank_zero_info(f"{where}: reading {some(respelt, 3)}")
    indices = labels.looked_up([len(class_names) if match is None else match for match in matches.values()])
    if role == "source" and (count := int((indices < 0).sum())):
        markers = [repr(labels.names[code]) for code, match in matches.items() if match == -1]
        rank_zero_warn(
            f"{where}: {count} of {len(indices)} samples have no label ({some(markers) or 'empty'}) and are left out."
            + (" If that is a class, pass unlabelled=[] (--unlabelled=)." if markers else "")
        )
    return torch.from_numpy(indices)
