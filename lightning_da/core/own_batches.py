"""Reads the batches of a user's own loaders, in the forms that PyTorch projects have them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import torch
from torch import Tensor

from lightning_da.core.batch import EvalBatch, JointBatch
from lightning_da.errors import UsageError
from lightning_da.networks.inputs import Fields, Inputs, Ragged, without_rows

#: The entry of a dict that holds the label. It never reaches the backbone.
LABEL_KEYS = ("labels", "label", "y", "target")
Role = Literal["source", "target", "labelled_target"]


def joint_batch(batch: Any, lone_role: Role | None = None) -> JointBatch:
    """Target labels are dropped. `lone_role` is what a batch of one domain is, for a method that needs no other."""
    if isinstance(batch, JointBatch):
        dicts = {name: as_inputs(x) for name, x in vars(batch).items() if isinstance(x, Mapping)}
        return replace(batch, **dicts) if dicts else batch
    match batch:
        case {"x_source": x_source, "y_source": y_source, "x_target": x_target} if len(batch) == 3:
            return joint_batch((x_source, y_source, x_target))
        case (x_source, Tensor() as y_source, x_target):
            return _of_two_domains((x_source, y_source), (x_target,))
        case {"source": source, "target": target} if len(batch) == 2 and _has_labels(source):
            return _of_two_domains(source, target)
        case (source, target) if _has_labels(source):
            return _of_two_domains(source, target)
        case {"source": only} if len(batch) == 1 and lone_role == "source":
            batch = only
        case {"target": only} if len(batch) == 1 and lone_role != "source":
            batch = only
    is_by_domain = isinstance(batch, Mapping) and "source" in batch
    if not is_by_domain and (lone_role == "target" or (lone_role and _has_labels(batch))):
        return _of_one_domain(batch, lone_role)
    raise UsageError(
        f"A training batch must be (x_source, y_source, x_target), but got {_outline(batch)}. "
        'With a loader for each domain, pass {"source": ..., "target": ...}, where the source yields (x, y).'
    )


def eval_batch(batch: Any) -> EvalBatch:
    if isinstance(batch, EvalBatch):
        return batch
    if isinstance(batch, JointBatch):
        batch = (batch.x_source, batch.y_source)
    elif isinstance(batch, Mapping) and "x_source" in batch:
        batch = (batch["x_source"], batch.get("y_source"))
    return EvalBatch(*domain_batch(batch, all_views=False))


def domain_batch(batch: Any, all_views: bool) -> tuple[Inputs, Tensor | None]:
    """One domain's inputs, and its labels if it has any. Several views count as further samples, or the first alone."""
    x, y = inputs_and_label(batch)
    y = y if isinstance(y, Tensor) else None
    if not _are_views(x):
        return as_inputs(x), y
    if not all_views:
        return x[0], y
    return torch.cat(list(x)), None if y is None else torch.cat([y] * len(x))


def view_count(batch: Any) -> int:
    x, _ = inputs_and_label(batch)
    return len(x) if _are_views(x) else 1


def inputs_and_label(item: Any) -> tuple[Any, Any]:
    """Split a sample or a batch: `x`, `(x, y, ...)`, `(view, view, y)`, or a dict that may have an entry of labels."""
    if isinstance(item, Mapping):
        label = next((item[key] for key in LABEL_KEYS if key in item), None)
        inputs = {name: value for name, value in item.items() if name not in LABEL_KEYS}
        return next(iter(inputs.values())) if len(inputs) == 1 else inputs, label
    if not isinstance(item, tuple | list) or not item:
        return item, None
    # A vector beside a vector of its length may well be its label.
    if _are_views(item[:2]) and item[0].ndim > 2 and len(item) <= 3:
        return item[:2], item[2] if len(item) == 3 and not _are_views(item) else None
    return item[0], item[1] if len(item) > 1 else None


def as_inputs(x: Any) -> Inputs:
    """A tensor, or a dict's tensors. A dict with only one stands for that tensor."""
    if isinstance(x, Tensor | Fields | Ragged):
        return x
    entries = x.items() if isinstance(x, Mapping) else ()
    tensors = {name: value for name, value in entries if isinstance(value, Tensor) and name not in ("label", "labels")}
    if not tensors:
        raise UsageError(
            f"Inputs must be a tensor, a dict of tensors, or views of one shape, but got {_outline(x)}. "
            "Give several inputs of a network as a dict, by the names of its arguments."
        )
    return Fields(tensors) if len(tensors) > 1 else next(iter(tensors.values()))


def _of_two_domains(source: Any, target: Any) -> JointBatch:
    x_source, y_source = domain_batch(source, all_views=True)
    assert y_source is not None
    return JointBatch(x_source, y_source, domain_batch(target, all_views=True)[0], target_views=view_count(target))


def _of_one_domain(batch: Any, role: Role) -> JointBatch:
    x, y = domain_batch(batch, all_views=True)
    nothing = without_rows(x)
    if role == "target" or y is None:
        return JointBatch(nothing, torch.empty(0, dtype=torch.long), x, target_views=view_count(batch))
    if role == "source":
        return JointBatch(x, y, nothing)
    return JointBatch(nothing, y[:0], nothing, x_labelled=x, y_labelled=y)


def _has_labels(batch: Any) -> bool:
    return isinstance(inputs_and_label(batch)[1], Tensor)


def _are_views(x: Any) -> bool:
    """Token ids and their mask also have one shape, but are whole numbers."""
    if not isinstance(x, tuple | list) or len(x) < 2 or not all(isinstance(view, Tensor) for view in x):
        return False
    is_signal = x[0].is_floating_point() or x[0].dtype == torch.uint8
    return is_signal and all(view.shape == x[0].shape and view.dtype == x[0].dtype for view in x)


def _outline(batch: Any) -> str:
    if isinstance(batch, Mapping):
        return "{" + ", ".join(f"{key}: {_outline(value)}" for key, value in batch.items()) + "}"
    if isinstance(batch, tuple | list):
        return f"({', '.join(map(_outline, batch[:4]))}{', ...' * (len(batch) > 4)})"
    return type(batch).__name__
